#include "agent/network.h"

#include <fcntl.h>
#include <unistd.h>

#include "checkpoint/process/sockets/capture.h"
#include "checkpoint/process/sockets/host.h"
#include "checkpoint/process/sockets/socket_records.h"
#include "common/base/files.h"
#include "common/base/log.h"

namespace reprise {
namespace {

constexpr const char* kImageFile = "/reprise-sockets.bin";
// Where ranks look for rank 0, which may not listen until after a move.
constexpr std::string_view kPortSetting = "MASTER_PORT=";

Result<msg::SocketImage> read_image(const std::string& image_dir) {
  const std::string path = image_dir + kImageFile;
  if (access(path.c_str(), F_OK) != 0) return msg::SocketImage{};
  return msg::decode<msg::SocketImage>(bytes_of(REPRISE_TRY(read_file(path))));
}

}  // namespace

Status Network::begin(const std::vector<std::string>& environment) {
  promised_port_ = 0;
  for (const std::string& setting : environment) {
    if (place_.rank == 0 && setting.starts_with(kPortSetting))
      promised_port_ = std::atoi(&setting[kPortSetting.size()]);
  }
  routes_.clear();
  return sockets::publish_routes(routes_, place_.routes_link, place_.routes_folder);
}

Status Network::save(ProcessTree& tree, const std::string& image_dir, sockets::Exchange& exchange) {
  bool spoiled = false;
  Result<std::vector<msg::SavedSocket>> saved =
      sockets::capture(tree.init_pid(), image_dir, exchange, spoiled);
  if (spoiled) tree.kill();
  msg::SocketImage image{.host = sockets::host_identity(),
                         .sockets = REPRISE_TRY(std::move(saved)),
                         .promised_port = promised_port_};
  for (const Endpoint& address : sockets::host_addresses())
    image.addresses.push_back(address.text());
  for (const auto& [from, to] : routes_) image.routes.push_back({from, to});
  const Fd file = REPRISE_TRY(open_file(image_dir + kImageFile, O_WRONLY | O_CREAT | O_EXCL));
  return write_all(file.get(), encode(image));
}

Status Network::restore(const std::string& image_dir, sockets::Exchange& exchange,
                        FunctionRef<Status(const std::vector<InheritedFile>&)> restore) {
  msg::SocketImage image = REPRISE_TRY(read_image(image_dir));
  promised_port_ = image.promised_port;
  if (!image.sockets.empty()) REPRISE_TRY(sockets::make_sockets_inherited(image_dir));
  const sockets::RaisedDescriptorLimit raised;
  sockets::Rebuilt rebuilt =
      REPRISE_TRY(sockets::rebuild(std::move(image), place_.outward, exchange));
  routes_ = std::move(rebuilt.routes);
  REPRISE_TRY(sockets::publish_routes(routes_, place_.routes_link, place_.routes_folder));
  for (const std::string& remark : rebuilt.remarks) {
    if (remarks_made_.insert(remark).second) say("rank {}: {}", place_.rank, remark);
  }
  std::vector<InheritedFile> files;
  files.reserve(rebuilt.sockets.size());
  for (const auto& [inode, socket] : rebuilt.sockets)
    files.push_back({sockets::inherited_name(inode), socket.fd()});
  return restore(files);
}

}  // namespace reprise
