#include "interceptor/pass.h"

#include <cerrno>
#include <cstdlib>

#include "common/base/log.h"
#include "interceptor/session.h"

namespace reprise::interceptor {
namespace {

thread_local int depth = 0;

[[noreturn]] void end_with(msg::ToAgent::Body last_word) {
  const Pass pass;
  session().link.send(std::move(last_word));
  wait_to_be_killed();
}

}  // namespace

Pass::Pass() : saved_errno_(errno) {
  if (depth++ == 0) session().gate.enter();
}

Pass::Pass(std::span<const CountedCall> calls) : saved_errno_(errno) {
  REPRISE_CHECK(depth++ == 0);
  session().gate.enter(calls);
  if (const Attachment& attachment = session().attachment;
      !calls.empty() && follows_memory(attachment))
    recorder::add({attachment.block().launches(), 0, 0, msg::EffectKind::kCall});
}

Pass::~Pass() {
  if (--depth == 0) session().gate.leave();
  errno = saved_errno_;
}

bool Pass::held() { return depth > 0; }
void Pass::hold_for_ever() { ++depth; }

uint32_t Pass::rank() const { return session().attachment.welcome.rank; }
uint32_t Pass::ranks() const { return session().attachment.welcome.ranks; }
std::span<std::byte> Pass::mpi_mailbox() const { return session().attachment.mailbox.bytes(); }

void refuse(std::string_view what, std::string_view remedy) {
  stop_job({fmt::format("{} is not supported", what), std::string(remedy)});
}

void stop_job(const Error& error) { end_with(msg::Refused{error.text()}); }

void abort_job(int status) {
  std::fflush(nullptr);
  end_with(msg::Exited{status & 0xff});
}

}  // namespace reprise::interceptor
