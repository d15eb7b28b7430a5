#include "agent/tracer.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>

#include "analysis/profile/step_shape.h"
#include "common/base/log.h"
#include "common/device/kernels.h"

namespace reprise {
namespace {

using namespace std::chrono_literals;
using msg::ProfileMode;

// Windows double in length, up to a few steps, or further in search of one.
constexpr uint64_t kFirstLaunches = 256;
constexpr uint64_t kUsualLaunches = 4096;
constexpr uint64_t kMostLaunches = 1 << 16;
constexpr uint64_t kStepsInWindow = 4;
constexpr uint64_t kSpansPerLaunch = 8;
// From one window to the next, as a multiple of its cost. It allows for the next being longer.
constexpr uint64_t kSpacing = 800;
constexpr uint64_t kLeastSpacingNanoseconds = 1 << 28;

constexpr uint64_t kSampledFileBytes = 8 * kMiB;
constexpr uint64_t kMostSpansOfRun = 4'000'000;
constexpr size_t kMostEffects = 1 << 20;
constexpr size_t kMostNames = 1 << 16;
constexpr size_t kBlockSpans = 1 << 15;
constexpr int64_t kBlockNanoseconds = 1'000'000'000;

uint64_t thread_nanoseconds() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return used.tv_sec * 1'000'000'000 + used.tv_nsec;
}

template <typename T>
std::optional<T> value_in(ByteView bytes) {
  T value;
  if (bytes.size() < sizeof value) return std::nullopt;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

}  // namespace

Tracer::Tracer(CoordinatorLink& coordinator, uint32_t rank)
    : coordinator_(coordinator),
      mode_(coordinator.settings().rank.profile),
      writer_(JobPaths(coordinator.settings().directory), rank,
              mode_ == ProfileMode::kSampled ? kSampledFileBytes : UINT64_MAX),
      window_launches_(mode_ == ProfileMode::kSampled ? kFirstLaunches
                                                      : UINT64_MAX / kSpansPerLaunch) {}

Result<std::unique_ptr<Tracer>> Tracer::start(CoordinatorLink& coordinator, uint32_t rank) {
  std::unique_ptr<Tracer> tracer(new Tracer(coordinator, rank));
  tracer->fd_ = REPRISE_TRY(make_memory_file("reprise-spans", sizeof(SpanRing)));
  tracer->memory_ = REPRISE_TRY(Mapping::of(tracer->fd_.get()));
  if (tracer->mode_ != ProfileMode::kOff) tracer->thread_ = std::thread(&Tracer::run, tracer.get());
  return tracer;
}

Tracer::~Tracer() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Tracer::begin_epoch(uint64_t epoch) {
  if (mode_ == ProfileMode::kOff) return;
  const std::lock_guard lock(mutex_);
  const bool was_open = block_.window != 0;
  drain();
  end_window();
  if (std::exchange(block_.epoch, epoch) == 0 || was_open) open_window();
  changed_.notify_all();
}

void Tracer::catch_up() {
  if (mode_ != ProfileMode::kSampled) return;
  const std::lock_guard lock(mutex_);
  drain();
  if (launches_.size() > launches_told_ + shape_.positions.size()) tell_shape();
}

uint64_t Tracer::add_phase(std::string_view name, int64_t begin) {
  const int64_t end = std::max(begin, unix_nanoseconds());
  const std::lock_guard lock(phase_mutex_);
  if (mode_ != ProfileMode::kOff)
    phases_.emplace_back(msg::Span{.begin = begin, .end = end, .name = name_id(name)}, name);
  return end - begin;
}

void Tracer::run() {
  std::unique_lock lock(mutex_);
  for (uint64_t used = thread_nanoseconds(); !closing_;) {
    const bool has_closed = !ring().open;  // Before the last of its spans are read.
    drain();
    const int64_t now = unix_nanoseconds();
    if (launches_.size() > 2 * launches_told_ && !has_closed) tell_shape();
    const uint64_t more = thread_nanoseconds() - used;
    used += more;
    block_.cost_nanoseconds += more;
    window_cost_nanoseconds_ += more;
    if (block_.window != 0 && has_closed) end_window();
    if (block_.window == 0 && block_.epoch != 0 && now >= next_window_) open_window();
    if (block_.spans.size() >= kBlockSpans || now >= written_at_ + kBlockNanoseconds) write_block();

    std::chrono::nanoseconds sleep = 10ms;
    if (block_.window == 0) {
      sleep = std::clamp<decltype(sleep)>(decltype(sleep)(next_window_ - now), sleep, 1s);
    } else if (mode_ == ProfileMode::kSampled) {
      sleep = std::clamp<decltype(sleep)>(decltype(sleep)(now - block_.window) / 2, sleep, 200ms);
    }
    changed_.wait_for(lock, sleep);
  }
  drain();
  end_window();
}

void Tracer::drain() {
  ring().read_all([this](SpanRing::Record record, ByteView bytes) { take(record, bytes); });
  block_.dropped += ring().dropped.exchange(0);
  block_.cupti = ring().cupti;
  const uint64_t cost = ring().cost_nanoseconds.exchange(0);
  block_.cost_nanoseconds += cost;
  window_cost_nanoseconds_ += cost;

  const std::lock_guard lock(phase_mutex_);
  for (const auto& [span, name] : std::exchange(phases_, {})) {
    names_.try_emplace(span.name, bytes_of(name).begin(), bytes_of(name).end());
    block_.spans.push_back(span);
  }
}

void Tracer::take(SpanRing::Record record, ByteView bytes) {
  const bool sampled = mode_ == ProfileMode::kSampled;
  if (record == SpanRing::Record::kName) {
    if (const auto id = value_in<uint64_t>(bytes))
      names_.try_emplace(*id, bytes.begin() + sizeof *id, bytes.end());
  } else if (record == SpanRing::Record::kEffect) {
    const auto effect = value_in<msg::MemoryEffect>(bytes);
    if (effect && effects_.size() < kMostEffects) effects_.push_back(*effect);
  } else if (const auto span = value_in<msg::Span>(bytes)) {
    if (!sampled && ++spans_kept_ > kMostSpansOfRun) {
      ++block_.dropped;
      return;
    }
    block_.spans.push_back(*span);
    if (sampled && span->kind == msg::SpanKind::kLaunch && effects_.size() < kMostEffects)
      launches_.push_back(*span);
  }
}

void Tracer::open_window() {
  write_block();
  if (names_.size() > kMostNames) names_.clear();
  block_.window = unix_nanoseconds();
  ring().launches_left = window_launches_;
  ring().spans_left = window_launches_ * kSpansPerLaunch;
  ring().open = true;
}

void Tracer::end_window() {
  const uint64_t used = thread_nanoseconds();
  if (launches_.size() > launches_told_) tell_shape();
  write_block();
  if (std::exchange(block_.window, 0) == 0) return;
  ring().open = false;
  const uint64_t step = shape_.positions.size();
  const uint64_t enough =
      step == 0 ? kMostLaunches : std::clamp(kStepsInWindow * step, kUsualLaunches, kMostLaunches);
  if (mode_ == ProfileMode::kSampled &&
      (launches_.size() >= window_launches_ || ring().spans_left == 0))
    window_launches_ = std::min(2 * window_launches_, enough);
  launches_.clear();
  effects_.clear();
  launches_told_ = 0;
  const uint64_t cost = std::exchange(window_cost_nanoseconds_, 0) + thread_nanoseconds() - used;
  const uint64_t spacing = std::bit_ceil(std::max(cost * kSpacing, kLeastSpacingNanoseconds));
  next_window_ = static_cast<int64_t>(round_up(unix_nanoseconds() + 1, spacing));
}

template <typename Ids>
std::vector<msg::Name> Tracer::names_of(const Ids& ids) const {
  std::vector<msg::Name> names;
  for (const uint64_t id : ids) {
    if (const auto text = names_.find(id); text != names_.end())
      names.push_back({id, text->second});
  }
  return names;
}

void Tracer::tell_shape() {
  launches_told_ = launches_.size();
  // A part of a long step can look like several short ones.
  if (launches_.size() < 2 * shape_.positions.size()) return;
  msg::StepShape shape = profile::shape_of(launches_, effects_, shape_, kChunkBytes);
  if (shape.positions.empty()) return;
  std::set<uint64_t> kernels;
  for (const msg::StepPosition& position : shape.positions) kernels.insert(position.kernel);
  shape.names = names_of(kernels);
  shape_ = std::move(shape);
  coordinator_.send({.body = shape_});
}

void Tracer::write_block() {
  written_at_ = unix_nanoseconds();
  if (block_.spans.empty() && block_.dropped == 0) return;
  std::set<uint64_t> ids;
  for (const msg::Span& span : block_.spans) ids.insert(span.name);
  block_.names = names_of(ids);
  const ClockOffset offset = coordinator_.clock_offset();
  block_.clock_offset = offset.nanoseconds;
  block_.clock_error = offset.error_nanoseconds;
  // The job goes on without them, and a later block says how many they were.
  const Status written = writer_.append(block_);
  if (!written && !std::exchange(has_warned_, true))
    say("the profile will have gaps: {}", written.error().text());
  block_.dropped = written ? 0 : block_.dropped + block_.spans.size();
  block_.spans.clear();
  block_.cost_nanoseconds = 0;
}

}  // namespace reprise
