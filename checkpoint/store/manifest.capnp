# What the store writes besides chunks. Add fields, and never renumber or reuse one. A change that an
# older reader must not ignore also raises kStoreFormat, which envelope.h puts before each message.
@0xe6c15b7a94d2308f;
$import "/capnp/c++.capnp".namespace("reprise::wire");

using Image = import "/common/protocol/image.capnp";

struct Manifest {
  # One committed checkpoint.
  checkpoint @0 :UInt64;  # The id of its cut, from 1.
  epoch @1 :UInt64;
  createdUnixNanoseconds @2 :UInt64;
  stallNanoseconds @3 :UInt64;  # How long the job stood still for it.
  ranks @4 :List(Image.RankImage);
  tier @5 :Image.Tier;
  spansHosts @6 :Bool;  # Its local tier does.
}

struct PackIndex {
  # Ends a pack, so that all of it can be checked, whichever manifests remain.
  chunks @0 :List(Image.ChunkRef);
}
