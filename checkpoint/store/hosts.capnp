# What one host asks of another's local tier. After the secret, each message is its size in 32 bits
# and then itself, and each request is answered before the next. Paths are below the job's folder
# there: "node-R" and "node-R/NAME".
@0xf1b86d24c93a7e05;
$import "/capnp/c++.capnp".namespace("reprise::wire");

using Image = import "/common/protocol/image.capnp";

struct ListFolder {
  path @0 :Text;  # Empty for the job's folder itself.
}

struct ReadFile {
  path @0 :Text;
  offset @1 :UInt64;
  sizeBytes @2 :UInt32;
}

struct RemoveFile {
  path @0 :Text;
}

struct PackCopy {
  # Makes or replaces a copy, durably, from the nearest whole chunks.
  pack @0 :UInt64;
  folder @1 :Text;  # Empty for the job directory.
  chunks @2 :List(Image.ChunkRef);  # None for all.
}

struct CopyPacks {
  copies @0 :List(PackCopy);
}

struct HostRequest {
  body :union {
    list @0 :ListFolder;
    read @1 :ReadFile;
    remove @2 :RemoveFile;
    copy @3 :CopyPacks;
  }
}

struct HostReply {
  error @0 :Text;
  names @1 :List(Text);
  fileBytes @2 :UInt64;
  data @3 :Data;
}
