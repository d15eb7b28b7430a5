# The protocol between the coordinator and the agents. Messages of one sender arrive in order.
#
# A checkpoint:  Converge/Position ... Park/Parked, Snapshot/Snapshotted, Save/Saved, Resume.
# A rollback:    Fault, Halt/Halted, Start/Started.
# Within Snapshot and Start, agents may trade notes: Post/Delivery.
# A takeover:    Survey/Standing, then Adopt or a rollback.
@0xb94e6a1d08c3f527;
$import "/capnp/c++.capnp".namespace("reprise::wire");

using Image = import "image.capnp";
using Trace = import "trace.capnp";

# ---- What an agent is told when it joins

enum SaveMode {
  agent @0;  # The agent owns device memory and saves it while the job runs.
  driver @1;  # Device memory is left to the driver's checkpoint, and so to CRIU.
}

enum ProfileMode {
  off @0;
  sampled @1;  # All levels, in windows.
  # The whole run, down to that level.
  job @2;
  ranges @3;
  calls @4;
  kernels @5;
}

enum ListingChoice {
  # What kernels are analysed from.
  ptx @0;
  sass @1;
  either @2;  # The cubin that runs, or else the PTX.
}

struct RankSettings {
  # The part of the job's settings that the interceptor needs.
  everyLaunches @0 :UInt64;  # Report Due this many launches after each cut. 0: never.
  save @1 :SaveMode;
  analysis @2 :Bool;
  undoBytes @3 :UInt64;
  verdicts @4 :Bool;
  profile @5 :ProfileMode;
  cupti @6 :Bool;  # Try it for kernel times.
  awaitsAnalysis @7 :Bool;  # A kernel's first launch waits for its summary.
  verifyRate @8 :Float64;  # The share of launches that are run twice.
  everySteps @9 :UInt64;  # Rank 0 reports Due at every so many marked steps. 0: never.
  forwardsPreemption @10 :Bool;  # An injected one is a SIGTERM to the application.
  listing @11 :ListingChoice;
  disassembler @12 :Text;  # Its version. When that changes, kernels are analysed anew.
  auditRate @13 :Float64;  # The share of operations whose footprints are checked.
}

struct AgentSettings {
  directory @0 :Text;  # The job directory, absolute.
  scratch @1 :Text;
  # A private folder in memory, which the supervisor removes. Empty if agents are out of its reach:
  # each then makes its own, and is told when to end.
  command @2 :List(Text);
  workingDirectory @3 :Text;
  environment @4 :List(Text);
  # NAME=value, set for the application over the agent's own: the device's libraries and the
  # interceptor. In them, kRuntimeMark stands for `runtime`.
  criu @5 :Text;  # Empty where the machine denies snapshots: there are then no namespaces.
  rank @6 :RankSettings;
  stagingBytes @7 :UInt64;  # The most host memory that an agent pins for saves. 0: its own choice.
  packSecret @8 :Text;  # For reaching other hosts' local tiers. Empty if there are none.
  runtime @9 :Text;  # The folder of Reprise's own files that the application's processes map.
}

struct Host {
  # Where an agent runs, and serves that host's local tier.
  name @0 :Text;
  address @1 :Text;
  port @2 :UInt16;
}

# ---- Shared parts

enum InjectionKind {
  kernel @0;
  sticky @1;
  kill @2;
  preempt @3;
  diskFull @4;
  hang @5;
  gpuLost @6;
  node @7;
  coordinator @8;
  nccl @9;
  corrupt @10;
}

struct Injection {
  id @0 :UInt32;
  kind @1 :InjectionKind;
  launch @2 :UInt64;  # Fires at the first launch whose number is at least this.
  awaitsCheck @3 :Bool;  # And that is being verified.
}

struct Counter {
  # How many times a rank has entered a call that `members` ranks must all enter: a collective on
  # one communicator, or a NCCL send and its receive. A rank lists only those it has entered.
  key @0 :UInt64;
  count @1 :UInt64;
  members @2 :UInt32;
}

struct MessageCount {
  rank @0 :UInt32;
  count @1 :UInt64;
}

struct Note {
  key @0 :Text;
  data @1 :Data;  # Empty: only asks for the notes under that key.
}

# ---- Coordinator to agent

struct Start {
  # Runs the application, from a checkpoint or from its beginning. The coordinator has put the job's
  # files and this rank's output files back. Answered by Started.
  checkpoint @0 :UInt64;  # 0: from the beginning, and `image` is empty.
  image @1 :Image.RankImage;
  injections @2 :List(Injection);  # This rank's, not yet fired.
  hosts @3 :List(Host);  # Each once, if there is a packSecret.
}

struct Aim {
  # A point of a rank's step: before the launch that follows those of these kernels.
  after @0 :List(UInt64);  # The ids of their names. None if there is no such point.
  beforeCall @1 :Bool;  # And before the first counted call that precedes that launch.
}

struct Converge {
  # Begins a cut, or its next round. A rank enters a counted call only while it is behind a target.
  # Answered by Position, and again whenever that changes.
  cut @0 :UInt64;  # Also the checkpoint's id. Never used twice in a job directory.
  round @1 :UInt32;
  targets @2 :List(Counter);
  release @3 :Bool;  # Lets the calls that wait now go on, in case a rank that is behind needs them.
  aim @4 :Aim;  # With one, the rank waits only there, and runs on freely until then.
}

struct Park {
  # Holds every call and drains the device. Sent when all ranks have answered the current round and,
  # for every key, exactly `members` ranks have the same count. Answered by Parked.
  cut @0 :UInt64;
  stepLaunches @1 :UInt64;  # Of this rank, or 0 if that is not known.
}

struct Abandon {
  # Ends a cut before Snapshot, or declines a Due. The rank runs on. Not answered.
  # During a save, says that the save need not wait for the rank to resume.
}

struct Snapshot {
  # Sent to all ranks or to none. Leaves the application frozen until Resume or Halt, whether or not
  # it succeeds. Answered by Snapshotted.
  cut @0 :UInt64;
  messages @1 :UInt64;  # MPI messages sent to this rank in this epoch, by all ranks' Parked.
}

struct Save {
  # Stores the snapshot in the background. Sent before Resume. Answered by Saved, even if the
  # application dies meanwhile.
  cut @0 :UInt64;
  base @1 :Image.RankImage;  # Of the last committed checkpoint: its chunks are not stored again.
  elsewhere @2 :List(Image.ChunkHash);  # Chunks that another rank stores.
  useRecipe @3 :Bool;
  local @4 :Bool;  # Write to the node's own tier.
  diskFull @5 :Bool;  # An injection.
  resumes @6 :Bool;  # Resume follows at once, so the process image can wait for that.
}

struct Resume {
  # Lets the application go on after Snapshot. Sent to all ranks or to none. Answered by Resumed.
  cut @0 :UInt64;
}

enum Rung {
  reexecute @0;
  handOver @1;  # The failure is the application's own: let it see it.
}

struct Decision {
  # Answers a Fault, unless Halt does.
  rung @0 :Rung;
}

struct Arm {
  # An injection is due. The agent carries out a kill, a lost GPU or a lost node at once. Other
  # faults come at the next launch.
  injection @0 :Injection;
}

struct Shared {
  # Answers Share, to each rank that sent the key, once the value is known.
  key @0 :Text;
  value @1 :Data;
}

struct Delivery {
  # Answers Post, once every rank has posted or has answered the phase: all the notes of this round
  # under the keys that this rank used.
  notes @0 :List(Note);
}

struct Halt {
  # Begins the epoch that it carries: kills the application, cancels any save and resets MPI. Sent
  # to all ranks, and not again before all have answered with Halted.
}

struct Finish {
  # Kills the application if it lives, flushes its output and ends the agent, with status 0.
  # Sent to all ranks.
}

struct Survey {
  # From a coordinator that takes over. Cancels any save, and begins no epoch. Answered by Standing.
}

struct Adopt {
  # Sent to all ranks or to none. Ends any cut, and the rank runs on. It then repeats the reports
  # that a coordinator must not miss. Answered by Resumed.
}

struct Dismiss {
  # The launch is lost: end now, whatever MPI is doing.
}

struct Command {
  epoch @0 :UInt64;
  body :union {
    start @1 :Start;
    converge @2 :Converge;
    park @3 :Park;
    abandon @4 :Abandon;
    snapshot @5 :Snapshot;
    save @6 :Save;
    resume @7 :Resume;
    decision @8 :Decision;
    arm @9 :Arm;
    shared @10 :Shared;
    halt @11 :Halt;
    finish @12 :Finish;
    survey @13 :Survey;
    adopt @14 :Adopt;
    dismiss @15 :Dismiss;
    delivery @16 :Delivery;
  }
}

# ---- Agent to coordinator. In each, an empty `error` means success.

struct Heartbeat {}

struct Started {
  error @0 :Text;
}

struct Due {
  # The rank has made `everyLaunches` launches since the last cut, and holds its next launch until a
  # cut needs it to move, ends, or is declined with Abandon. A cut that has not yet reached Resume
  # serves it.
}

struct Position {
  cut @0 :UInt64;
  round @1 :UInt32;
  counters @2 :List(Counter);
  waiting @3 :Bool;  # A call waits for Converge.release.
}

struct Parked {
  cut @0 :UInt64;
  error @1 :Text;
  counters @2 :List(Counter);  # Checked again: the cut is abandoned unless they agree.
  sent @3 :List(MessageCount);  # MPI messages sent to each rank in this epoch.
  heldOff @4 :Bool;  # The application allows no cut now, and reports Due when it does.
}

struct OfferedChunk {
  hash @0 :Image.ChunkHash;
  sizeBytes @1 :UInt32;
  regenerable @2 :Bool;
}

struct Offer {
  # A rank's device memory at the cut.
  chunks @0 :List(OfferedChunk);
  recipeOperations @1 :UInt64;
}

struct Snapshotted {
  cut @0 :UInt64;
  error @1 :Text;
  offer @2 :Offer;
  mayPass @3 :Bool;  # The error may be gone in a moment.
}

struct Resumed {
  cut @0 :UInt64;
}

struct Saved {
  # Everything that `image` names is on disk and synced.
  cut @0 :UInt64;
  error @1 :Text;
  image @2 :Image.RankImage;
}

enum FaultKind {
  device @0;  # A device error that left the context usable. `code` is the CUresult.
  sticky @1;  # One that did not.
  nccl @2;  # `code` is the ncclResult_t.
  signal @3;  # The application was ended by signal `code`.
  vanished @4;  # The process that used CUDA or MPI died, under a parent that lives on.
  resume @5;  # The application could not be brought back after a snapshot. Never handed over.
  hang @6;  # Only the coordinator finds these.
  corruption @7;  # A launch gave other bytes when it was run again. If `replayable`, it is repaired.
  badResult @8;  # The application says so.
}

struct Fault {
  # The rank waits for Decision or Halt. It may come in any phase, and so may Exited.
  kind @0 :FaultKind;
  code @1 :Int32;
  text @2 :Text;  # For people: "CUDA_ERROR_ILLEGAL_ADDRESS".
  hardware @3 :Bool;  # The error says that the hardware is at fault, so never the application.
  replayable @4 :Bool;  # The open region can be run again. False once that has been tried.
  firstSuspect @5 :UInt64;
  lastSuspect @6 :UInt64;
  # The launch counts between which it happened, both included. Equal for a signal.
  regionLaunches @7 :UInt64;  # How many launches a replay would repeat.
  device @8 :Text;  # The UUID of one that has corrupted a result.
}

struct Exited {
  # The application has ended for good, and all its output is in its files.
  status @0 :Int32;  # 128 + the signal, if one ended it and was handed over.
}

struct Refused {
  # The job cannot go on under Reprise: it ends with status 125.
  text @0 :Text;  # Cause and remedy.
}

struct Fired {
  # Counts whatever its epoch. After a preempt injection the rank holds its launch, as after Due.
  injection @0 :UInt32;
}

struct Share {
  # Rendezvous between ranks, forgotten at the end of the epoch.
  key @0 :Text;
  value @1 :Data;  # Empty: only asks.
}

struct Post {
  # The agent waits for Delivery, Halt, Finish, Survey or Adopt.
  notes @0 :List(Note);
}

struct Halted {
  # Its Progress has where the application had got to. All its output is in its files.
}

struct Standing {
  # Counts whatever its epoch, as do the next two.
  runs @0 :Bool;  # Its application has been started or restored.
  generation @1 :UInt64;  # The last cut of this start that reached Snapshot.
  cut @2 :UInt64;  # The last that it has heard of.
}

struct DeviceLost {
  text @0 :Text;
}

struct Signalled {
  # The agent has had a SIGTERM.
}

enum Activity {
  # What a rank has done lately. The later, the likelier that a hang is its fault.
  working @0;  # On the device, on the host or with storage.
  waiting @1;  # For other ranks, or for a cut.
  gone @2;
  sleeping @3;  # On a timer, or for input.
  blocked @4;  # With no end in sight.
  stopped @5;
}

struct Effort {
  # Totals since this agent began. They do not roll back.
  copiedAsideBytes @0 :UInt64;
  copySkippedBytes @1 :UInt64;
  replayedLaunches @2 :UInt64;
  stallNanoseconds @3 :UInt64;  # Held for cuts, and waiting for unsaved chunks.
  saveWaitNanoseconds @4 :UInt64;  # The second of those.
  hashNanoseconds @5 :UInt64;
  dumpNanoseconds @6 :UInt64;
  replayNanoseconds @7 :UInt64;
  sampledLaunches @8 :UInt64;  # For verifying.
  verifiedLaunches @9 :UInt64;  # Those of them that could be.
}

struct OpenRegion {
  launches @0 :UInt64;
  copiedAsideBytes @1 :UInt64;
}

struct Transfer {
  # Of the save or the restore that is under way.
  doneBytes @0 :UInt64;
  totalBytes @1 :UInt64;
}

struct Progress {
  launches @0 :Image.LaunchCounts;  # Rolls back with the application.
  calls @1 :UInt64;  # Counted calls entered. Likewise.
  effort @2 :Effort;
  region @3 :OpenRegion;
  transfer @4 :Transfer;
  activity @5 :Activity;
  steps @6 :UInt64;  # That the application has marked.
}

struct Report {
  epoch @0 :UInt64;  # Of the last Start or Halt.
  progress @1 :Progress;
  body :union {
    heartbeat @2 :Heartbeat;
    started @3 :Started;
    due @4 :Due;
    position @5 :Position;
    parked @6 :Parked;
    snapshotted @7 :Snapshotted;
    resumed @8 :Resumed;
    saved @9 :Saved;
    fault @10 :Fault;
    exited @11 :Exited;
    refused @12 :Refused;
    fired @13 :Fired;
    share @14 :Share;
    halted @15 :Halted;
    stepShape @16 :Trace.StepShape;  # Whenever a window of the profile has shown one.
    standing @17 :Standing;
    deviceLost @18 :DeviceLost;
    signalled @19 :Signalled;
    post @20 :Post;
  }
}
