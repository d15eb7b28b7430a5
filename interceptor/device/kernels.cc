#include "interceptor/device/kernels.h"

#include <dlfcn.h>
#include <elf.h>

#include <cstring>

#include "common/base/files.h"

namespace reprise::interceptor {
namespace {

// Just enough of the formats to tell an image's length, which the driver API does not give.
struct FatbinWrapper {
  static constexpr uint32_t kMagic = 0x466243b1;
  uint32_t magic;
  uint32_t version;
  const void* fatbin;
};
struct FatbinHeader {
  static constexpr uint32_t kMagic = 0xba55ed50;
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t body_bytes;
};

template <typename T>
T read_as(const void* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

// Empty for a cubin, which holds no PTX.
ByteView analysable_part(const void* image) {
  if (read_as<uint32_t>(image) == FatbinWrapper::kMagic) {
    image = read_as<FatbinWrapper>(image).fatbin;
  }
  if (read_as<uint32_t>(image) == FatbinHeader::kMagic) {
    const auto header = read_as<FatbinHeader>(image);
    return {static_cast<const std::byte*>(image), header.header_bytes + header.body_bytes};
  }
  if (std::memcmp(image, ELFMAG, SELFMAG) == 0) return {};
  return bytes_of(static_cast<const char*>(image));
}

CUkernel as_kernel(CUfunction function) { return reinterpret_cast<CUkernel>(function); }

// False if the driver is too old to say.
bool read_parameters(CUfunction function, bool is_library_kernel,
                     std::vector<Kernel::Parameter>& parameters) {
  for (Kernel::Parameter next;; parameters.push_back(next)) {
    const size_t index = parameters.size();
    const CUresult result =
        is_library_kernel
            ? driver().cuKernelGetParamInfo(as_kernel(function), index, &next.offset,
                                            &next.size_bytes)
            : driver().cuFuncGetParamInfo(function, index, &next.offset, &next.size_bytes);
    if (result != CUDA_SUCCESS) return result == CUDA_ERROR_INVALID_VALUE;
  }
}

// The target of the PTX that the code which really runs was compiled from, or 0.
int ptx_target(CUfunction function, bool is_library_kernel) {
  int target = 0;
  CUdevice device = 0;
  if (!is_library_kernel) {
    driver().cuFuncGetAttribute(&target, CU_FUNC_ATTRIBUTE_PTX_VERSION, function);
  } else if (driver().cuCtxGetDevice(&device) == CUDA_SUCCESS) {
    driver().cuKernelGetAttribute(&target, CU_FUNC_ATTRIBUTE_PTX_VERSION, as_kernel(function),
                                  device);
  }
  return target;
}

Result<Fd> as_memory_file(ByteView bytes) {
  Fd fd = REPRISE_TRY(make_memory_file("module", 0));
  REPRISE_TRY(write_all(fd.get(), bytes));
  return fd;
}

}  // namespace

ByteView Kernel::pack(void** one_by_one, void** extra, Bytes& scratch) const {
  if (one_by_one != nullptr && !parameters.empty()) {
    scratch.assign(parameters.back().offset + parameters.back().size_bytes, std::byte{0});
    for (const Parameter& parameter : parameters) {
      std::memcpy(&scratch[parameter.offset], *one_by_one++, parameter.size_bytes);
    }
    return scratch;
  }
  const std::byte* start = nullptr;
  size_t size_bytes = 0;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) start = static_cast<std::byte*>(extra[1]);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size_bytes = *static_cast<size_t*>(extra[1]);
  }
  return {start, start == nullptr ? 0 : size_bytes};
}

Kernels::Image& Kernels::new_image(Handle module) {
  remove_module(module);
  Origin& origin = origins_[module] = {.image = std::make_shared<Image>()};
  origin.image->id = ++images_;
  return *origin.image;
}

bool Kernels::is_embedded(const void* image) {
  Dl_info object{};
  return read_as<uint32_t>(image) == FatbinWrapper::kMagic &&
         dladdr(read_as<FatbinWrapper>(image).fatbin, &object) != 0;
}

void Kernels::add_module(Handle module, const void* image, bool embedded) {
  Image& added = new_image(module);
  added.bytes = analysable_part(image);
  // Libraries embed hundreds of megabytes of fatbins, which stay until they unload their modules.
  if (embedded) return;
  added.copy = text_of(added.bytes);
  added.bytes = bytes_of(added.copy);
}

void Kernels::add_module_file(Handle module, const char* path) {
  Image& added = new_image(module);
  if (Result<std::string> contents = read_file(path)) added.copy = contents.take();
  added.bytes = bytes_of(added.copy);
}

void Kernels::derive(Handle handle, Handle parent, const char* name, bool is_library_kernel) {
  const auto known = origins_.find(parent);
  Origin origin = known == origins_.end() ? Origin{} : known->second;
  if (name != nullptr) origin.name = name;
  if (handle == parent) return;
  origin.is_library_kernel = is_library_kernel;
  Origin& slot = origins_[handle];
  if (slot.image != origin.image || slot.name != origin.name) launched_.erase(handle);
  slot = std::move(origin);
}

void Kernels::remove_module(Handle module) {
  const auto known = origins_.find(module);
  if (known == origins_.end()) return;
  const std::shared_ptr<Image> image = known->second.image;
  std::erase_if(origins_, [&](const auto& entry) {
    if (entry.second.image != image) return false;
    launched_.erase(entry.first);
    return true;
  });
}

Kernel& Kernels::find(CUfunction function) {
  const auto known = launched_.find(function);
  if (known != launched_.end()) return known->second;
  return launched_.emplace(function, describe(function)).first->second;
}

Kernel Kernels::describe(CUfunction function) {
  const auto unknown = [](std::string name, const char* reason) {
    return Kernel{std::move(name), {}, LaunchEvaluator(KernelSummary::unknown(reason))};
  };
  const auto origin = origins_.find(function);
  if (origin == origins_.end() || origin->second.image == nullptr) {
    const char* name = "";
    if (driver().cuFuncGetName(&name, function) != CUDA_SUCCESS) {
      driver().cuKernelGetName(&name, as_kernel(function));
    }
    return unknown(name, "the kernel's module was not seen being loaded");
  }
  std::vector<Kernel::Parameter> parameters;
  if (!read_parameters(function, origin->second.is_library_kernel, parameters)) {
    return unknown(origin->second.name, "the driver does not describe the kernel's parameters");
  }
  KernelSummary summary = summarize(function, origin->second);
  const KernelSummary::Atomics atomics = summary.atomics;
  return {origin->second.name, std::move(parameters), LaunchEvaluator(std::move(summary)), atomics};
}

KernelSummary Kernels::summarize(CUfunction function, const Origin& origin) {
  if (!attachment_.settings().analysis) return KernelSummary::unknown("analysis is off");
  Image& image = *origin.image;
  if (image.bytes.empty()) return KernelSummary::unknown("the kernel's module holds no PTX");

  Fd contents;
  if (image.sent_on_connection != link_.connection()) {
    Result<Fd> made = as_memory_file(image.bytes);
    if (!made) return KernelSummary::unknown(made.error().text());
    contents = made.take();
    image.sent_on_connection = link_.connection();
  }
  const int fd = contents.get();
  const AgentLink::Answer answer =
      link_.ask(msg::Summarize{.image = image.id,
                               .kernel = origin.name,
                               .ptx_target = ptx_target(function, origin.is_library_kernel)},
                std::span(&fd, contents ? 1 : 0));
  Result<KernelSummary> summary = KernelSummary::parse(answer.reply.data);
  return summary ? summary.take() : KernelSummary::unknown(summary.error().text());
}

}  // namespace reprise::interceptor
