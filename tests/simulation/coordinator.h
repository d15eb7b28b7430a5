// The real coordinator::Machine, driven as by coordinator/service/job_driver.cc.
#pragma once

#include "common/protocol/machines/coordinator_machine.h"
#include "tests/simulation/scheduler.h"

namespace reprise::simulation {

class World;

class Coordinator {
 public:
  explicit Coordinator(World& world);

  void feed(coordinator::Input input);
  [[nodiscard]] coordinator::Phase phase() const { return machine_.phase(); }
  void stall_disk(Duration time) { worker_.stall(time); }

 private:
  coordinator::CutAdvice advise(const coordinator::CutRequest& request);
  void schedule();
  void reply(coordinator::Input input);

  void apply(coordinator::effect::Send& send);
  void apply(const coordinator::effect::Record& record);
  void apply(const coordinator::effect::Prepare& prepare);
  void apply(const coordinator::effect::ReserveCut& reserve);
  void apply(const coordinator::effect::BeginJournal& begin);
  void apply(const coordinator::effect::Commit& commit);
  void apply(const coordinator::effect::End& end);
  void apply(const auto& /*for people*/) {}

  World& world_;
  coordinator::Machine machine_;
  Lane worker_;
  Lane replies_;
  Timer tick_;
  Timer checkpoint_due_;
  Timer exit_;
  bool was_declined_ = false;
};

}  // namespace reprise::simulation
