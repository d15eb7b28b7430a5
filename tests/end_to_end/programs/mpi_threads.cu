// mpi_threads STEPS: ranks on a ring, with many threads in MPI at every launch. Three make
// collectives without pause, each on its own communicator, and five wait for messages. Each checks
// what it gets. One launch a step.
#include <mpi.h>

#include <atomic>
#include <thread>

#include "tests/end_to_end/programs/ranks.h"

enum Tag { kReceived, kAwaited, kProbed, kShared, kAnswer };

int rank = 0;
int ranks = 0;
std::atomic<bool> stepping = true;

__global__ void advance(uint32_t* state) { ++state[threadIdx.x]; }

void add(void* in, void* in_out, int* count, MPI_Datatype*) {
  for (int i = 0; i < *count; ++i) static_cast<int*>(in_out)[i] += static_cast<int*>(in)[i];
}

void reduce_until_all_have_stepped(MPI_Comm comm, MPI_Op op, int salt) {
  for (int round = 0, busy = 1; busy != 0; ++round) {
    int values[2] = {stepping, salt * rank + round};
    MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_INT, op, comm);
    CHECK(values[1] != salt * ranks * (ranks - 1) / 2 + round * ranks);
    busy = values[0];
    int word = rank + round;
    MPI_Bcast(&word, 1, MPI_INT, round % ranks, comm);
    CHECK(word != round % ranks + round);
  }
}

// Messages that threads share differ in length, so one that went to the wrong thread would show.
int fetch(int tag) {
  std::vector<int> words(1);
  MPI_Status status;
  if (tag == kAwaited) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(words.data(), 1, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, &status);
  } else if (tag == kShared) {
    MPI_Message message = MPI_MESSAGE_NULL;
    int count = 0;
    MPI_Mprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &message, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    words.resize(count);
    MPI_Mrecv(words.data(), count, MPI_INT, &message, &status);
    CHECK(words.back() != 0 && words.back() != count);
  } else {
    if (tag == kProbed) MPI_Probe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &status);
    MPI_Recv(words.data(), 1, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &status);
  }
  return words.back();
}

void answer_until_zero(int tag) {
  while (const int word = fetch(tag)) {
    MPI_Ssend(&word, 1, MPI_INT, (rank + ranks - 1) % ranks, kAnswer, MPI_COMM_WORLD);
  }
}

int main(int argc, char** argv) {
  CHECK(argc < 2);
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  CHECK(level != MPI_THREAD_MULTIPLE);
  rank = choose_device();
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int next = (rank + 1) % ranks;
  uint32_t* state = device_words(32, rank);

  MPI_Op own = MPI_OP_NULL;
  MPI_Op_create(add, 1, &own);
  std::vector<std::thread> threads;
  for (const int salt : {1, 2, 3}) {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    threads.emplace_back(reduce_until_all_have_stepped, comm, salt == 3 ? own : MPI_SUM, salt);
  }
  const std::vector tags{kReceived, kAwaited, kProbed, kShared, kShared};
  for (const Tag tag : tags) threads.emplace_back(answer_until_zero, tag);

  for (int step = 0; step < std::atoi(argv[1]); ++step) {
    int word = step;
    for (const Tag tag : tags) {
      ++word;
      const std::vector words(tag == kShared ? word : 1, word);
      MPI_Send(words.data(), words.size(), MPI_INT, next, tag, MPI_COMM_WORLD);
    }
    advance<<<1, 32>>>(state);
    int sum = 0;
    for (size_t i = 0; i < tags.size(); ++i) sum += fetch(kAnswer);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) std::printf("step %d sum %d\n", step, sum);
  }
  stepping = false;
  const int zero = 0;
  for (const Tag tag : tags) MPI_Send(&zero, 1, MPI_INT, next, tag, MPI_COMM_WORLD);
  for (std::thread& thread : threads) thread.join();
  MPI_Finalize();
}
