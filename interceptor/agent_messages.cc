#include "interceptor/agent_messages.h"

#include "common/protocol/link_version.h"
#include "common/protocol/mpi_mailbox.h"

namespace reprise::interceptor {
namespace {

Error mismatch(const std::string& sign) {
  return {"the application holds the interceptor of another version of Reprise (" + sign + ")",
          "resume the job with the version that started it"};
}

// These switches have no default, so the compiler asks for each enumerator that a schema gains.

bool is_known(msg::SaveMode mode) {
  switch (mode) {
    using enum msg::SaveMode;
    case kAgent:
    case kDriver:
      return true;
  }
  return false;
}

bool is_known(msg::ProfileMode mode) {
  switch (mode) {
    using enum msg::ProfileMode;
    case kOff:
    case kSampled:
    case kJob:
    case kRanges:
    case kCalls:
    case kKernels:
      return true;
  }
  return false;
}

bool is_known(msg::ListingChoice choice) {
  switch (choice) {
    using enum msg::ListingChoice;
    case kPtx:
    case kSass:
    case kEither:
      return true;
  }
  return false;
}

bool is_known(msg::Rung rung) {
  switch (rung) {
    using enum msg::Rung;
    case kReexecute:
    case kHandOver:
      return true;
  }
  return false;
}

bool is_known(msg::InjectionKind kind) {
  switch (kind) {
    using enum msg::InjectionKind;
    case kKernel:
    case kSticky:
    case kKill:
    case kPreempt:
    case kDiskFull:
    case kHang:
    case kGpuLost:
    case kNode:
    case kCoordinator:
    case kNccl:
    case kCorrupt:
      return true;
  }
  return false;
}

Status check_known(auto value, const std::string& what) {
  if (is_known(value)) return {};
  return mismatch("it does not know " + what + " " + std::to_string(static_cast<int>(value)));
}

Status check_values(const msg::Arm& arm) {
  return check_known(arm.injection.kind, "injection kind");
}

Status check_values(const msg::Decision& decision) { return check_known(decision.rung, "rung"); }

Status check_values(const msg::Welcome& welcome) {
  if (welcome.version != kLinkVersion) return mismatch("the link's version differs");
  REPRISE_TRY(check_known(welcome.settings.save, "save mode"));
  REPRISE_TRY(check_known(welcome.settings.profile, "profile mode"));
  REPRISE_TRY(check_known(welcome.settings.listing, "listing choice"));
  for (const msg::Injection& injection : welcome.injections)
    REPRISE_TRY(check_values(msg::Arm{injection}));
  return {};
}

Status check_values(const auto& /*message without an enum*/) { return {}; }

template <typename Layout>
Result<Mapping> map_as(const Fd& fd) {
  Mapping mapping = REPRISE_TRY(Mapping::of(fd.get()));
  if (mapping.bytes().size() < sizeof(Layout)) return mismatch("its shared memory is too small");
  return mapping;
}

}  // namespace

Result<msg::ToInterceptor::Body> read_message(ByteView bytes) {
  Result<msg::ToInterceptor> message = msg::decode<msg::ToInterceptor>(bytes);
  if (!message) return mismatch(message.error().cause);
  REPRISE_TRY(std::visit([](const auto& body) { return check_values(body); }, message->body));
  return std::move(message->body);
}

Result<Attachment> read_welcome(Channel::Message message) {
  msg::ToInterceptor::Body body = REPRISE_TRY(read_message(message.bytes));
  auto* welcome = std::get_if<msg::Welcome>(&body);
  if (welcome == nullptr) return mismatch("it was not welcomed");
  Attachment attachment{.welcome = std::move(*welcome)};
  const bool has_verdicts = attachment.settings().verdicts;
  if (message.fds.size() < 3U + has_verdicts + attachment.welcome.saving)
    return mismatch("it was given too few descriptors");
  auto fd = message.fds.begin();
  attachment.block_memory = REPRISE_TRY(map_as<RankBlock>(*fd++));
  attachment.mailbox = REPRISE_TRY(map_as<mpi::Mailbox>(*fd++));
  attachment.ring_memory = REPRISE_TRY(map_as<SpanRing>(*fd++));
  if (has_verdicts) attachment.verdicts = std::move(*fd++);
  if (attachment.welcome.saving) attachment.board = REPRISE_TRY(SaveBoard::attach(fd->get()));
  return attachment;
}

}  // namespace reprise::interceptor
