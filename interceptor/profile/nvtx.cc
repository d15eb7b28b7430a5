// The application's NVTX ranges. NVTX loads the library that NVTX_INJECTION64_PATH names, and asks
// it to fill in a table of functions. None of them connects to the agent, or waits for a cut.

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "interceptor/pass.h"
#include "interceptor/profile/recorder.h"

namespace reprise::interceptor {
namespace {

constexpr size_t kMostNameBytes = 256;
// Bounds what a program costs that never ends its ranges.
constexpr size_t kMostOpen = 4096;
constexpr size_t kMostStrings = 16384;

struct Range {
  nvtxDomainHandle_t domain = nullptr;
  int64_t begin = 0;  // 0 for a range of NCCL's own.
  std::string name;
};

struct Shared {
  std::mutex mutex;
  std::set<std::string> strings;  // A handle is the address of one.
  std::map<nvtxRangeId_t, Range> started;
  nvtxRangeId_t last_id = 0;
};

Shared& shared() {
  static Shared& the_shared = *[] {
    pthread_atfork([] { shared().mutex.lock(); }, [] { shared().mutex.unlock(); },
                   [] { shared().mutex.unlock(); });
    return new Shared;
  }();
  return the_shared;
}

// Null once the thread's destructors have run, after which others may still end ranges.
std::vector<Range>* pushed() {
  static thread_local bool gone = false;
  struct Stack {
    std::vector<Range> ranges;
    ~Stack() { gone = true; }
  };
  if (gone) return nullptr;
  static thread_local Stack stack;
  return &stack.ranges;
}

std::string text_from(const char* text) {
  return text == nullptr ? "" : std::string(std::string_view(text).substr(0, kMostNameBytes));
}

// As UTF-8, whatever the application's locale.
std::string text_from(const wchar_t* text) {
  std::string bytes;
  for (; text != nullptr && *text != 0 && bytes.size() < kMostNameBytes; ++text) {
    const auto code = std::bit_cast<uint32_t>(*text);
    int rest = (code > 0x7f) + (code > 0x7ff) + (code > 0xffff);
    bytes += static_cast<char>((rest == 0 ? 0 : 0xff80U >> rest) | code >> 6 * rest);
    while (rest-- > 0) bytes += static_cast<char>(0x80 | (code >> 6 * rest & 0x3f));
  }
  return bytes;
}

std::string text_from(const nvtxEventAttributes_t* event) {
  if (event == nullptr) return {};
  switch (event->messageType) {
    case NVTX_MESSAGE_TYPE_ASCII:
      return text_from(event->message.ascii);
    case NVTX_MESSAGE_TYPE_UNICODE:
      return text_from(event->message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED:
      return text_from(reinterpret_cast<const char*>(event->message.registered));
    default:
      return {};
  }
}

template <typename Text>
Range begin_range(nvtxDomainHandle_t domain, Text text) {
  return Pass::held() ? Range{domain} : Range{domain, unix_nanoseconds(), text_from(text)};
}

void record(const Range& range) {
  if (range.begin == 0 || !recorder::wants(recorder::Level::kRanges)) return;
  recorder::add({.begin = range.begin,
                 .end = unix_nanoseconds(),
                 .track = recorder::this_thread(),
                 .kind = msg::SpanKind::kRange},
                range.name);
}

int depth_in(const std::vector<Range>& stack, nvtxDomainHandle_t domain) {
  return static_cast<int>(std::ranges::count(stack, domain, &Range::domain));
}

template <typename Text>
int push_in(nvtxDomainHandle_t domain, Text text) noexcept {
  std::vector<Range>* stack = pushed();
  if (stack == nullptr) return NVTX_NO_PUSH_POP_TRACKING;
  if (stack->size() == kMostOpen) stack->erase(stack->begin(), stack->begin() + kMostOpen / 2);
  stack->push_back(begin_range(domain, text));
  return depth_in(*stack, domain) - 1;
}

int pop_in(nvtxDomainHandle_t domain) noexcept {
  std::vector<Range>* stack = pushed();
  if (stack == nullptr) return NVTX_NO_PUSH_POP_TRACKING;
  const auto last = std::ranges::find(stack->rbegin(), stack->rend(), domain, &Range::domain);
  if (last == stack->rend()) return -1;
  record(*last);
  stack->erase(std::next(last).base());
  return depth_in(*stack, domain);
}

template <typename Text>
nvtxRangeId_t start_in(nvtxDomainHandle_t domain, Text text) noexcept {
  Shared& all = shared();
  const std::lock_guard lock(all.mutex);
  if (all.started.size() == kMostOpen) all.started.erase(all.started.begin());
  all.started[++all.last_id] = begin_range(domain, text);
  return all.last_id;
}

void end_in(nvtxDomainHandle_t /*domain*/, nvtxRangeId_t id) noexcept {
  std::unique_lock lock(shared().mutex);
  const auto ended = shared().started.extract(id);
  lock.unlock();
  if (ended) record(ended.mapped());
}

template <typename Text>
const char* keep(nvtxDomainHandle_t /*domain*/, Text text) noexcept {
  const std::lock_guard lock(shared().mutex);
  std::set<std::string>& strings = shared().strings;
  if (strings.size() < kMostStrings) return strings.insert(text_from(text)).first->c_str();
  const auto known = strings.find(text_from(text));
  return known != strings.end() ? known->c_str() : "(one of too many names)";
}

// The same function for the default domain.
template <auto Function, typename... Args>
auto plain(Args... args) noexcept {
  return Function(nullptr, args...);
}

using Slots = std::initializer_list<std::pair<unsigned, void*>>;

bool fill(const NvtxExportTableCallbacks& tables, NvtxCallbackModule module, Slots slots) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (tables.GetModuleFunctionTable(module, &table, &size) == 0) return false;
  for (const auto& [index, function] : slots) {
    if (index < size && table[index] != nullptr)
      *table[index] = reinterpret_cast<NvtxFunctionPointer>(function);
  }
  return true;
}

template <typename Function>
void* slot(Function* function) {
  return reinterpret_cast<void*>(function);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(
    NvtxGetExportTableFunc_t get_table) noexcept {
  using Narrow = const char*;
  using Wide = const wchar_t*;
  using Event = const nvtxEventAttributes_t*;
  const auto* tables = static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  if (tables == nullptr) return 0;
  const bool filled = fill(*tables, NVTX_CB_MODULE_CORE,
                           {{NVTX_CBID_CORE_RangePushA, slot(plain<push_in<Narrow>, Narrow>)},
                            {NVTX_CBID_CORE_RangePushW, slot(plain<push_in<Wide>, Wide>)},
                            {NVTX_CBID_CORE_RangePushEx, slot(plain<push_in<Event>, Event>)},
                            {NVTX_CBID_CORE_RangePop, slot(plain<pop_in>)},
                            {NVTX_CBID_CORE_RangeStartA, slot(plain<start_in<Narrow>, Narrow>)},
                            {NVTX_CBID_CORE_RangeStartW, slot(plain<start_in<Wide>, Wide>)},
                            {NVTX_CBID_CORE_RangeStartEx, slot(plain<start_in<Event>, Event>)},
                            {NVTX_CBID_CORE_RangeEnd, slot(plain<end_in, nvtxRangeId_t>)}});
  // The oldest programs have no domains.
  fill(*tables, NVTX_CB_MODULE_CORE2,
       {{NVTX_CBID_CORE2_DomainRangePushEx, slot(push_in<Event>)},
        {NVTX_CBID_CORE2_DomainRangePop, slot(pop_in)},
        {NVTX_CBID_CORE2_DomainRangeStartEx, slot(start_in<Event>)},
        {NVTX_CBID_CORE2_DomainRangeEnd, slot(end_in)},
        {NVTX_CBID_CORE2_DomainRegisterStringA, slot(keep<Narrow>)},
        {NVTX_CBID_CORE2_DomainRegisterStringW, slot(keep<Wide>)},
        {NVTX_CBID_CORE2_DomainCreateA, slot(plain<keep<Narrow>, Narrow>)},
        {NVTX_CBID_CORE2_DomainCreateW, slot(plain<keep<Wide>, Wide>)}});
  return filled;
}

}  // namespace reprise::interceptor
