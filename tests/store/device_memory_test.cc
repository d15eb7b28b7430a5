// The agent's device memory, as the interceptor meets it: slabs are imported and written through a
// mapping of the test's own.

#include "agent/memory/device_memory.h"

#include <unistd.h>

#include <future>

#include "agent/memory/restore.h"
#include "agent/memory/saver.h"
#include "checkpoint/store/pack.h"
#include "common/device/driver.h"
#include "common/protocol/save_board.h"
#include "tests/store/memory_file_system.h"
#include "tests/store/support.h"

namespace reprise {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kSlabBytes = 12 * kMiB;
constexpr uint64_t kArenaBytes = 8 * kMiB;
const msg::Slab kSlab{.id = 5, .device = 0, .size_bytes = kSlabBytes};
constexpr uint64_t kAddress = 0x7000'0000;  // Of the slab, as the board and the images know it.

msg::Allocation allocation(uint64_t offset, uint64_t size_bytes) {
  return {kAddress + offset, kSlab.id, offset, size_bytes};
}

DeviceRange range(uint64_t offset, uint64_t size_bytes) {
  return {DeviceAddress{kAddress + offset}, DeviceAddress{kAddress + offset + size_bytes}};
}

// The application's view of a slab.
class Imported {
 public:
  explicit Imported(const Fd& fd) {
    void* shareable = reinterpret_cast<void*>(static_cast<intptr_t>(fd.get()));
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                 CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    check(driver_.cuMemImportFromShareableHandle(&handle_, shareable,
                                                 CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    check(driver_.cuMemAddressReserve(&address_, kSlabBytes, 0, 0, 0));
    check(driver_.cuMemMap(address_, kSlabBytes, 0, handle_, 0));
    check(driver_.cuMemSetAccess(address_, kSlabBytes, &access, 1));
  }
  Imported(const Imported&) = delete;
  ~Imported() {
    driver_.cuMemUnmap(address_, kSlabBytes);
    driver_.cuMemAddressFree(address_, kSlabBytes);
    driver_.cuMemRelease(handle_);
  }

  void write(uint64_t offset, const Bytes& bytes) const {
    check(driver_.cuMemcpyHtoD(address_ + offset, bytes.data(), bytes.size()));
    check(driver_.cuCtxSynchronize());
  }
  [[nodiscard]] Bytes read() const {
    Bytes bytes(kSlabBytes);
    check(driver_.cuMemcpyDtoH(bytes.data(), address_, kSlabBytes));
    return bytes;
  }

 private:
  void check(CUresult result) const { must(driver_.check(result, "the application's call")); }

  Driver driver_ = must(Driver::load());
  CUmemGenericAllocationHandle handle_ = 0;
  CUdeviceptr address_ = 0;
};

// Holds every call of one kind to the file system until it is opened.
class Gate {
 public:
  Gate(MemoryFileSystem& files, std::string_view held) {
    files.before = [held, opened = opened_.get_future().share()](std::string_view call) -> Status {
      if (call == held && opened.wait_for(60s) == std::future_status::timeout) return Error{"shut"};
      return {};
    };
  }
  void open() { opened_.set_value(); }

 private:
  std::promise<void> opened_;
};

class DeviceMemoryTest : public testing::Test {
 protected:
  DeviceMemoryTest() {
    must(make_directories(folder / "image"));
    application.write(0, at_cut);
  }

  std::unique_ptr<Saver> start(const msg::RankImage& base = {}) {
    return must(Saver::start(
        memory, {"/store", ++cut, 0, must(memory.hash(allocations)), folder / "image", base},
        files));
  }
  static Result<msg::RankImage> finish(Saver& saver) {
    if (!wait_readable(saver.done_fd(), Clock::now() + 60s)) throw std::runtime_error("no end");
    return saver.result();
  }
  msg::RankImage save(const msg::RankImage& base = {}) { return must(finish(*start(base))); }
  Status load(const msg::RankImage& image) {
    return restore("/store", image, memory, folder / "restored", [](msg::Transfer) {}, files);
  }
  // Restores into new slabs, as after a relaunch and a power loss.
  Bytes load_afresh(const msg::RankImage& image) {
    memory.clear();
    files.lose_power(MemoryFileSystem::Names::kLost);
    must(load(image));
    return Imported(must(memory.open(kSlab, false))).read();
  }

  const TemporaryFolder folder;
  MemoryFileSystem files;
  DeviceMemory memory{kArenaBytes};
  const Imported application{must(memory.open(kSlab, true))};
  const Bytes at_cut = random_bytes(1, kSlabBytes);
  std::vector<msg::Allocation> allocations = {allocation(0, kSlabBytes)};
  uint64_t cut = 0;
};

TEST_F(DeviceMemoryTest, TheKernelAndTheHostGiveTheSameHashes) {
  allocations.clear();
  uint64_t offset = 0;
  for (const uint64_t size :
       std::initializer_list<uint64_t>{1, 15, 1024, kLeafBytes - 1, kLeafBytes, kLeafBytes + 1,
                                       9 * kLeafBytes + 77, kMiB + 8}) {
    allocations.push_back(allocation(offset, size));
    offset = round_up(offset + size, 256);
  }
  allocations.push_back(allocation(offset + 3, 2 * kLeafBytes));
  allocations.push_back(allocation(kSlabBytes - 100, 100));
  for (const HashMethod method : {HashMethod::kHost, HashMethod::kKernel}) {
    const ChunkTable table = must(memory.hash(allocations, method));
    ASSERT_EQ(table.chunks.size(), allocations.size() + 1);
    for (const DeviceChunk& chunk : table.chunks) {
      EXPECT_TRUE(chunk.hash ==
                  hash_chunk(ByteView(at_cut).subspan(chunk.offset, chunk.size_bytes)))
          << chunk.size_bytes << " bytes by method " << static_cast<int>(method);
    }
  }
}

TEST_F(DeviceMemoryTest, LargeMemoryIsHashedAndSavedInSeveralPacks) {
  const msg::Slab large{.id = 6, .device = 0, .size_bytes = 40 * kMiB};
  must(memory.open(large, true));
  allocations = {{kAddress, large.id, 0, large.size_bytes}};
  ChunkTable expected = must(memory.cut_into_chunks(allocations));
  for (DeviceChunk& chunk : expected.chunks) {
    const ByteView bytes = ByteView(at_cut).subspan(chunk.offset / kMiB, kMiB);
    must(memory.copy_in(chunk, bytes.data()));
    chunk.hash = hash_chunk(bytes);
  }
  const msg::RankImage image = save();
  const std::vector<msg::ChunkRef> chunks = chunks_of(image);
  ASSERT_EQ(chunks.size(), 40);
  for (size_t i = 0; i < chunks.size(); ++i) EXPECT_TRUE(chunks[i].hash == expected.chunks[i].hash);
  EXPECT_NE(chunks.front().pack, chunks.back().pack);
  memory.clear();
  must(load(image));
}

TEST_F(DeviceMemoryTest, BadRequestsAreRefused) {
  const Result<Fd> huge = memory.open({.id = 9, .size_bytes = uint64_t{1} << 46}, true);
  ASSERT_FALSE(huge);
  EXPECT_EQ(huge.error().next, Error::Next::kFreeDeviceMemory) << huge.error().text();
  const Result<Fd> nowhere = memory.open({.id = 9, .device = 9999, .size_bytes = 2 * kMiB}, true);
  ASSERT_TRUE(fails_with(nowhere, "device 9999"));
  EXPECT_NE(nowhere.error().next, Error::Next::kFreeDeviceMemory);
  EXPECT_TRUE(fails_with(memory.open({.id = 9}, false), "no slab 9"));
  EXPECT_TRUE(
      fails_with(memory.open({.id = kSlab.id, .size_bytes = 2 * kMiB}, false), "does not have"));
  EXPECT_TRUE(fails_with(memory.hash(std::vector{allocation(1, kSlabBytes)}), "has no"));
  EXPECT_TRUE(fails_with(memory.hash(std::vector{allocation(0, 9), allocation(8, 9)}), "overlaps"));
  EXPECT_TRUE(memory.slabs() == std::vector{kSlab});
}

TEST_F(DeviceMemoryTest, AWriterBehindTheBoardDoesNotChangeWhatIsSaved) {
  const std::unique_ptr<Saver> saver = start();
  const SaveBoard board = must(SaveBoard::attach(saver->board_fd()));
  for (uint64_t offset = kSlabBytes; offset > 0;) {
    offset -= 3 * kMiB / 4;
    must(board.wait_for(range(offset, 3 * kMiB / 4)));
    application.write(offset, Bytes(3 * kMiB / 4));
  }
  EXPECT_TRUE(load_afresh(must(finish(*saver))) == at_cut);
}

TEST_F(DeviceMemoryTest, AWaiterIsServedFromTheArenaWhileTheDiskStandsStill) {
  Gate disk(files, "append");
  const std::unique_ptr<Saver> saver = start();
  const SaveBoard board = must(SaveBoard::attach(saver->board_fd()));
  must(board.wait_for(range(9 * kMiB, 3 * kMiB)));
  application.write(9 * kMiB, Bytes(3 * kMiB));
  EXPECT_FALSE(board.is_safe(range(8 * kMiB, 1)));
  disk.open();
  EXPECT_TRUE(load_afresh(must(finish(*saver))) == at_cut);
}

TEST_F(DeviceMemoryTest, TheArenaIsBounded) {
  Gate disk(files, "append");
  const std::unique_ptr<Saver> saver = start();
  const SaveBoard board = must(SaveBoard::attach(saver->board_fd()));
  EXPECT_TRUE(fails_with(board.wait_for_all(200ms), "no progress"));
  disk.open();
  EXPECT_TRUE(fails_with(finish(*saver), "gave up"));
}

TEST_F(DeviceMemoryTest, ASyncHoldsNoWaiter) {
  Gate disk(files, "sync");
  const std::unique_ptr<Saver> saver = start();
  must(must(SaveBoard::attach(saver->board_fd())).wait_for_all());
  memory.free(kSlab.id);
  EXPECT_FALSE(wait_readable(saver->done_fd(), Clock::now()));
  disk.open();
  EXPECT_TRUE(load_afresh(must(finish(*saver))) == at_cut);
}

TEST_F(DeviceMemoryTest, AWriterThatDoesNotWaitFailsTheSave) {
  Gate disk(files, "append");
  const std::unique_ptr<Saver> saver = start();
  application.write(kSlabBytes - 1, {~at_cut.back()});
  disk.open();
  EXPECT_TRUE(fails_with(finish(*saver), "changed between the cut and its save"));
}

TEST_F(DeviceMemoryTest, AFailedOrCancelledSaveReleasesWaitersAndTheArena) {
  files.before = [](std::string_view call) -> Status {
    return call == "append" ? Error{"the disk is full"} : Status();
  };
  std::unique_ptr<Saver> saver = start();
  must(must(SaveBoard::attach(saver->board_fd())).wait_for_all());
  EXPECT_TRUE(fails_with(finish(*saver), "the disk is full"));

  files.before = nullptr;
  saver = start();
  const SaveBoard board = must(SaveBoard::attach(saver->board_fd()));
  saver.reset();
  EXPECT_TRUE(board.finished());
  EXPECT_TRUE(load_afresh(save()) == at_cut);
}

TEST_F(DeviceMemoryTest, OnlyNewContentsAreStored) {
  const msg::RankImage first = save();
  EXPECT_EQ(first.saved.device_stored, kSlabBytes);
  EXPECT_EQ(save(first).saved.device_stored, 0);
  application.write(2 * kMiB, Bytes(3 * kMiB));
  const Bytes changed = application.read();
  const msg::RankImage second = save(first);
  EXPECT_TRUE(second.saved.device_stored == kMiB &&
              second.saved.device_unchanged == kSlabBytes - kMiB);
  EXPECT_LT(second.saved.packed, kMiB / 100);
  EXPECT_TRUE(load_afresh(second) == changed);
}

TEST_F(DeviceMemoryTest, ARollbackKeepsSlabsAndReadsOnlyWhatChanged) {
  const msg::RankImage image = save();
  application.write(5 * kMiB - 1, {~at_cut[5 * kMiB - 1], ~at_cut[5 * kMiB]});
  must(memory.open({.id = 6, .size_bytes = 2 * kMiB}, true));
  int reads = 0;
  files.before = [&](std::string_view call) {
    reads += call == "read_at" ? 1 : 0;
    return Status();
  };
  must(load(image));
  EXPECT_EQ(reads, 2 + 2);  // And two for the pack's index.
  EXPECT_TRUE(application.read() == at_cut);
  EXPECT_TRUE(memory.slabs() == std::vector{kSlab});
}

TEST_F(DeviceMemoryTest, ARollbackLeavesNoLaterDataBetweenAllocations) {
  allocations = {allocation(512, 100), allocation(kMiB, 512)};
  must(load(save()));
  Bytes expected(kSlabBytes);
  for (const msg::Allocation& kept : allocations) {
    std::memcpy(&expected[kept.offset], &at_cut[kept.offset], kept.size_bytes);
  }
  EXPECT_TRUE(application.read() == expected);
}

TEST_F(DeviceMemoryTest, DamageIsNamedAndAnOlderImageStillRestores) {
  const msg::RankImage older = save();
  application.write(0, Bytes(64));
  msg::RankImage newer = save(older);
  const std::string pack = StoreLayout(files, "/store").pack_path(chunks_of(newer)[0].pack);
  files.contents(pack)[999] ^= std::byte{4};
  memory.clear();
  EXPECT_TRUE(fails_with(load(newer), pack));
  newer.allocations[0].chunks.pop_back();
  EXPECT_TRUE(fails_with(load(newer), "do not cover"));
  must(load(older));
  EXPECT_TRUE(Imported(must(memory.open(kSlab, false))).read() == at_cut);
}

TEST_F(DeviceMemoryTest, ChunksAreCopiedInTheOrderOfTheNextWrites) {
  Gate disk(files, "append");
  SaveRequest request{"/store", 1, 0, must(memory.hash(allocations)), folder / "image"};
  request.next_written = {range(10 * kMiB, 2 * kMiB), range(3 * kMiB, 7 * kMiB)};
  const std::unique_ptr<Saver> saver = must(Saver::start(memory, std::move(request), files));
  const SaveBoard board = must(SaveBoard::attach(saver->board_fd()));
  for (const Deadline limit = Clock::now() + 60s; !board.is_safe(range(3 * kMiB, 6 * kMiB));)
    ASSERT_LT(Clock::now(), limit);
  EXPECT_TRUE(board.is_safe(range(10 * kMiB, 2 * kMiB)));
  EXPECT_FALSE(board.is_safe(range(0, 1)));
  disk.open();
  EXPECT_TRUE(load_afresh(must(finish(*saver))) == at_cut);
}

TEST_F(DeviceMemoryTest, WhatARecipeSpoilsIsLoadedAgainAndWhatItMakesIsChecked) {
  SaveRequest request{"/store", 1, 0, must(memory.hash(allocations)), folder / "image"};
  request.table.chunks[0].regenerable = true;
  msg::RankImage image = must(finish(*must(Saver::start(memory, std::move(request), files))));
  image.recipe_operations = 1;
  EXPECT_EQ(image.saved.device_regenerable, kMiB);
  application.write(0, Bytes(kSlabBytes));
  must(load(image));
  EXPECT_TRUE(fails_with(restore_after_recipe("/store", image, memory, files), "gave other bytes"));
  application.write(0, Bytes(3 * kMiB));
  application.write(0, Bytes(at_cut.begin(), at_cut.begin() + kMiB));
  must(restore_after_recipe("/store", image, memory, files));
  EXPECT_TRUE(application.read() == at_cut);
}

TEST_F(DeviceMemoryTest, FilesAreMovedToTheStoreAndComeBack) {
  const ByteView pages = ByteView(at_cut).first(kMiB + 5);
  must(publish_file(folder / "image/pages", pages));
  must(publish_file(folder / "image/empty", {}));
  msg::RankImage image = save();
  EXPECT_EQ(image.saved.host_image, kMiB + 5);
  EXPECT_TRUE(must(real_file_system().list(folder / "image")).empty());
  must(load(image));
  EXPECT_TRUE(must(read_file(folder / "restored/pages")) == text_of(pages));
  EXPECT_EQ(must(read_file(folder / "restored/empty")), "");

  for (const char* name : {"../outside", "..", ""}) {
    image.files[0].name = name;
    EXPECT_TRUE(fails_with(load(image), "not a plain file name"));
  }
  must(make_directories(folder / "image/below"));
  EXPECT_TRUE(fails_with(finish(*start()), "not a regular file"));
}

TEST_F(DeviceMemoryTest, AFileThatGainsAPageIsMostlyUnchanged) {
  allocations.clear();
  must(publish_file(folder / "image/pages", ByteView(at_cut).subspan(4096)));
  const msg::RankImage first = save();
  must(publish_file(folder / "image/pages", at_cut));
  EXPECT_LT(save(first).saved.host_stored, kSlabBytes / 4);
}

TEST(Driver, OnlyOptionalEntryPointsMayBeMissing) {
  const Driver old = must(Driver::load([](void* handle, const char* symbol) {
    return std::string_view(symbol).starts_with("cuCheckpoint") ? nullptr : dlsym(handle, symbol);
  }));
  EXPECT_TRUE(fails_with(old.check(old.cuCheckpointProcessLock(getpid(), nullptr), "lock"),
                         "lock: CUDA_ERROR_NOT_SUPPORTED"));
  EXPECT_TRUE(fails_with(Driver::load([](void*, const char*) -> void* { return nullptr; }),
                         "cuMemAlloc_v2"));
}

}  // namespace
}  // namespace reprise
