#include "checkpoint/store/pack_server.h"

#include <sys/socket.h>

#include <atomic>
#include <regex>
#include <set>

#include "checkpoint/store/host_link.h"
#include "checkpoint/store/pack.h"
#include "common/base/threads.h"

namespace reprise {
namespace {

constexpr std::chrono::seconds kSecretLimit{10};
constexpr std::chrono::hours kIdleLimit{1};
constexpr int kMostStrangers = 128;
constexpr std::chrono::milliseconds kPause{10};

}  // namespace

class PackServer::Service : public std::enable_shared_from_this<Service> {
 public:
  Service(Fd listener, std::string store, std::string secret)
      : listener_(std::move(listener)), store_(std::move(store)), secret_(std::move(secret)) {}

  void listen() {
    while (!closed_) {
      Fd socket(strangers_ < kMostStrangers
                    ? accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)
                    : -1);
      if (!socket) {
        std::this_thread::sleep_for(kPause);
        continue;
      }
      ++strangers_;
      std::thread(&Service::attend, shared_from_this(), std::move(socket)).detach();
    }
  }

  void close() {
    closed_ = true;
    shutdown(listener_.get(), SHUT_RDWR);
  }

  void copy_from(std::shared_ptr<HostFiles> hosts) {
    const std::lock_guard lock(mutex_);
    hosts_ = std::move(hosts);
  }

 private:
  void attend(const Fd& socket) {
    Bytes offered(secret_.size());
    const bool is_ours = receive_exactly(socket.get(), offered, kSecretLimit) &&
                         is_secret(text_of(offered), secret_);
    --strangers_;
    while (is_ours) {
      const auto request = receive_from_host<msg::HostRequest>(socket.get(), kIdleLimit);
      if (!request || closed_) return;
      Result<msg::HostReply> reply =
          std::visit([this](const auto& body) { return answer(body); }, request->body);
      if (!send_to_host(socket.get(), reply ? reply.take() : msg::HostReply{reply.error().text()}))
        return;
    }
  }

  [[nodiscard]] Result<std::string> path_of(const std::string& below) const {
    constexpr size_t kMostPathBytes = 128;
    if (below.size() > kMostPathBytes || !std::regex_match(below, plain_path_))
      return Error{"that is no path of the local tier"};
    return StoreLayout(real_file_system(), store_).local_link() + "/" + below;
  }

  Result<msg::HostReply> answer(const msg::ListFolder& request) const {
    return msg::HostReply{
        .names = REPRISE_TRY(real_file_system().list(REPRISE_TRY(path_of(request.path))))};
  }

  Result<msg::HostReply> answer(const msg::ReadFile& request) const {
    if (request.size_bytes > kMostHostMessageBytes / 2) return Error{"that is too much at once"};
    const auto file = REPRISE_TRY(real_file_system().open(REPRISE_TRY(path_of(request.path))));
    msg::HostReply reply{.file_bytes = REPRISE_TRY(file->size_bytes()),
                         .data = Bytes(request.size_bytes)};
    REPRISE_TRY(file->read_at(request.offset, reply.data));
    return reply;
  }

  Result<msg::HostReply> answer(const msg::RemoveFile& request) const {
    REPRISE_TRY(real_file_system().remove(REPRISE_TRY(path_of(request.path))));
    return msg::HostReply{};
  }

  Result<msg::HostReply> answer(const msg::CopyPacks& request) {
    // A coordinator that takes over may ask for what its forerunner did.
    const std::lock_guard one_at_a_time(copying_);
    std::unique_lock lock(mutex_);
    const std::shared_ptr<HostFiles> hosts = hosts_;
    lock.unlock();
    const StoreLayout layout(hosts ? *hosts : real_file_system(), store_);
    PackReader reader(layout);
    std::set<std::string> folders;
    for (const msg::PackCopy& copy : request.copies) {
      const std::string folder =
          copy.folder.empty() ? layout.pack_folder() : REPRISE_TRY(path_of(copy.folder));
      if (folders.insert(folder).second) REPRISE_TRY(layout.files().make_directory(folder));
      const std::vector<msg::ChunkRef> chunks =
          copy.chunks.empty() ? REPRISE_TRY(reader.read_index(copy.pack)).chunks : copy.chunks;
      REPRISE_TRY(
          rewrite_pack(reader, chunks, layout.files(), StoreLayout::pack_path(copy.pack, folder)));
    }
    for (const std::string& folder : folders) REPRISE_TRY(layout.sync(folder));
    return msg::HostReply{};
  }

  const Fd listener_;
  const std::string store_;
  const std::string secret_;
  const std::regex plain_path_{R"((node-\d+(/\d[-\d]*\.pack(\.draft)?)?)?)"};
  std::atomic<bool> closed_ = false;
  std::atomic<int> strangers_ = 0;
  std::mutex copying_;
  std::mutex mutex_;
  std::shared_ptr<HostFiles> hosts_;
};

PackServer::PackServer(Fd listener, std::string store, std::string secret)
    : service_(
          std::make_shared<Service>(std::move(listener), std::move(store), std::move(secret))) {
  thread_without_signals([service = service_] { service->listen(); }).detach();
}

PackServer::~PackServer() { service_->close(); }

void PackServer::copy_from(std::shared_ptr<HostFiles> hosts) {
  service_->copy_from(std::move(hosts));
}

}  // namespace reprise
