#include "tests/contracts/direct_rig.h"

#include <dlfcn.h>

#include <cstring>
#include <map>

namespace reprise::contract_tests {
namespace {

DirectRig* the_rig = nullptr;

class DirectCall final : public Call {
 public:
  using Call::Call;

  [[nodiscard]] bool wants_contract() const override { return true; }
  [[nodiscard]] int forward_under(const Contract& contract) const override {
    the_rig->symbol = symbol();
    the_rig->contract = contract;
    return the_rig->has_device() ? forward() : kSuccess;
  }
  [[nodiscard]] bool read_pointers(void*, const void* array,
                                   std::span<const void*> pointers) const override {
    const auto bytes = the_rig->memory.bytes(range_of(array, pointers.size_bytes()));
    std::memcpy(static_cast<void*>(pointers.data()), bytes.data(), bytes.size());
    return true;
  }

 private:
  [[nodiscard]] void* find_beside(const char* symbol) const override {
    return the_rig->real(symbol);
  }
};

}  // namespace

DirectRig::DirectRig(std::vector<void*> libraries, bool has_device)
    : libraries_(std::move(libraries)), has_device_(has_device) {
  REPRISE_CHECK(std::exchange(the_rig, this) == nullptr);
}

DirectRig::~DirectRig() { the_rig = nullptr; }

DirectRig& DirectRig::current() { return *the_rig; }

void* DirectRig::buffer(size_t size_bytes) {
  Bytes contents(size_bytes);
  Dice dice(next_address_);
  for (std::byte& each : contents) each = static_cast<std::byte>(dice.between(0x3c, 0x3f));
  return buffer_of(contents.data(), size_bytes);
}

void* DirectRig::buffer_of(const void* contents, size_t size_bytes) {
  const auto* bytes = static_cast<const std::byte*>(contents);
  next_address_ += kMiB;
  memory.add_allocation(DeviceAddress{next_address_}, Bytes(bytes, bytes + size_bytes));
  return reinterpret_cast<void*>(next_address_);
}

void* DirectRig::real(const char* name) const {
  for (void* library : libraries_) {
    if (void* found = dlsym(library, name)) return found;
  }
  return nullptr;
}

void* DirectRig::function(const std::string& name) {
  static const std::map<std::string, AnyFunction*> wrappers = {
#define REPRISE_CALL(symbol)                                                                 \
  {#symbol, [](uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, \
               double x, double y, StackWords rest) {                                        \
     return on_##symbol(DirectCall(#symbol,                                                  \
                                   reinterpret_cast<AnyFunction*>(the_rig->real(#symbol)),   \
                                   {{a, b, c, d, e, f}, {x, y}, rest}));                     \
   }},
#include "interceptor/contracts/calls.def"
#undef REPRISE_CALL
  };
  const auto wrapper = wrappers.find(name);
  return wrapper != wrappers.end() ? reinterpret_cast<void*>(wrapper->second) : real(name.c_str());
}

}  // namespace reprise::contract_tests
