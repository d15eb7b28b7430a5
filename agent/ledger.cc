#include "agent/ledger.h"

namespace reprise {

Result<Ledger> Ledger::create() {
  Ledger ledger;
  ledger.fd_ = REPRISE_TRY(make_memory_file("reprise-rank", sizeof(RankBlock)));
  ledger.memory_ = REPRISE_TRY(Mapping::of(ledger.fd_.get()));
  return ledger;
}

msg::Progress Ledger::progress() const {
  const RankBlock& now = block();
  const std::chrono::nanoseconds stalled =
      stalled_ + (stalled_since_ ? Clock::now() - *stalled_since_ : Clock::duration{});
  return {.launches = {.total = now.launches(),
                       .idempotent = now.idempotent.get(),
                       .not_idempotent = now.not_idempotent.get(),
                       .unknown = now.unknown.get()},
          .calls = now.counted_calls.get(),
          .effort = {.copied_aside_bytes = now.copied_aside_bytes.get(),
                     .copy_skipped_bytes = now.copy_skipped_bytes.get(),
                     .replayed_launches = now.replayed_launches.get(),
                     .stall_nanoseconds = stalled.count() + now.save_wait_nanoseconds.get(),
                     .save_wait_nanoseconds = now.save_wait_nanoseconds.get(),
                     .hash_nanoseconds = hash_nanoseconds_,
                     .dump_nanoseconds = dump_nanoseconds_,
                     .replay_nanoseconds = now.replay_nanoseconds.get(),
                     .sampled_launches = now.sampled_launches.get(),
                     .verified_launches = now.verified_launches.get()},
          .region = {now.region_launches.get(), now.region_copied_bytes.get()},
          .steps = now.steps.get()};
}

void Ledger::go_back_to(const msg::RankImage& image) {
  block().idempotent.set(image.launches.idempotent);
  block().not_idempotent.set(image.launches.not_idempotent);
  block().unknown.set(image.launches.unknown);
  block().counted_calls.set(image.calls);
  block().steps.set(0);  // Until the application is back, which knows.
  block().region_launches.set(0);
  block().region_copied_bytes.set(0);
}

void Ledger::stall(bool on) {
  if (on && !stalled_since_) stalled_since_ = Clock::now();
  if (!on && stalled_since_) stalled_ += Clock::now() - *std::exchange(stalled_since_, {});
}

}  // namespace reprise
