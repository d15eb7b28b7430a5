# What the supervisor tells the coordinator that it starts.
@0xa7f2c94b61e8d035;
$import "/capnp/c++.capnp".namespace("reprise::wire");

using Image = import "image.capnp";
using Job = import "job.capnp";

struct PlannedInjection {
  name @0 :Text;  # Its text and occurrence, by which the event log remembers it.
  kind @1 :Job.InjectionKind;
  rank @2 :UInt32;
  timed @3 :Bool;
  launch @4 :UInt64;
  afterNanoseconds @5 :UInt64;
  awaitsCheck @6 :Bool;
  phase @7 :Text;  # If it is given, it fires as a coordinator enters that for the `count`th time.
  count @8 :UInt64;
}

enum RecipeUse {
  whereCheaper @0;
  always @1;
  never @2;
}

enum PolicyRule {
  learned @0;
  analytic @1;
  youngDaly @2;
}

struct Placement {
  rule @0 :PolicyRule;  # It is asked unless the user has given a period.
  network @1 :Text;  # A policy file's contents. Empty: the one that is built in.
  priorNanoseconds @2 :UInt64;  # Between failures. 0: the usual.
  maxLossNanoseconds @3 :UInt64;  # 0: no bound.
  deadlineNanoseconds @4 :UInt64;  # On the monotonic clock. 0: none.
  graceNanoseconds @5 :UInt64;  # From a preemption's SIGTERM to its SIGKILL. 0: enough.
}

struct Plan {
  ranks @0 :UInt32;
  agents @1 :Job.AgentSettings;
  everyNanoseconds @2 :UInt64;  # 0: by launches if the agents are told so, and else by the policy.
  injections @3 :List(PlannedInjection);  # The event log says which have fired.
  startNanoseconds @4 :UInt64;  # When `reprise run` first launched the job, on the monotonic clock.
  limitNanoseconds @5 :UInt64;  # The job counts as completed once it has run so long. 0: no limit.
  recipes @6 :RecipeUse;
  keep @7 :UInt32;  # Checkpoints.
  anyTier @8 :Bool;  # A policy may also choose those that are nearer than `tier`.
  tier @9 :Image.Tier;  # Of most checkpoints under a period. A policy chooses it or the job's.
  cutsAnywhere @10 :Bool;  # And not at the cheapest point of a step.
  ranksStoreAll @11 :Bool;  # Even what another rank stores.
  placement @12 :Placement;
  metricsFile @13 :Text;
  hookCommand @14 :Text;
  limitsRestarts @15 :Bool;
  restartsLeft @16 :UInt32;  # Rollbacks, and relaunches after a loss.
  claim @17 :UInt64;
  launch @18 :UInt64;
  spansHosts @19 :Bool;
  address @20 :Text;  # By which other hosts reach the coordinator.
  nodeTimeoutNanoseconds @21 :UInt64;  # 0: no agent is lost by being silent.
  watchesHangs @22 :Bool;
  hangTimeoutNanoseconds @23 :UInt64;  # 0: it follows the job's steps.
  heedsAgentsSignals @24 :Bool;  # They are a scheduler's, and not the launcher giving up.
  noRecovery @25 :Bool;  # Every fault is handed over.
}
