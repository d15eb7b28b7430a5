#include "checkpoint/process/unix_sockets.h"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "checkpoint/process/image_records.h"
#include "common/base/files.h"

namespace reprise {
namespace {

using namespace criu_image;

// From the files of CRIU's images/ that the names begin with.
constexpr uint64_t kPstreePid = 1;
constexpr uint64_t kCoreFilesId = 2;
constexpr uint64_t kUnixInode = 2;
constexpr uint64_t kUnixPeer = 8;
constexpr uint64_t kUnixName = 11;
constexpr uint64_t kUnixDeleted = 15;
constexpr uint64_t kPacketFor = 1;
constexpr uint64_t kPacketLength = 2;
constexpr uint64_t kPacketControl = 4;
constexpr uint64_t kPacketRights = 2;

struct Passed {
  uint64_t receiver;
  uint64_t file;
};

Result<std::vector<Passed>> passed_files(const std::string& image_dir) {
  std::vector<Passed> passed;
  const std::string path = image_dir + "/sk-queues.img";
  if (access(path.c_str(), F_OK) != 0) return passed;
  for (const Record& packet : REPRISE_TRY(read_records(path, kPacketLength))) {
    if (!packet.has(kPacketControl)) continue;
    for (const uint64_t file : REPRISE_TRY(packet.record(kPacketControl)).numbers(kPacketRights)) {
      passed.push_back({REPRISE_TRY(packet.number(kPacketFor)), file});
    }
  }
  return passed;
}

// Of the processes that have a file open, the one with the lowest id opens it for all at a restore.
Result<std::map<uint64_t, uint64_t>> openers(const std::string& image_dir) {
  std::map<uint64_t, uint64_t> opener;
  for (const Record& process : REPRISE_TRY(read_records(image_dir + "/pstree.img"))) {
    const uint64_t pid = REPRISE_TRY(process.number(kPstreePid));
    // A zombie has no descriptors, and the holder's are none.
    const auto ids = read_records(fmt::format("{}/ids-{}.img", image_dir, pid));
    if (!ids || ids->empty()) continue;
    const auto descriptors = read_records(
        fmt::format("{}/fdinfo-{}.img", image_dir, REPRISE_TRY(ids->front().number(kCoreFilesId))));
    if (!descriptors) continue;
    for (const Record& descriptor : *descriptors) {
      uint64_t& lowest =
          opener.try_emplace(REPRISE_TRY(descriptor.number(kDescriptorEntryId)), pid).first->second;
      lowest = std::min(lowest, pid);
    }
  }
  return opener;
}

}  // namespace

// CRIU 4.1 refills a connected pair in the opener of the end that the image lists last. It skips
// both queues, and says nothing, unless that process has every passed file by then. That is sure
// only of a plain file which it opens itself.
Status check_passed_descriptors(const std::string& image_dir) {
  const std::vector<Passed> passed = REPRISE_TRY(passed_files(image_dir));
  if (passed.empty()) return {};
  std::map<uint64_t, uint64_t> type_of;
  std::map<uint64_t, uint64_t> socket_with_inode;
  std::map<uint64_t, uint64_t> last_end_of;
  for (const Record& entry : REPRISE_TRY(read_records(image_dir + kFiles))) {
    const uint64_t id = REPRISE_TRY(entry.number(kEntryId));
    type_of[id] = REPRISE_TRY(entry.number(kEntryType));
    if (!entry.has(kEntryUnixSocket)) continue;
    const Record socket = REPRISE_TRY(entry.record(kEntryUnixSocket));
    const auto peer = socket_with_inode.find(REPRISE_TRY(socket.number(kUnixPeer)));
    if (peer != socket_with_inode.end()) last_end_of[id] = last_end_of[peer->second] = id;
    socket_with_inode[REPRISE_TRY(socket.number(kUnixInode))] = id;
  }
  std::map<uint64_t, uint64_t> opener = REPRISE_TRY(openers(image_dir));
  for (const auto& [receiver, file] : passed) {
    if (!last_end_of.contains(receiver)) continue;
    const bool is_plain = type_of[file] == kTypeRegularFile || type_of[file] == kTypeMemfd;
    if (is_plain && (!opener.contains(file) || opener[file] >= opener[last_end_of[receiver]])) {
      continue;
    }
    return Error{fmt::format("CRIU could lose an {} descriptor in a Unix socket", kInFlight),
                 "have the application receive it sooner"};
  }
  return {};
}

Status make_socket_folders(const std::string& image_dir) {
  for (const Record& socket : REPRISE_TRY(read_entries(image_dir, kEntryUnixSocket))) {
    const std::string name = REPRISE_TRY(socket.bytes(kUnixName));
    if (!name.starts_with('/') || socket.has(kUnixDeleted)) continue;
    REPRISE_TRY(make_directories(std::filesystem::path(name.data()).parent_path()));
  }
  return {};
}

}  // namespace reprise
