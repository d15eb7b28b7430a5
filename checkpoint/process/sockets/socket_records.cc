#include "checkpoint/process/sockets/socket_records.h"

#include <netinet/in.h>

#include "checkpoint/process/image_records.h"
#include "common/base/directory.h"

namespace reprise::sockets {
namespace {

using namespace criu_image;

// From CRIU's images/sk-inet.proto and regfile.proto.
enum SocketField : uint8_t { kInode = 2, kType = 4, kProtocol = 5, kFlags = 9, kOwner = 13 };
enum FileField : uint8_t { kFileId = 1, kFileFlags = 2, kPosition = 3, kFileOwner = 5 };

Result<bool> is_tcp(const Record& socket) {
  return REPRISE_TRY(socket.number(kType)) == SOCK_STREAM &&
         REPRISE_TRY(socket.number(kProtocol)) == IPPROTO_TCP;
}

// CRIU lets a regular file be inherited but no TCP socket, and does not look at what it is given.
Status turn_into_file(Record& entry, const Record& socket) {
  Record file;
  file.set(kFileId, REPRISE_TRY(entry.number(kEntryId)));
  file.set(kFileFlags, REPRISE_TRY(socket.number(kFlags)));
  file.set(kPosition, uint64_t{0});
  file.set(kFileOwner, REPRISE_TRY(socket.bytes(kOwner)));
  file.set(kFileName, "/" + inherited_name(REPRISE_TRY(socket.number(kInode))));
  entry.erase(kEntryInetSocket);
  entry.set(kEntryType, kTypeRegularFile);
  entry.set(kEntryRegularFile, file.encode());
  return {};
}

}  // namespace

std::string inherited_name(uint64_t inode) { return "reprise-socket-" + std::to_string(inode); }

Result<std::set<uint64_t>> sockets_of_image(const std::string& image_dir) {
  std::set<uint64_t> inodes;
  for (const Record& socket : REPRISE_TRY(read_entries(image_dir, kEntryInetSocket))) {
    if (REPRISE_TRY(is_tcp(socket))) inodes.insert(REPRISE_TRY(socket.number(kInode)));
  }
  return inodes;
}

Status make_sockets_inherited(const std::string& image_dir) {
  std::set<uint64_t> ids;
  REPRISE_TRY(edit_records(image_dir + kFiles, [&](Record& entry) -> Status {
    if (!entry.has(kEntryInetSocket)) return {};
    const Record socket = REPRISE_TRY(entry.record(kEntryInetSocket));
    if (!REPRISE_TRY(is_tcp(socket))) return {};
    ids.insert(REPRISE_TRY(entry.number(kEntryId)));
    return turn_into_file(entry, socket);
  }));
  for (const std::string& name : REPRISE_TRY(list_directory(image_dir))) {
    if (!name.starts_with("fdinfo-")) continue;
    REPRISE_TRY(edit_records((image_dir + "/").append(name), [&](Record& descriptor) -> Status {
      if (ids.contains(REPRISE_TRY(descriptor.number(kDescriptorEntryId))))
        descriptor.set(kDescriptorType, kTypeRegularFile);
      return {};
    }));
  }
  return {};
}

}  // namespace reprise::sockets
