#include "interceptor/profile/cupti.h"

#include <cupti.h>
#include <dlfcn.h>

#include <map>
#include <mutex>
#include <string>

#include "interceptor/libraries.h"
#include "interceptor/profile/recorder.h"

namespace reprise::interceptor::cupti {
namespace {

constexpr size_t kBufferWords = kMiB / sizeof(uint64_t);
constexpr CUpti_ExternalCorrelationKind kOurs = CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM2;
constexpr int kTrackBits = 16;
// NCCL's kernels never find a launch of the application's.
constexpr size_t kMostUnjoined = 1 << 16;

void* library = nullptr;

#define REPRISE_CUPTI(name, ...)                                                                  \
  [&] {                                                                                           \
    static const auto function = reinterpret_cast<decltype(&name)>(real_dlsym()(library, #name)); \
    return function != nullptr && function(__VA_ARGS__) == CUPTI_SUCCESS;                         \
  }()

// A kernel's record and that of its launch come in either order. Both go by CUPTI's own ids.
class Joiner {
 public:
  void add(const CUpti_Activity& record) {
    const std::lock_guard lock(mutex_);
    if (record.kind == CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION) {
      const auto& link = reinterpret_cast<const CUpti_ActivityExternalCorrelation&>(record);
      if (link.externalKind != kOurs) return;
      ours_[link.correlationId] = link.externalId;
      join(link.correlationId);
    } else if (record.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      const auto& ran = reinterpret_cast<const CUpti_ActivityKernel10&>(record);
      if (ran.start == 0 || ran.end < ran.start) return;
      unjoined_.emplace(ran.correlationId, Run{ran.start, ran.end, ran.name ? ran.name : ""});
      join(ran.correlationId);
    }
    if (ours_.size() > kMostUnjoined) ours_.erase(ours_.begin());
    if (unjoined_.size() > kMostUnjoined) unjoined_.erase(unjoined_.begin());
  }

 private:
  struct Run {
    uint64_t begin;  // By CLOCK_REALTIME, as ours.
    uint64_t end;
    std::string name;
  };

  // A graph's launch has many kernels.
  void join(uint32_t id) {
    const auto launch = ours_.find(id);
    if (launch == ours_.end()) return;
    while (const auto node = unjoined_.extract(id)) {
      recorder::add({.begin = static_cast<int64_t>(node.mapped().begin),
                     .end = static_cast<int64_t>(node.mapped().end),
                     .correlation = launch->second >> kTrackBits,
                     .track = static_cast<uint16_t>(launch->second),
                     .kind = msg::SpanKind::kKernel},
                    node.mapped().name);
    }
  }

  std::mutex mutex_;
  std::map<uint32_t, uint64_t> ours_;
  std::multimap<uint32_t, Run> unjoined_;
};

Joiner* joiner = nullptr;  // Never destroyed, since buffers come at exit too.

void give_buffer(uint8_t** buffer, size_t* size_bytes, size_t* most_records) noexcept {
  *buffer = reinterpret_cast<uint8_t*>(new (std::nothrow) uint64_t[kBufferWords]);
  *size_bytes = *buffer == nullptr ? 0 : kBufferWords * sizeof(uint64_t);
  *most_records = 0;
}

void take_buffer(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*size_bytes*/,
                 size_t used_bytes) noexcept {
  CUpti_Activity* record = nullptr;
  while (REPRISE_CUPTI(cuptiActivityGetNextRecord, buffer, used_bytes, &record)) {
    joiner->add(*record);
  }
  delete[] reinterpret_cast<uint64_t*>(buffer);
}

}  // namespace

bool start() {
  joiner = new Joiner;
  library = dlopen("libcupti.so.13", RTLD_LAZY);
  if (library == nullptr) dlerror();  // The application must not see it.
  // It links our ids only to calls that it records.
  return library != nullptr &&
         REPRISE_CUPTI(cuptiActivityRegisterCallbacks, give_buffer, take_buffer) &&
         REPRISE_CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) &&
         REPRISE_CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_DRIVER) &&
         REPRISE_CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION);
}

void push(uint64_t correlation, uint16_t track) {
  REPRISE_CUPTI(cuptiActivityPushExternalCorrelationId, kOurs, correlation << kTrackBits | track);
}

void pop() {
  uint64_t popped = 0;
  REPRISE_CUPTI(cuptiActivityPopExternalCorrelationId, kOurs, &popped);
}

void flush() { REPRISE_CUPTI(cuptiActivityFlushAll, 0); }

}  // namespace reprise::interceptor::cupti
