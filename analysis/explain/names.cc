#include "analysis/explain/names.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "common/base/fd.h"

// __cxa_demangle cannot be stopped, and a short damaged name may stand for terabytes.
extern "C" int __gcclibcxx_demangle_callback(const char* name,
                                             void (*write)(const char*, size_t, void*),
                                             void* context);

namespace reprise::explain {
namespace {

constexpr size_t kMaxDemangledBytes = 16 * kKiB;
constexpr size_t kMaxSourceBytes = 4 * kMiB;
constexpr size_t kMaxDeclarationBytes = 4 * kKiB;
constexpr size_t kMaxNameBytes = 64;
constexpr size_t kNone = std::string_view::npos;

bool is_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

// Words and single marks, without comments.
std::vector<std::string_view> tokens_of(std::string_view text) {
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    size_t length = std::max<size_t>(std::ranges::find_if_not(text, is_word) - text.begin(), 1);
    if (text.starts_with("//")) {
      length = text.find('\n');
    } else if (text.starts_with("/*")) {
      length = std::min(text.find("*/", 2), text.size()) + 2;
    } else if (std::isspace(static_cast<unsigned char>(text[0])) == 0) {
      tokens.push_back(text.substr(0, length));
    }
    text.remove_prefix(std::min(length, text.size()));
  }
  return tokens;
}

// Empty if the declaration ends with its type.
std::string_view declared_name(std::vector<std::string_view> tokens) {
  static const std::set<std::string_view> kTypeWords{"char",  "short",  "int",      "long",
                                                     "float", "double", "unsigned", "bool"};
  tokens.erase(std::ranges::find(tokens, "="), tokens.end());
  std::erase_if(tokens, [](std::string_view token) {
    return token == "const" || token == "volatile" || token == "struct" || token.starts_with("__");
  });
  if (tokens.size() < 2 || tokens[tokens.size() - 2] == ":") return {};
  const std::string_view last = tokens.back();
  return is_word(last[0]) && !kTypeWords.contains(last) ? last : std::string_view();
}

// "scale", of "void ns::scale<float>(float*)".
std::string plain_name(const std::string& mangled) {
  std::string name;
  int depth = 0;
  bool ended = false;
  for (const char c : demangled(mangled)) {
    depth += (c == '<' || c == '(') - (c == '>' || c == ')');
    if (depth == 0 && is_word(c) && ended) name.clear();
    ended = depth != 0 || !is_word(c);
    if (!ended) name += c;
  }
  return name;
}

// The types in "void scale<float>(float*, int)", without spaces.
std::vector<std::string> parameter_types(const std::string& mangled) {
  const std::string name = demangled(mangled);
  std::vector<std::string> types(1);
  int depth = 0;
  for (auto c = name.rbegin(); c != name.rend(); ++c) {
    depth += (*c == '>' || *c == ')') - (*c == '<' || *c == '(');
    if (depth == 0) break;
    if (depth == 1 && *c == ',') types.emplace_back();
    if (depth == 1 && (is_word(*c) || *c == '*')) types.back().insert(0, 1, *c);
  }
  return {types.rbegin(), types.rend()};
}

// From its first line on. Empty if it cannot be read.
std::string source_of(const ptx::Module& module, const ptx::Function& kernel) {
  const auto path = module.files.find(kernel.source.file);
  struct stat info{};
  if (kernel.source.line == 0 || path == module.files.end() ||
      stat(path->second.c_str(), &info) != 0 || !S_ISREG(info.st_mode) ||
      static_cast<size_t>(info.st_size) > kMaxSourceBytes) {
    return {};
  }
  const Result<Fd> file = open_file(path->second, O_RDONLY | O_NONBLOCK);
  std::string text(info.st_size, '\0');
  if (!file || !read_exactly_at(file->get(), std::as_writable_bytes(std::span(text)), 0)) return {};
  size_t start = 0;
  for (uint32_t line = 1; line < kernel.source.line; ++line) {
    start = text.find('\n', start);
    if (start++ == kNone) return {};
  }
  return text.substr(start, kMaxDeclarationBytes);
}

}  // namespace

std::string demangled(const std::string& name) {
  const auto write = [](const char* part, size_t size, void* context) {
    if (static_cast<std::string*>(context)->append(part, size).size() > kMaxDemangledBytes) {
      throw std::length_error("demangled name");
    }
  };
  if (!name.starts_with("_Z")) return name;  // Or else "f" would be taken for "float".
  try {
    std::string text;
    return __gcclibcxx_demangle_callback(name.c_str(), write, &text) == 0 ? text : name;
  } catch (const std::length_error&) {
    return name;
  }
}

std::string shape_name(int64_t which) {
  return fmt::format("{}Dim.{}", which < expression::kGridSize ? "block" : "grid",
                     "xyz"[which % 3]);
}

std::vector<std::string> parameter_names(std::string_view source, std::string_view function) {
  const std::vector<std::string_view> tokens = tokens_of(source);
  const std::array<std::string_view, 2> opening{function, "("};
  const auto found = std::ranges::search(tokens, opening);
  std::vector<std::string> names;
  std::vector<std::string_view> declaration;
  int depth = 0;
  for (const std::string_view token : std::span(found.end(), tokens.end())) {
    if (depth == 0 && (token == "," || token == ")")) {
      if (names.emplace_back(declared_name(std::exchange(declaration, {}))).empty()) break;
      if (token == ")") return names;
    } else if (token.find_first_of("(<[{") != kNone) {
      ++depth;
    } else if (token.find_first_of(")>]}") != kNone) {
      --depth;
    } else if (token == "#") {
      break;
    } else if (depth == 0) {
      declaration.push_back(token);
    }
  }
  return {};
}

ArgumentNames::ArgumentNames(const ptx::Module& module, const ptx::Function& kernel,
                             std::vector<ptx::NamedField> fields)
    : fields_(std::move(fields)) {
  const ptx::Layout layout = ptx::pack(kernel.params);
  auto declared = parameter_names(source_of(module, kernel), plain_name(kernel.name));
  if (declared.size() != kernel.params.size()) declared.assign(kernel.params.size(), {});
  for (size_t index = 0; index < declared.size(); ++index) {
    const ptx::Variable& param = kernel.params[index];
    std::string& name = declared[index];
    if (name.empty() && !param.name.ends_with(fmt::format("param_{}", index))) name = param.name;
    if (name.empty() || name.size() > kMaxNameBytes) name = fmt::format("arg{}", index);
    add_argument(layout.offsets[index], std::move(name), param.is_array);
  }
  note_unsigned(kernel.name);
}

ArgumentNames::ArgumentNames(const binary::Cubin::Kernel& kernel,
                             std::span<const KernelSummary::TensorMap> tensor_maps) {
  for (const binary::Cubin::Parameter& parameter : kernel.parameters) {
    add_argument(parameter.offset, fmt::format("arg{}", names_.size()),
                 parameter.size_bytes > sizeof(uint64_t));
  }
  note_unsigned(kernel.name);
  for (const KernelSummary::TensorMap& map : tensor_maps) {
    const std::string name = at(map.argument_offset);
    const uint64_t size_offset = map.bounds_offset + sizeof(uint64_t);
    add_argument(map.bounds_offset, name + ".tensor", false);
    add_argument(size_offset, name + ".bytes", false);
    unsigned_offsets_.insert(size_offset);
  }
}

void ArgumentNames::add_argument(uint64_t offset, std::string name, bool is_struct) {
  offsets_.push_back(offset);
  names_.push_back(std::move(name));
  is_struct_.push_back(is_struct);
}

void ArgumentNames::note_unsigned(const std::string& mangled) {
  const std::vector<std::string> types = parameter_types(mangled);
  if (types.size() != names_.size()) return;
  for (size_t index = 0; index < types.size(); ++index) {
    if (is_struct_[index] || types[index].ends_with('*')) continue;
    if (types[index].starts_with("unsigned") || types[index] == "bool") {
      unsigned_offsets_.insert(offsets_[index]);
    }
  }
}

const ptx::NamedField* ArgumentNames::field_at(uint64_t offset) const {
  const auto found = std::ranges::find_if(fields_, [&](const ptx::NamedField& field) {
    return field.argument < names_.size() && offsets_[field.argument] + field.offset == offset;
  });
  return found == fields_.end() ? nullptr : &*found;
}

bool ArgumentNames::is_unsigned(uint64_t offset) const {
  const ptx::NamedField* field = field_at(offset);
  return field != nullptr ? field->is_unsigned : unsigned_offsets_.contains(offset);
}

std::string ArgumentNames::at(uint64_t offset) const {
  if (const ptx::NamedField* field = field_at(offset)) return field->name;
  // The last that starts at or before it. Those of a damaged cubin may be in any order.
  size_t index = offsets_.size();
  for (size_t other = 0; other < offsets_.size(); ++other) {
    if (offsets_[other] > offset) continue;
    if (index == offsets_.size() || offsets_[other] >= offsets_[index]) index = other;
  }
  if (index == offsets_.size()) return fmt::format("args@{}", offset);
  offset -= offsets_[index];
  return offset == 0 && !is_struct_[index] ? names_[index]
                                           : fmt::format("{}@{}", names_[index], offset);
}

}  // namespace reprise::explain
