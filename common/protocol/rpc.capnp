# How agents and verbs reach a job's coordinator. Calls on one capability arrive in order.
@0xc58d27e4a1b0f963;
$import "/capnp/c++.capnp".namespace("reprise::wire");

using Job = import "job.capnp";

interface RankLine {
  # One rank's. The coordinator takes its release, or a lost connection, for the agent's end.

  exchange @0 (reports :List(Job.Report)) -> (commands :List(Job.Command), earlier :UInt64);
  # Commands ride on the answers, which takes a third of the writes that calls of their own would.
  # So the coordinator holds the last few calls until it has some, and an agent always leaves one
  # open. `earlier` counts the commands before these.

  clock @1 () -> (unixNanoseconds :Int64);
  # Also the sign of life of both sides.
}

interface Coordinator {
  # A connection begins with the secret in the address file, which only the job's owner can read.

  join @0 (rank :UInt32, ranks :UInt32, epoch :UInt64, host :Job.Host)
      -> (settings :Job.AgentSettings, line :RankLine, silenceNanoseconds :UInt64);
  # `epoch` is the latest that an earlier coordinator of this launch has begun with the agent. One
  # that makes no call for `silenceNanoseconds`, if that is not 0, is taken for lost.

  describe @1 () -> (json :Text);
  # The job's state and its checkpoints, for `status` and `ls`.

  checkpoint @2 (stop :Bool) -> (checkpoint :UInt64, error :Text);
  # Returns when a cut that began no earlier than the call has been committed, or has failed.

  collect @3 (keep :UInt64)
      -> (checkpoints :List(UInt64), freedBytes :UInt64, error :Text);
  # Returns once no save is in flight, and the store has been collected.
}
