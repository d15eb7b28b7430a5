# A job's profile. These structs are stored: add fields, and never renumber or reuse one.
# Times are Unix nanoseconds by the clock of the rank's host.
@0xf6b1d84a39c7e205;
$import "/capnp/c++.capnp".namespace("reprise::wire");

enum SpanKind {
  # On the host
  phase @0;  # A part of a checkpoint or a recovery.
  range @1;  # NVTX.
  launch @2;  # Of a kernel or a graph.
  call @3;  # Any other library call that has no kind below.
  wait @4;  # For the device.
  message @5;  # An MPI call that communicates.
  # On the device
  kernel @6;
  copy @7;  # Or a fill.
  transfer @8;  # NCCL.
}

struct Span {
  begin @0 :Int64;
  end @1 :Int64;
  name @2 :UInt64;  # A Name's id.
  correlation @3 :UInt64;  # The same in a call and in the device's work for it. 0: none.
  number @4 :UInt64;
  # Of a launch, in its rank. Of a collective, the same on all its ranks and not 0.
  bytes @5 :Int64;  # Negative: unknown.
  operations @6 :Float64;  # Floating-point ones of a launch. Negative: unknown.
  shape @7 :UInt32;  # A hash of a launch's grid and block sizes.
  track @8 :UInt16;  # The thread, or the stream. The agent's is 0.
  kind @9 :SpanKind;
  verdict @10 :UInt8;  # Of a launch: 0 idempotent, 1 not, 2 unknown.
  clipped @11 :Bool;  # It began before its window, and `begin` is the window's.
}

struct Name {
  id @0 :UInt64;  # A hash of the text.
  text @1 :Data;
}

struct TraceBlock {
  epoch @0 :UInt64;
  window @1 :Int64;  # When the recording that these spans belong to began, or 0.
  clockOffset @2 :Int64;  # To be added to its times, to get the coordinator's.
  clockError @3 :Int64;
  dropped @4 :UInt64;  # Spans that were lost since the block before.
  cupti @5 :Bool;  # Whether kernels were timed by CUPTI, and not by events.
  names @6 :List(Name);  # All that its spans use.
  spans @7 :List(Span);
  costNanoseconds @8 :UInt64;  # What recording has taken since the block before.
}

enum EffectKind {
  write @0;
  fill @1;  # A write of one value.
  allocate @2;
  free @3;
  call @4;  # A counted call begins. It has no range.
  # What a recipe is made from: an operation, which has no range, and then its accesses.
  operation @5;
  repeatableOperation @6;
  read @7;
  mayWrite @8;
  mustWrite @9;
  unboundedOperation @10;
}

struct MemoryEffect {
  # What an operation does to device memory. It goes from the interceptor to the agent.
  launches @0 :UInt64;  # That the rank had made, with this operation if it is one.
  address @1 :UInt64;
  sizeBytes @2 :UInt64;
  kind @3 :EffectKind;
}

struct StepPosition {
  # A rank just before one launch of its step.
  kernel @0 :UInt64;
  allocatedBytes @1 :UInt64;
  writtenBytes @2 :UInt64;  # In chunks that steps write, less those that now hold a fill.
  # Of the written bytes, what a recipe saves. It is worked out for some positions of a long step.
  regenerableBytes @3 :UInt64;
  recipeOperations @4 :UInt64;
  beforeCall @5 :Bool;  # It saves that much before the counted call that precedes the launch.
}

struct StepShape {
  firstLaunch @0 :UInt64;  # The number of a launch that began a step.
  positions @1 :List(StepPosition);  # None until a step has been found.
  names @2 :List(Name);
  nanoseconds @3 :UInt64;  # Of a step.
}

struct StepShapes {
  ranks @0 :List(StepShape);
}
