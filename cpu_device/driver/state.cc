#include "cpu_device/driver/state.h"

#include <pthread.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstring>

#include "common/base/tcp.h"
#include "cpu_device/driver/capture.h"

namespace reprise::cpu {
namespace {

constexpr size_t kWindowBytes = 256 * kKiB;

CUresult check_usable(const Context* context) {
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return context->active ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult check(Needs needs) {
  if (needs >= Needs::kInit && driver().primary_contexts.empty()) return CUDA_ERROR_NOT_INITIALIZED;
  if (needs >= Needs::kContext) RETURN_IF_FAILED(check_usable(context_stack().top()));
  return needs >= Needs::kNoFault ? driver().sticky_error : CUDA_SUCCESS;
}

void retire_thread_streams(void* thread_id) {
  if (driver().forked) return;
  const Lock lock(driver().mutex);
  for (const auto& context : driver().contexts.all()) {
    auto entry = context->thread_streams.extract(reinterpret_cast<uint64_t>(thread_id));
    if (entry) entry.mapped()->retire();
  }
}

std::shared_ptr<Stream> stream_of_this_thread(Context& context) {
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    REPRISE_CHECK(pthread_key_create(&created, retire_thread_streams) == 0);
    return created;
  }();
  if (pthread_getspecific(key) == nullptr) {
    pthread_setspecific(key, reinterpret_cast<void*>(driver().next_id++));
  }
  auto& stream = context.thread_streams[reinterpret_cast<uint64_t>(pthread_getspecific(key))];
  if (!stream) stream = Stream::create(context, CU_STREAM_DEFAULT);
  return stream;
}

}  // namespace

Driver& driver() {
  static Driver& instance = *new Driver;
  return instance;
}

// A restored process keeps the library that it began with, and must find the same UUIDs as a later
// release's agent. So neither of these two may change.
uint32_t this_host() { return static_cast<uint32_t>(std::hash<std::string>()(host_name())); }

CUuuid uuid_of(uint32_t host, int physical_device) {
  CUuuid uuid{"reprise"};
  std::memcpy(uuid.bytes + 8, &host, sizeof host);
  std::memcpy(uuid.bytes + 12, &physical_device, sizeof physical_device);
  return uuid;
}

bool map_window() {
  const int place = driver().window == nullptr ? 0 : MAP_FIXED_NOREPLACE;
  void* start =
      mmap(driver().window, kWindowBytes, PROT_READ, MAP_SHARED | MAP_ANONYMOUS | place, -1, 0);
  if (start != MAP_FAILED) driver().window = start;
  return start != MAP_FAILED;
}

void unmap_window() { munmap(driver().window, kWindowBytes); }

ContextStack& context_stack() {
  static thread_local ContextStack stack{};
  return stack;
}

Call::Call(Needs needs) {
  Driver& state = driver();
  if (state.forked || Stream::on_worker_thread()) {
    status_ = state.forked ? CUDA_ERROR_NOT_INITIALIZED : CUDA_ERROR_NOT_PERMITTED;
    return;
  }
  lock_ = Lock(state.mutex);
  state.gate_changed.wait(lock_, [&] { return !state.gate_closed; });
  ++state.calls_in_progress;
  status_ = check(needs);
}

Call::~Call() {
  if (!lock_) return;
  Driver& state = driver();
  if (--state.calls_in_progress == 0 && state.gate_closed) state.gate_changed.notify_all();
  if (!waited_ || state.printed.empty()) return;
  const std::string text = std::exchange(state.printed, {});
  lock_.unlock();
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

CUresult Call::find_stream(CUstream handle, std::shared_ptr<Stream>& stream, Context* context) {
  if (handle == nullptr)
    handle = PerThreadScope::active() ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  if (handle != CU_STREAM_PER_THREAD && handle != CU_STREAM_LEGACY) {
    stream = driver().streams.find(handle);
    return stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
  }
  if (context == nullptr) context = context_stack().top();
  RETURN_IF_FAILED(check_usable(context));
  if (!context->legacy_stream) context->legacy_stream = Stream::create(*context, CU_STREAM_DEFAULT);
  stream = handle == CU_STREAM_LEGACY ? context->legacy_stream : stream_of_this_thread(*context);
  return CUDA_SUCCESS;
}

CUresult Call::wait_for(const std::vector<Marker>& markers) {
  RETURN_IF_FAILED(check_not_captured(markers));
  for (const Marker& marker : markers) marker.wait(lock_);
  waited_ = true;
  return driver().sticky_error;
}

CUresult Call::synchronize(const Context& context) {
  std::vector<Marker> tails;
  tails.reserve(context.streams.size());
  for (const auto& stream : context.streams) tails.push_back(stream->tail());
  return wait_for(tails);
}

}  // namespace reprise::cpu
