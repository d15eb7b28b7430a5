# What an agent holds of its application's MPI at a cut. Communicators are not here: the interceptor
# describes one in every call, and the agent makes the real one when a collective first needs it.
@0xc5a81f6e3b92d470;
$import "/capnp/c++.capnp".namespace("reprise::wire");

struct MpiMessage {
  # Sent before the cut, and not yet received by the application.
  communicator @0 :UInt64;
  sender @1 :Int32;  # In MPI_COMM_WORLD.
  tag @2 :Int32;
  synchronous @3 :Bool;
  packedBytes @4 :UInt64;
  pieces @5 :List(Data);  # To be joined: one Data holds less than 512 MiB.
  request @6 :UInt64;  # The posted receive that it has matched, or 0.
  ticket @7 :Int32;  # Tells the acknowledgements of one sender apart.
}

struct MpiReceive {
  # Posted, and not yet matched.
  request @0 :UInt64;  # 0 if its message is to be dropped.
  communicator @1 :UInt64;
  peer @2 :Int32;
  tag @3 :Int32;
}

struct MpiAcknowledgement {
  # Owed for a synchronous message that has been matched.
  communicator @0 :UInt64;
  sender @1 :Int32;
  ticket @2 :Int32;
}

struct MpiState {
  unfinished @0 :Bool;  # Between MPI_Init and MPI_Finalize.
  messages @1 :List(MpiMessage);  # In the order of their arrival.
  posted @2 :List(MpiReceive);  # In the order of their posting.
  owed @3 :List(MpiAcknowledgement);
}
