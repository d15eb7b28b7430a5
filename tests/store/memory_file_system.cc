#include "tests/store/memory_file_system.h"

#include <cstring>

namespace reprise {
namespace {

std::string parent_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

}  // namespace

class MemoryFileSystem::OpenFile final : public File {
 public:
  OpenFile(MemoryFileSystem& owner, std::shared_ptr<Node> node)
      : owner_(owner), node_(std::move(node)) {}

  Status append(ByteView bytes) override {
    const auto lock = REPRISE_TRY(owner_.begin("append"));
    node_->contents.insert(node_->contents.end(), bytes.begin(), bytes.end());
    return {};
  }
  Status sync() override {
    const auto lock = REPRISE_TRY(owner_.begin("sync"));
    node_->synced_bytes = node_->contents.size();
    return {};
  }
  Status read_at(uint64_t offset, std::span<std::byte> bytes) override {
    const auto lock = REPRISE_TRY(owner_.begin("read_at"));
    if (offset + bytes.size() > node_->contents.size()) return Error{"the file ends early"};
    if (!bytes.empty()) std::memcpy(bytes.data(), &node_->contents[offset], bytes.size());
    return {};
  }
  Result<uint64_t> size_bytes() override {
    const auto lock = REPRISE_TRY(owner_.begin("size_bytes"));
    return node_->contents.size();
  }

 private:
  MemoryFileSystem& owner_;
  std::shared_ptr<Node> node_;
};

Result<std::unique_lock<std::mutex>> MemoryFileSystem::begin(std::string_view call) {
  if (before) REPRISE_TRY(before(call));
  return std::unique_lock(mutex_);
}

Result<std::unique_ptr<File>> MemoryFileSystem::create(const std::string& path) {
  const auto lock = REPRISE_TRY(begin("create"));
  if (names_.contains(path) || !names_.contains(parent_of(path)))
    return Error{"cannot create " + path};
  names_[path] = std::make_shared<Node>();
  return std::unique_ptr<File>(std::make_unique<OpenFile>(*this, names_[path]));
}

Result<std::unique_ptr<File>> MemoryFileSystem::open(const std::string& path) {
  const auto lock = REPRISE_TRY(begin("open"));
  if (!names_.contains(path)) return Error{"cannot open " + path};
  return std::unique_ptr<File>(std::make_unique<OpenFile>(*this, names_[path]));
}

Result<std::vector<std::string>> MemoryFileSystem::list(const std::string& path) {
  const auto lock = REPRISE_TRY(begin("list"));
  std::vector<std::string> names;
  for (const auto& [name, node] : names_) {
    if (parent_of(name) == path) names.push_back(name.substr(path.size() + 1));
  }
  return names;
}

Status MemoryFileSystem::rename(const std::string& from, const std::string& to) {
  const auto lock = REPRISE_TRY(begin("rename"));
  if (!names_.contains(from)) return Error{"cannot rename " + from};
  names_[to] = names_.extract(from).mapped();
  return {};
}

Status MemoryFileSystem::remove(const std::string& path) {
  const auto lock = REPRISE_TRY(begin("remove"));
  names_.erase(path);
  return {};
}

Status MemoryFileSystem::make_directory(const std::string& path) {
  const auto lock = REPRISE_TRY(begin("make_directory"));
  names_.emplace(path, std::make_shared<Node>());
  return {};
}

Status MemoryFileSystem::sync_directory(const std::string& path) {
  const auto lock = REPRISE_TRY(begin("sync_directory"));
  const std::string folder = path.ends_with("/..") ? parent_of(parent_of(path)) : path;
  std::erase_if(synced_names_, [&](const auto& entry) { return parent_of(entry.first) == folder; });
  for (const auto& entry : names_) {
    if (parent_of(entry.first) == folder) synced_names_.insert(entry);
  }
  return {};
}

void MemoryFileSystem::lose_power(Names names) {
  // Each file keeps its old name or its new one, since a rename is atomic.
  std::map<const Node*, bool> kept;
  const auto keeps_new_name = [&](const Node* node) {
    const Names every_other = kept.size() % 2 ? Names::kOddOnesKept : Names::kEvenOnesKept;
    return kept.emplace(node, names == Names::kKept || names == every_other).first->second;
  };
  Tree left;
  for (const auto& entry : names_) {
    if (keeps_new_name(entry.second.get())) left.insert(entry);
  }
  for (const auto& entry : synced_names_) {
    // A file that is replaced stays until the new one has its name.
    if (!keeps_new_name(entry.second.get()) || names_.contains(entry.first)) left.insert(entry);
  }
  names_.clear();
  for (const auto& [path, node] : left) {
    node->contents.resize(node->synced_bytes);
    if (parent_of(path).empty() || names_.contains(parent_of(path))) names_[path] = node;
  }
  synced_names_ = names_;
}

}  // namespace reprise
