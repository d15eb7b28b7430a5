#include "agent/application.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "agent/memory/device_moves.h"
#include "checkpoint/process/file_journal.h"
#include "common/base/files.h"
#include "common/protocol/device_move.h"
#include "common/protocol/rank_block.h"
#include "common/protocol/runtime_mark.h"

namespace reprise {
namespace {

constexpr const char* kMpiStateFile = "/mpi.state";

Deadline mpi_deadline() { return Clock::now() + std::chrono::minutes(2); }
Deadline criu_deadline() { return Clock::now() + std::chrono::minutes(10); }

// So that no rank's timeouts run while another is still being restored. That one may have any
// number of rounds still to trade. Only rank 0 hears from all, which keeps the notes few.
Status await_all_ranks(sockets::Exchange& exchange, uint32_t rank, uint32_t ranks) {
  const std::string all_key = "all restored";
  const Bytes yes(1);
  for (bool all_are = false; ranks > 1;) {
    std::vector<msg::Note> notes{{all_key, all_are ? yes : Bytes()}};
    if (rank != 0) notes.push_back({fmt::format("restored {}", rank), yes});
    for (uint32_t other = 1; rank == 0 && other < ranks; ++other)
      notes.push_back({fmt::format("restored {}", other)});
    const sockets::Exchange::Notes heard = REPRISE_TRY(exchange.trade(std::move(notes)));
    if (heard.contains(all_key)) break;
    all_are = rank == 0 && heard.size() == ranks - 1;
  }
  return {};
}

}  // namespace

void set_variable(std::vector<std::string>& environment, const std::string& assignment) {
  const std::string name = assignment.substr(0, assignment.find('=') + 1);
  std::erase_if(environment, [&](const std::string& old) { return old.starts_with(name); });
  environment.push_back(assignment);
}

Application::Application(msg::AgentSettings settings, std::vector<std::string> environment,
                         MpiKeeper& mpi, LocalTier& tier, const std::string& host_address)
    : settings_(std::move(settings)),
      environment_(std::move(environment)),
      mpi_(mpi),
      tier_(tier),
      paths_(settings_.directory),
      image_folder_(fmt::format("{}/image-{}", settings_.scratch, mpi.rank())),
      network_({mpi.rank(), host_address, paths_.agent_link(mpi.rank()) + JobPaths::kRoutesSuffix,
                fmt::format("{}/routes-{}", settings_.scratch, mpi.rank())}),
      memory_(settings_.staging_bytes != 0 ? settings_.staging_bytes : default_staging_bytes()) {
  set_variable(environment_,
               fmt::format("{}={}", kAgentLinkVariable, paths_.agent_link(mpi.rank())));
  set_variable(environment_, fmt::format("{}={}", kFileJournalVariable, paths_.file_journal()));
}

Status Application::start(const msg::Start& start, sockets::Exchange& exchange,
                          TransferWatcher watcher) {
  half_restored_.reset();
  moves_.clear();
  take_back(std::exchange(files_in_memory_, {}));
  tier_.note_hosts(start.hosts);
  output_ = REPRISE_TRY(Output::open(paths_, mpi_.rank(), settings_.rank.verdicts));
  if (start.checkpoint == 0) return start_anew();
  REPRISE_TRY(remove_tree(image_folder_));
  Status restored = restore_from(start.checkpoint, start.image, exchange, watcher);
  (void)remove_tree(image_folder_);  // It only takes memory, and the next snapshot tries again.
  REPRISE_TRY(FileJournal(paths_.file_journal()).end_restore(mpi_.rank()));
  return restored;
}

Result<std::string> Application::runtime_for_loader() {
  if (suits_the_loader(settings_.runtime)) return settings_.runtime;
  if (!settings_.criu.empty()) return std::string(kRuntimeLink);
  // Nothing is restored, so the name need not outlive this agent.
  const std::string link = fmt::format("{}/runtime-{}", settings_.scratch, mpi_.rank());
  if (symlink(settings_.runtime.c_str(), link.c_str()) != 0 && errno != EEXIST)
    return errno_error("cannot make " + link);
  return link;
}

Status Application::start_anew() {
  const std::string runtime = REPRISE_TRY(runtime_for_loader());
  for (const std::string& assignment : settings_.environment)
    set_variable(environment_, with_runtime(assignment, runtime));
  memory_.clear();
  REPRISE_TRY(mpi_.restore({}, mpi_deadline()));
  REPRISE_TRY(network_.begin(environment_));
  const bool has_input = mpi_.rank() == 0 && access(paths_.input().c_str(), F_OK) == 0;
  const ProcessSpec spec{
      .argv = settings_.command,
      .environment = environment_,
      .working_directory = settings_.working_directory,
      .input = has_input ? paths_.input() : "/dev/null",
      .isolated = !settings_.criu.empty(),
      // Another could not read the job's runtime, and the loader would go on without it.
      .keeps_user = !settings_.criu.empty(),
      .runtime = settings_.runtime};
  tree_ = REPRISE_TRY(ProcessTree::start(spec, output_->write_ends()));
  return {};
}

Status Application::restore_from(uint64_t cut, msg::RankImage image, sockets::Exchange& exchange,
                                 TransferWatcher watcher) {
  REPRISE_TRY(code_files_.check(image.code));
  // The driver restores a process only if it is already up. A job without CUDA may have none.
  moves_ = plan_moves(image.devices, memory_.visible_devices());
  for (msg::Slab& slab : image.slabs) follow(moves_, slab.device_uuid);
  REPRISE_TRY(restore(paths_.store(), image, memory_, image_folder_, watcher, tier_.files()));
  if (image.recipe_operations != 0) half_restored_ = image;
  REPRISE_TRY(FileJournal(paths_.file_journal()).adapt_image(cut, image_folder_));
  const std::string mpi_state = REPRISE_TRY(read_file(image_folder_ + kMpiStateFile));
  REPRISE_TRY(mpi_.restore(bytes_of(mpi_state), mpi_deadline()));
  return network_.restore(
      image_folder_, exchange, [&](const std::vector<InheritedFile>& files) -> Status {
        tree_ = REPRISE_TRY(ProcessTree::restore(
            Criu::at(settings_.criu), image_folder_, output_->write_ends(), criu_deadline(), files,
            [&] { return await_all_ranks(exchange, mpi_.rank(), mpi_.ranks()); },
            settings_.runtime));
        return {};
      });
}

Status Application::finish_restore() {
  if (!half_restored_) return Error{"the application ran a recipe that it was not asked to"};
  return restore_after_recipe(paths_.store(), *std::exchange(half_restored_, std::nullopt), memory_,
                              tier_.files());
}

void Application::kill() {
  if (!tree_) return;
  tree_->kill();
  files_in_memory_ = tree_->files_in_memory();
  tree_.reset();
}

Status Application::capture(const msg::Quiet& memory, uint64_t messages) {
  mpi_state_ = REPRISE_TRY(mpi_.drain(messages, mpi_deadline()));
  table_ = REPRISE_TRY(memory_.hash(memory.allocations));
  outlook_ = memory.outlook;
  for (DeviceChunk& chunk : table_.chunks) {
    const auto made = std::ranges::lower_bound(outlook_.regenerable, raw(chunk.address), {},
                                               &msg::Extent::address);
    chunk.regenerable = made != outlook_.regenerable.end() &&
                        *made == msg::Extent{raw(chunk.address), chunk.size_bytes};
  }
  return {};
}

Result<msg::Offer> Application::freeze(uint64_t cut, bool attached, const msg::Progress& progress,
                                       sockets::Exchange& exchange) {
  REPRISE_TRY(remove_tree(image_folder_));
  REPRISE_TRY(tree_->dump(Criu::at(settings_.criu), image_folder_, criu_deadline()));
  REPRISE_TRY(tree_->record_open_files(paths_.file_journal(), cut));
  code_at_cut_ = CodeFiles::stamp(REPRISE_TRY(tree_->code_paths()));
  REPRISE_TRY(network_.save(*tree_, image_folder_, exchange));
  REPRISE_TRY(output_->drain(output_->waiting()));
  const msg::OutputSizes sizes = REPRISE_TRY(output_->sizes());
  at_cut_ = {.launches = progress.launches,
             .calls = progress.calls,
             .output = sizes,
             .attached = attached};
  if (attached) at_cut_.devices = memory_.visible_devices();
  const Fd file =
      REPRISE_TRY(open_file(image_folder_ + kMpiStateFile, O_WRONLY | O_CREAT | O_EXCL));
  REPRISE_TRY(write_all(file.get(), std::exchange(mpi_state_, {})));
  msg::Offer offer{.recipe_operations = outlook_.recipe_operations};
  for (const DeviceChunk& chunk : table_.chunks)
    offer.chunks.push_back({chunk.hash, chunk.size_bytes, chunk.regenerable});
  return offer;
}

Status Application::save(const msg::Save& save) {
  for (DeviceChunk& chunk : table_.chunks) chunk.regenerable &= save.use_recipe;
  SaveRequest request{
      .store = paths_.store(),
      .cut = save.cut,
      .rank = mpi_.rank(),
      .table = std::move(table_),
      .folder = image_folder_,
      .base = save.base,
      .elsewhere = save.elsewhere,
      .local = save.local,
      .job_resumes = save.resumes,
      .identify_code = [this, stamps = code_at_cut_] { return code_files_.identify(stamps); }};
  for (const auto& [address, size_bytes] : outlook_.next_written)
    request.next_written.push_back({DeviceAddress{address}, DeviceAddress{address + size_bytes}});
  saver_ = REPRISE_TRY(Saver::start(memory_, std::move(request),
                                    save.disk_full ? filling_file_system() : tier_.files()));
  return {};
}

Result<msg::RankImage> Application::finish_save() {
  Result<msg::RankImage> result = saver_->result();
  cancel_save();
  msg::RankImage image = REPRISE_TRY(std::move(result));
  REPRISE_TRY(output_->sync());
  image.launches = at_cut_.launches;
  image.calls = at_cut_.calls;
  image.output = at_cut_.output;
  image.attached = at_cut_.attached;
  image.devices = at_cut_.devices;
  if (image.saved.device_regenerable != 0) image.recipe_operations = outlook_.recipe_operations;
  return image;
}

void Application::cancel_save() {
  saver_.reset();
  (void)remove_tree(image_folder_);
}

}  // namespace reprise
