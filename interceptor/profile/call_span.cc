#include "interceptor/profile/call_span.h"

#include <algorithm>
#include <utility>

namespace reprise::interceptor {
namespace {

// Polls would fill a window, and the rest take no time.
bool communicates(std::string_view function) {
  constexpr std::string_view kQuiet[] = {"MPI_Test",  "MPI_Iprobe", "MPI_Request_", "MPI_Comm_",
                                         "MPI_Type_", "MPI_Group_", "MPI_Info_",    "MPI_Get_",
                                         "MPI_Op_",   "MPI_Cart",   "MPI_Dims_",    "MPI_Err",
                                         "MPI_Init",  "MPI_Pack",   "MPI_Unpack",   "MPI_Final"};
  return std::ranges::none_of(kQuiet,
                              [&](std::string_view quiet) { return function.starts_with(quiet); });
}

}  // namespace

void CallSpan::begin(msg::SpanKind kind, const char* symbol) {
  const std::string_view whole = symbol;
  if (kind == msg::SpanKind::kMessage && !communicates(whole)) return;
  // Without "_v2" or "_ptsz".
  name_ = whole.starts_with("cu") ? whole.substr(0, whole.find('_')) : whole;
  kind_ = kind;
  outer_ = std::exchange(innermost, this);
  begin_ = unix_nanoseconds();
}

uint64_t CallSpan::correlation() {
  if (correlation_ == 0) correlation_ = recorder::new_correlation();
  return correlation_;
}

void CallSpan::end() {
  innermost = outer_;
  if (!recorder::wants(recorder::Level::kCalls)) return;
  recorder::add({.begin = begin_,
                 .end = unix_nanoseconds(),
                 .correlation = correlation_,
                 .number = number_,
                 .bytes = bytes_,
                 .track = recorder::this_thread(),
                 .kind = kind_},
                name_);
}

}  // namespace reprise::interceptor
