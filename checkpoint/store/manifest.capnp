# One committed checkpoint. Add fields, and never renumber or reuse one. A change that an older
# reader must not ignore also raises kManifestFormat, which manifest_file.h puts before the message.
@0xe6c15b7a94d2308f;
$import "/capnp/c++.capnp".namespace("reprise::wire");

using Image = import "/common/protocol/image.capnp";

struct Manifest {
  checkpoint @0 :UInt64;  # The id of its cut, from 1.
  epoch @1 :UInt64;
  createdUnixNanoseconds @2 :UInt64;
  stallNanoseconds @3 :UInt64;  # How long the job stood still for it.
  ranks @4 :List(Image.RankImage);
}
