# The protocol between an agent and its application's interceptor, over a Channel. The messages of
# job.capnp mean the same here: the agent passes them on. Nothing is sent per launch.
@0xe17c40b6a92d83f5;
$import "/capnp/c++.capnp".namespace("reprise::wire");

using Image = import "image.capnp";
using Job = import "job.capnp";

const protocolVersion :UInt32 = 2;

# ---- Agent to interceptor

struct DeviceMove {
  # By UUID.
  from @0 :Text;
  to @1 :Text;
}

struct Welcome {
  # The first message of each connection: when a process first calls us, and after each snapshot.
  # Its descriptors: the rank block, the MPI mailbox, the span ring, the verdict file if
  # settings.verdicts, and the save board if `saving`. Answered by Ready.
  version @0 :UInt32;
  rank @1 :UInt32;
  ranks @2 :UInt32;
  settings @3 :Job.RankSettings;
  injections @4 :List(Job.Injection);
  generation @5 :UInt64;  # The same on all ranks, and new at each cut of an epoch.
  saving @6 :Bool;
  converge @7 :Job.Converge;  # A cut that is already under way, unless its `cut` is 0.
  regenerate @8 :Bool;  # Run the recipe, and send Regenerated before Ready.
  moves @9 :List(DeviceMove);  # Of every device, if the process has come back on other ones.
}

struct Probe {
  # Sent while the rank seems to do nothing. Answered by Pulse.
}

struct Release {
  # After Quiet: let go of all that cannot be snapshotted. Answered by Released.
}

struct Reply {
  request @0 :UInt64;
  status @1 :Int32;  # A CUresult.
  data @2 :Data;
}

struct ToInterceptor {
  body :union {
    welcome @0 :Welcome;
    reply @1 :Reply;
    converge @2 :Job.Converge;
    park @3 :Job.Park;
    abandon @4 :Job.Abandon;
    release @5 :Release;
    decision @6 :Job.Decision;
    arm @7 :Job.Arm;
    shared @8 :Job.Shared;
    probe @9 :Probe;
  }
}

# ---- Interceptor to agent

struct Ready {
  returning @0 :Bool;  # From a snapshot. Otherwise this is a new process.
}

struct OpenSlab {
  # The Reply carries a descriptor to import.
  request @0 :UInt64;
  slab @1 :Image.Slab;
  create @2 :Bool;
}

struct FreeSlab {
  id @0 :UInt64;
}

struct KernelParameter {
  offset @0 :UInt32;
  sizeBytes @1 :UInt32;
}

struct Summarize {
  # Carries as a descriptor what matters of the module's image, unless `image` already stands for
  # that on this connection. The Reply comes when the analysis is done, and never on a later
  # connection. Its data, or else the file that it carries, is a KernelSummary.
  request @0 :UInt64;
  image @1 :UInt64;
  kernel @2 :Text;
  ptxTarget @3 :Int32;
  binaryTarget @4 :Int32;
  prefersPtx @5 :Bool;  # The driver was told to compile PTX even where it has a cubin.
  parameters @6 :List(KernelParameter);
  listing @7 :Job.ListingChoice;
}

struct Regenerated {
  # The Reply comes once all device memory is as it was at the cut, and otherwise never.
  request @0 :UInt64;
}

struct Extent {
  address @0 :UInt64;
  sizeBytes @1 :UInt64;
}

struct Outlook {
  # What the rank's latest operations say of its device memory.
  regenerable @0 :List(Extent);  # By address.
  recipeOperations @1 :UInt64;
  nextWritten @2 :List(Extent);  # In the order in which they probably will be.
}

struct Quiet {
  # Answers Park: no call is in progress and the device is idle.
  cut @0 :UInt64;
  error @1 :Text;
  counters @2 :List(Job.Counter);
  allocations @3 :List(Image.Allocation);  # Those in slabs, by address.
  outlook @4 :Outlook;
  heldOff @5 :Bool;  # Then none of that holds.
}

struct Released {
  # The interceptor closes the channel next, and connects again when the agent listens.
  error @0 :Text;
}

struct Goodbye {
  # The process is exiting of its own accord. Without this, a closed channel is a crash.
}

struct Pulse {
  inCall @0 :Bool;  # A thread is in an intercepted call, or a cut waits for the device.
  exchanging @1 :Bool;  # NCCL has been given something that is not done.
}

struct ToAgent {
  body :union {
    ready @0 :Ready;
    openSlab @1 :OpenSlab;
    freeSlab @2 :FreeSlab;
    summarize @3 :Summarize;
    quiet @4 :Quiet;
    released @5 :Released;
    goodbye @6 :Goodbye;
    due @7 :Job.Due;
    position @8 :Job.Position;
    fault @9 :Job.Fault;
    exited @10 :Job.Exited;  # MPI_Abort.
    refused @11 :Job.Refused;
    fired @12 :Job.Fired;
    share @13 :Job.Share;
    regenerated @14 :Regenerated;
    pulse @15 :Pulse;
  }
}
