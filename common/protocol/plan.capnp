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
}

enum RecipeUse {
  whereCheaper @0;
  always @1;
  never @2;
}

struct Plan {
  ranks @0 :UInt32;
  agents @1 :Job.AgentSettings;
  everyNanoseconds @2 :UInt64;  # 0: by launches if the agents are told so, and else by Young/Daly.
  injections @3 :List(PlannedInjection);  # Those that have not fired.
  startNanoseconds @4 :UInt64;  # When `reprise run` first launched the job, on the monotonic clock.
  limitNanoseconds @5 :UInt64;  # The job counts as completed once it has run so long. 0: no limit.
  recipes @6 :RecipeUse;
  keep @7 :UInt32;  # Checkpoints.
  local @8 :Bool;  # Whether there is a node-local tier.
  tier @9 :Image.Tier;  # Of most checkpoints.
  cutsAnywhere @10 :Bool;  # And not at the cheapest point of a step.
  ranksStoreAll @11 :Bool;  # Even what another rank stores.
}
