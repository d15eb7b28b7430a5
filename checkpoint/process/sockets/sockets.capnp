# A rank's TCP sockets at a cut, and the notes by which agents save and restore them together.
# Endpoints are text, as "ADDRESS:PORT".
@0xc47e19b35a60d8f2;
$import "/capnp/c++.capnp".namespace("reprise::wire");

# ---- Stored in checkpoints: add fields, and never renumber or reuse one.

enum SocketRole {
  # What a socket comes back as.
  idle @0;  # Not connected. Bound, if `local` has a port.
  listening @1;
  inner @2;  # Connected to the socket of the job that has `partnerKey`.
  connecting @3;  # To `peer`, which has not yet accepted it. Nothing has been written.
  ended @4;  # `unread`, and then the end of the stream.
  reset @5;  # `unread`, and then a reset.
  outside @6;  # It led out of the job: a reset, of which the user is told.
}

struct SocketOption {
  level @0 :Int32;
  name @1 :Int32;
  value @2 :Data;
}

struct SavedSocket {
  inode @0 :UInt64;  # As CRIU's image knows it.
  role @1 :SocketRole;
  family @2 :Int32;
  nonBlocking @3 :Bool;
  options @4 :List(SocketOption);
  local @5 :Text;
  peer @6 :Text;
  backlog @7 :UInt32;
  key @8 :Text;
  partnerKey @9 :Text;
  unread @10 :Data;  # All that had been written to it, wherever the kernels held that.
  shutDown @11 :Bool;  # For writing.
}

struct Route {
  from @0 :Text;
  to @1 :Text;
}

struct SocketImage {
  host @0 :Text;  # Equal for the ranks that shared a loopback interface.
  addresses @1 :List(Text);  # Of that host, with port 0.
  sockets @2 :List(SavedSocket);
  routes @3 :List(Route);  # From earlier restores.
  promisedPort @4 :UInt16;  # Other ranks expect this one to listen there, now or later. Or 0.
}

# ---- Between agents

struct Claim {
  # Under a connection's key, at a cut.
  accepted @0 :Bool;  # Otherwise it waits in the queue of a listener.
}

struct StreamNote {
  # Under a connection's key, in each round until both directions have settled. As the sender:
  unacknowledged @0 :UInt64;
  unsent @1 :UInt64;
  canWrite @2 :Bool;
  sendRoom @3 :UInt64;  # What its buffer can be made to hold.
  left @4 :UInt64;  # Of the bytes that it writes again.
  # As the receiver:
  unread @5 :UInt64;
  receiveRoom @6 :UInt64;
  piece @7 :Data;  # Of the bytes that it has taken out.
  isLastPiece @8 :Bool;
}

struct Door {
  # Under a connection's key, at a restore: where its other end connects.
  host @0 :Text;
  address @1 :Text;
  port @2 :UInt16;
  secret @3 :Text;
}

struct ListenerMove {
  oldHost @0 :Text;
  oldNames @1 :List(Text);  # The endpoints by which it could be reached.
  newHost @2 :Text;
  port @3 :UInt16;
  bound @4 :Text;  # Its address now, which may be the wildcard.
  outward @5 :Text;  # That of its host.
}
