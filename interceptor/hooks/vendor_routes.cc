#include "interceptor/hooks/vendor_routes.h"

#include <dlfcn.h>
#include <link.h>

#include <cerrno>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "interceptor/session.h"

namespace reprise::interceptor::hooks {
namespace {

bool is_vendor_file(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.starts_with("libcublas") || name.starts_with("libcudnn");
}

const char* file_of(const void* code) {
  Dl_info object{};
  return dladdr(code, &object) != 0 && object.dli_fname != nullptr ? object.dli_fname : "";
}

// In the file and those that it needs. It stays loaded, as the routes that we remember lead there.
void* find_from_file(const char* path, const char* symbol) {
  void* handle = *path == 0 ? nullptr : dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  void* found = handle == nullptr ? nullptr : real_dlsym()(handle, symbol);
  return found == own_symbol(symbol) ? nullptr : found;
}

void* find_in_any_library(const char* symbol) {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* found) {
        if (is_vendor_file(object->dlpi_name))
          static_cast<std::vector<std::string>*>(found)->emplace_back(object->dlpi_name);
        return 0;
      },
      &paths);
  for (const std::string& path : paths) {
    if (void* found = find_from_file(path.c_str(), symbol)) return found;
  }
  return nullptr;
}

}  // namespace

bool is_vendor_code(const void* code) { return is_vendor_file(file_of(code)); }

// The version that a module was linked against comes before the global one, but not before another
// tool's wrapper.
void* find_behind_us(const char* symbol, const void* from) {
  void* const linked = find_from_file(file_of(from), symbol);
  void* const global = real_dlsym()(RTLD_NEXT, symbol);
  void* const found =
      linked != nullptr && (global == nullptr || is_vendor_code(global)) ? linked : global;
  if (found != nullptr) dlerror();
  return found;
}

VendorRoute route_from(const void* from, const char* symbol) {
  static auto& routes = *new std::map<std::pair<const void*, const char*>, VendorRoute>;
  static constinit std::mutex mutex;
  // A forked child may have inherited the lock, and the loader's own must not be taken under it.
  const bool remembers = !is_forked_child();
  if (remembers) {
    const std::lock_guard lock(mutex);
    if (const auto known = routes.find({from, symbol}); known != routes.end()) return known->second;
  }
  const int saved_errno = errno;
  VendorRoute route{find_behind_us(symbol, from), is_vendor_code(from)};
  if (route.function == nullptr) route.function = find_in_any_library(symbol);
  dlerror();
  errno = saved_errno;
  if (remembers && route.function != nullptr) {
    const std::lock_guard lock(mutex);
    routes[{from, symbol}] = route;
  }
  return route;
}

}  // namespace reprise::interceptor::hooks
