#include "checkpoint/process/sockets/socket_records.h"

#include <netinet/in.h>

#include <optional>

#include "checkpoint/process/image_records.h"
#include "common/base/directory.h"

namespace reprise::sockets {
namespace {

using criu_image::Record;

// From CRIU's images/fdinfo.proto, sk-inet.proto and regfile.proto.
constexpr uint64_t kRegularFile = 1;
enum EntryField : uint8_t { kEntryType = 1, kEntryId = 2, kEntryFile = 3, kEntrySocket = 4 };
enum DescriptorField : uint8_t { kDescriptorId = 1, kDescriptorType = 3 };
enum SocketField : uint8_t { kInode = 2, kType = 4, kProtocol = 5, kFlags = 9, kOwner = 13 };
enum FileField : uint8_t { kFileId = 1, kFileFlags = 2, kPosition = 3, kFileOwner = 5, kName = 6 };

Result<std::optional<Record>> tcp_socket_in(const Record& entry) {
  if (!entry.has(kEntrySocket)) return std::optional<Record>();
  Record socket = REPRISE_TRY(entry.record(kEntrySocket));
  const bool is_tcp = REPRISE_TRY(socket.number(kType)) == SOCK_STREAM &&
                      REPRISE_TRY(socket.number(kProtocol)) == IPPROTO_TCP;
  return is_tcp ? std::optional(std::move(socket)) : std::nullopt;
}

// CRIU lets a regular file be inherited but no TCP socket, and does not look at what it is given.
Status turn_into_file(Record& entry, const Record& socket) {
  Record file;
  file.set(kFileId, REPRISE_TRY(entry.number(kEntryId)));
  file.set(kFileFlags, REPRISE_TRY(socket.number(kFlags)));
  file.set(kPosition, uint64_t{0});
  file.set(kFileOwner, REPRISE_TRY(socket.bytes(kOwner)));
  file.set(kName, "/" + inherited_name(REPRISE_TRY(socket.number(kInode))));
  entry.erase(kEntrySocket);
  entry.set(kEntryType, kRegularFile);
  entry.set(kEntryFile, file.encode());
  return {};
}

}  // namespace

std::string inherited_name(uint64_t inode) { return "reprise-socket-" + std::to_string(inode); }

Result<std::set<uint64_t>> sockets_of_image(const std::string& image_dir) {
  std::set<uint64_t> inodes;
  for (const Record& entry :
       REPRISE_TRY(criu_image::read_records(image_dir + criu_image::kFiles))) {
    if (const std::optional<Record> socket = REPRISE_TRY(tcp_socket_in(entry)))
      inodes.insert(REPRISE_TRY(socket->number(kInode)));
  }
  return inodes;
}

Status make_sockets_inherited(const std::string& image_dir) {
  std::set<uint64_t> ids;
  REPRISE_TRY(
      criu_image::edit_records(image_dir + criu_image::kFiles, [&](Record& entry) -> Status {
        const std::optional<Record> socket = REPRISE_TRY(tcp_socket_in(entry));
        if (!socket) return {};
        ids.insert(REPRISE_TRY(entry.number(kEntryId)));
        return turn_into_file(entry, *socket);
      }));
  for (const std::string& name : REPRISE_TRY(list_directory(image_dir))) {
    if (!name.starts_with("fdinfo-")) continue;
    REPRISE_TRY(
        criu_image::edit_records((image_dir + "/").append(name), [&](Record& descriptor) -> Status {
          if (ids.contains(REPRISE_TRY(descriptor.number(kDescriptorId))))
            descriptor.set(kDescriptorType, kRegularFile);
          return {};
        }));
  }
  return {};
}

}  // namespace reprise::sockets
