# What a checkpoint holds for one rank. These structs are stored in manifests: add fields, and
# never renumber or reuse one.
@0xd3a8f1c27b5e9041;
$import "/capnp/c++.capnp".namespace("reprise::wire");

struct ChunkHash {
  low @0 :UInt64;
  high @1 :UInt64;
}

struct ChunkRef {
  # Where the bytes with this hash are stored.
  hash @0 :ChunkHash;
  pack @1 :UInt64;  # 0 in Saved for one that another rank stores.
  offset @2 :UInt64;  # As first written. The pack's own index comes first.
  sizeBytes @3 :UInt32;
  packedBytes @4 :UInt32;  # As an LZ4 block. 0 if it is not compressed.
  regenerable @5 :Bool;  # It is in no pack: the rank's recipe makes it.
}

enum Tier {
  # How far a checkpoint's packs have been copied.
  job @0;
  partner @1;
  local @2;
}

struct Slab {
  # Device memory that the agent created and the application imports.
  id @0 :UInt64;  # Chosen by the interceptor, and never used twice in one history.
  device @1 :Int32;  # The application's ordinal.
  sizeBytes @2 :UInt64;  # A multiple of the device's granule.
  deviceUuid @3 :Text;  # The agent goes by this, if it is given: a script may renumber devices.
}

struct Allocation {
  # One live cuMemAlloc of the application.
  address @0 :UInt64;  # In the application's address space.
  slab @1 :UInt64;
  offset @2 :UInt64;  # Within the slab.
  sizeBytes @3 :UInt64;
}

struct StoredAllocation {
  allocation @0 :Allocation;
  chunks @1 :List(ChunkRef);  # In order, covering it exactly.
}

struct StoredFile {
  name @0 :Text;  # No directory part.
  chunks @1 :List(ChunkRef);
}

struct LaunchCounts {
  # The application's kernel launches up to some point of its history.
  total @0 :UInt64;
  idempotent @1 :UInt64;
  notIdempotent @2 :UInt64;
  unknown @3 :UInt64;
}

struct OutputSizes {
  # Lengths of a rank's output files.
  stdoutBytes @0 :UInt64;
  stderrBytes @1 :UInt64;
  verdictBytes @2 :UInt64;
}

struct SavedBytes {
  deviceAllocated @0 :UInt64;
  deviceStored @1 :UInt64;
  deviceUnchanged @2 :UInt64;  # Already held, by an earlier checkpoint or earlier in this one.
  hostImage @3 :UInt64;
  hostStored @4 :UInt64;
  deviceShared @5 :UInt64;  # Stored by another rank.
  deviceRegenerable @6 :UInt64;
  packed @7 :UInt64;  # What the stored device and host bytes take on disk.
}

struct CodeFile {
  # A program or library that a process has mapped. The image does not hold its bytes.
  path @0 :Text;
  sizeBytes @1 :UInt64;
  identity @2 :Text;  # XXH3-128 in hex: of all of it, or past 64 MiB of its first and last 32 MiB.
}

struct RankImage {
  slabs @0 :List(Slab);
  allocations @1 :List(StoredAllocation);
  files @2 :List(StoredFile);  # The process image, and the agent's MPI state.
  launches @3 :LaunchCounts;
  calls @4 :UInt64;  # Collectives entered.
  output @5 :OutputSizes;
  saved @6 :SavedBytes;
  attached @7 :Bool;  # Whether an interceptor waits in the image to be resumed.
  recipeOperations @8 :UInt64;  # 0 if there is no recipe. It is in that interceptor's memory.
  devices @9 :List(Text);  # The UUIDs of those that the agent saw, in its order.
  code @10 :List(CodeFile);  # By path. Where it is empty, only CRIU checks them.
}
