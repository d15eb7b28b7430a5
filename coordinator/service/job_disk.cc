#include "coordinator/service/job_disk.h"

#include "checkpoint/catalog/collect_job.h"
#include "common/base/clock.h"
#include "common/base/log.h"

namespace reprise::coordinator {
namespace {

constexpr const char* kRemedy =
    "remove the cause and run the same command again, or add --fresh to start from the beginning";

}  // namespace

void JobDisk::reach(std::shared_ptr<HostFiles> hosts) {
  hosts_ = std::move(hosts);
  store_ = Store(paths_.store(), hosts_.get());
}

Result<Collected> JobDisk::collect(size_t keep, Compaction compaction) const {
  return collect_job(paths_, keep, compaction, hosts_.get());
}

Result<StartPoint> JobDisk::load(uint64_t checkpoint) const {
  msg::Manifest manifest = REPRISE_TRY(store_.read(checkpoint));
  if (manifest.ranks.size() != facts_.ranks) return Error{"it has another number of ranks"};
  // Its nodes may have gone.
  if (manifest.tier != msg::Tier::kJob) REPRISE_TRY(store_.check_present(manifest));
  for (uint32_t rank = 0; rank < facts_.ranks; ++rank) {
    REPRISE_TRY(output_.check(rank, manifest.ranks[rank].output));
  }
  return StartPoint{checkpoint, std::move(manifest.ranks)};
}

Result<StartPoint> JobDisk::choose(const std::vector<uint64_t>& listed, uint64_t below) const {
  if (listed.empty()) {
    if (!facts_.has_committed) return StartPoint{};
    return Error{"the job's checkpoints are missing from its directory", kRemedy};
  }
  for (auto id = listed.rbegin(); id != listed.rend(); ++id) {
    if (*id >= below) continue;
    Result<StartPoint> point = load(*id);
    if (point) return point;
    say("cannot use checkpoint {}: {}", *id, point.error().text());
  }
  return Error{"none of the job's checkpoints can be restored, for the reasons above", kRemedy};
}

void JobDisk::find_fallbacks(const std::vector<uint64_t>& listed, StartPoint& point) const {
  for (auto id = listed.rbegin(); id != listed.rend() && point.anchor == 0; ++id) {
    if (*id > point.checkpoint) continue;
    const Result<msg::Manifest> manifest = store_.read(*id);
    if (!manifest || manifest->tier != msg::Tier::kJob) continue;
    point.in_job = std::max(point.in_job, *id);
    if (is_anchor(*manifest)) point.anchor = *id;
  }
}

Result<StartPoint> JobDisk::prepare(const effect::Prepare& request) {
  const std::vector<uint64_t> listed = REPRISE_TRY(store_.list());
  Result<StartPoint> chosen = Error{};
  if (!listed.empty() && listed.front() < request.shuns_from)
    chosen = choose(listed, request.shuns_from);
  if (!chosen) chosen = choose(listed, request.below);
  StartPoint point = REPRISE_TRY(std::move(chosen));
  find_fallbacks(listed, point);
  if (request.only_looks) return point;

  // Once the files go back, newer checkpoints belong to a history that they no longer have.
  for (const uint64_t id : listed) {
    if (id > point.checkpoint) REPRISE_TRY(store_.set_aside(id));
  }
  const Status files = request.first ? journal_.begin(0) : journal_.undo_to(point.checkpoint);
  if (!files) return Error{"cannot put the job's files back: " + files.error().text(), kRemedy};
  if (point.checkpoint != 0) REPRISE_TRY(journal_.begin_restore(facts_.ranks));

  std::vector<msg::OutputSizes> sizes(facts_.ranks);
  for (size_t rank = 0; rank < point.images.size(); ++rank) sizes[rank] = point.images[rank].output;
  REPRISE_TRY(output_.cut_back(sizes, std::exchange(facts_.failed_before, false)));
  return point;
}

Status JobDisk::renew_partners(uint64_t checkpoint) const {
  if (checkpoint == 0) return {};
  const msg::Manifest manifest = REPRISE_TRY(store_.read(checkpoint));
  return manifest.tier == msg::Tier::kPartner ? store_.spread(manifest) : Status();
}

void JobDisk::reserve(uint64_t cut) { reserved_ = store_.reserve(cut); }

Status JobDisk::begin_journal(uint64_t cut) {
  REPRISE_TRY(reserved_);
  return journal_.begin(cut);
}

Status JobDisk::commit(const effect::Commit& commit) {
  REPRISE_TRY(output_.sync());
  const msg::Manifest manifest{
      .checkpoint = commit.point.checkpoint,
      .epoch = commit.epoch,
      .created_unix_nanoseconds = static_cast<uint64_t>(unix_nanoseconds()),
      .stall_nanoseconds = static_cast<uint64_t>(std::chrono::nanoseconds(commit.stall).count()),
      .ranks = commit.point.images,
      .tier = commit.tier,
      .spans_hosts = hosts_ != nullptr};
  REPRISE_TRY(store_.spread(manifest));
  REPRISE_TRY(store_.publish(manifest));
  facts_.has_committed = true;
  return {};
}

}  // namespace reprise::coordinator
