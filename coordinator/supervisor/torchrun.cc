#include "coordinator/supervisor/torchrun.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <regex>
#include <span>

#include "common/base/environment.h"
#include "common/base/random.h"
#include "coordinator/supervisor/installation.h"

namespace reprise {
namespace {

using Words = std::vector<std::string>;
using Values = std::map<std::string, std::string>;  // By the option's name, with underscores.

constexpr const char* kModule = "torch.distributed.run";
constexpr size_t kMostScriptBytes = 2048;

struct Option {
  const char* name;
  const char* usual;     // Its value if it is not given. Flags have 0 or 1.
  const char* accepted;  // The values at which we do as torchrun does.
  bool is_flag = false;
};

// All of torchrun's, so that an abbreviation means here what it means there.
constexpr Option kOptions[] = {
    {"nnodes", "1", "1|1:1"},
    {"nproc_per_node", "1", R"([1-9]\d{0,3}|gpu|cpu|auto)"},
    {"node_rank", "0", "0"},
    {"standalone", "0", "0|1", true},
    {"module", "0", "0|1", true},
    {"no_python", "0", "0|1", true},
    {"role", "default", ".*"},
    {"max_restarts", "0", R"(\d+)"},
    {"master_port", "", R"(\d{0,5})"},
    {"rdzv_backend", "static", "static|c10d"},
    {"rdzv_endpoint", "", ".*"},
    {"rdzv_id", "none", ".*"},
    {"signals_to_handle", "SIGTERM,SIGINT,SIGHUP,SIGQUIT", ".*"},
    // These matter only to torchrun's own process, or to other nodes.
    {"master_addr", "", ".*"},
    {"local_addr", "", ".*"},
    {"rdzv_conf", "", ".*"},
    {"monitor_interval", "", R"([\d.]*)"},
    {"start_method", "spawn", "spawn|fork|forkserver"},
    {"shutdown_timeout", "", R"(\d*)"},
    {"exit_barrier_timeout", "", R"([\d.]*)"},
    // These ask for something that only it does.
    {"run_path", "0", "0", true},
    {"virtual_local_rank", "0", "0", true},
    {"redirects", "0", "0"},
    {"tee", "0", "0"},
    {"event_log_handler", "null", "null"},
    {"log_dir", "", ""},
    {"log_line_prefix_template", "", ""},
    {"logs_specs", "", ""},
    {"local_ranks_filter", "", ""},
    {"duplicate_stdout_filters", "", ""},
    {"duplicate_stderr_filters", "", ""},
    {"numa_binding", "", ""},
    {"print_completion", "", ""},
};

std::string replaced(std::string text, char old, char with) {
  std::ranges::replace(text, old, with);
  return text;
}

Result<const Option*> find_option(const std::string& word) {
  static const Values kShort{{"-m", "module"}, {"-r", "redirects"}, {"-t", "tee"}};
  const Error unknown{fmt::format("its option {} is not known", word)};
  if (!kShort.contains(word) && !word.starts_with("--")) return unknown;
  const std::string name =
      kShort.contains(word) ? kShort.at(word) : replaced(word.substr(2), '-', '_');
  std::vector<const Option*> found;
  for (const Option& option : kOptions) {
    if (option.name == name) return &option;
    if (std::string_view(option.name).starts_with(name)) found.push_back(&option);
  }
  if (found.size() != 1) return unknown;
  return found.front();
}

Values values_from_environment() {
  Values values;
  for (const Option& option : kOptions) {
    std::string name = std::string("PET_") + option.name;
    std::ranges::transform(name, name.begin(), [](char letter) { return std::toupper(letter); });
    const char* value = std::getenv(name.c_str());
    values[option.name] = value != nullptr ? value : option.usual;
  }
  return values;
}

// Leaves the script and its arguments in `words`.
Result<Values> take_options(std::span<const std::string>& words) {
  Values values = values_from_environment();
  const auto take = [&] { return std::exchange(words, words.subspan(1)).front(); };
  while (!words.empty() && words.front().starts_with('-') && words.front() != "--") {
    const std::string word = take();
    const size_t equals = word.find('=');
    const bool has_value = equals != std::string::npos;
    const Option& option = *REPRISE_TRY(find_option(word.substr(0, equals)));
    if (option.is_flag ? has_value : !has_value && words.empty())
      return Error{fmt::format("its option {} is malformed", word)};
    values[option.name] = option.is_flag ? "1" : has_value ? word.substr(equals + 1) : take();
  }
  for (const Option& option : kOptions) {
    const std::string& value = values[option.name];
    if (std::regex_match(value, std::regex(option.accepted))) continue;
    return Error{fmt::format("only it can do --{}{}", replaced(option.name, '_', '-'),
                             option.is_flag ? "" : " " + value)};
  }
  return values;
}

Result<Words> command_of_workers(const Values& values, std::string interpreter,
                                 std::span<const std::string> rest) {
  Words words(rest.begin(), rest.end());
  // Python's parser drops one, just before or after the script.
  const auto dashes = std::ranges::find(words, "--");
  if (dashes != words.end() && dashes - words.begin() < 2) words.erase(dashes);
  if (words.empty()) return Error{"it is given no script"};
  for (const std::string& word : words) {
    if (word.find("$local_rank") != std::string::npos ||
        word.find("${local_rank}") != std::string::npos || word.find("$$") != std::string::npos)
      return Error{"only it can fill in " + word};
  }
  const bool is_module = values.at("module") == "1";
  if (values.at("no_python") == "1") {
    if (is_module) return Error{"--no-python contradicts --module"};
    return words;
  }
  if (const char* chosen = std::getenv("PYTHON_EXEC")) interpreter = chosen;
  if (is_module) words.insert(words.begin(), "-m");
  words.insert(words.begin(), {interpreter, "-u"});
  return words;
}

std::string random_uuid() {
  const uint64_t one = random_u64();
  const uint64_t other = random_u64();
  return fmt::format("{:08x}-{:04x}-4{:03x}-8{:03x}-{:012x}", one >> 32, (one >> 16) & 0xffff,
                     one & 0xfff, other & 0xfff, other >> 16);
}

// The workers' own rank 0 serves the store, as under any launcher but torchrun.
Values environment_of_workers(Values values) {
  const std::string& endpoint = values["rdzv_endpoint"];
  const bool is_static = values["standalone"] == "0" && values["rdzv_backend"] == "static";
  const bool is_private = values["standalone"] == "1" ||
                          (is_static && endpoint.empty() && values["master_port"].empty());
  Values environment{{"GROUP_RANK", "0"},
                     {"GROUP_WORLD_SIZE", "1"},
                     {"ROLE_NAME", values["role"]},
                     {"TORCHELASTIC_RESTART_COUNT", "0"},
                     {"TORCHELASTIC_MAX_RESTARTS", values["max_restarts"]},
                     {"TORCHELASTIC_RUN_ID", is_private ? random_uuid() : values["rdzv_id"]},
                     {"TORCHELASTIC_SIGNALS_TO_HANDLE", values["signals_to_handle"]},
                     {"TORCHELASTIC_USE_AGENT_STORE", "False"}};
  if (std::getenv("TORCH_NCCL_ASYNC_ERROR_HANDLING") == nullptr)
    environment["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "1";
  const size_t colon = endpoint.rfind(':');
  const std::string port = endpoint.empty()             ? values["master_port"]
                           : colon == std::string::npos ? ""
                                                        : endpoint.substr(colon + 1);
  if (is_static && std::atoi(port.c_str()) != 0) environment["MASTER_PORT"] = port;
  return environment;
}

Result<Workers> workers_of(const Result<std::string>& interpreter,
                           std::span<const std::string> words) {
  if (!interpreter) return interpreter.error();
  const Values values = REPRISE_TRY(take_options(words));
  return Workers{values.at("nproc_per_node"),
                 REPRISE_TRY(command_of_workers(values, *interpreter, words)),
                 environment_of_workers(values)};
}

// Installers name it after #!, by way of env, or in a line for the shell if its path is long.
Result<std::string> interpreter_of(const std::string& torchrun) {
  std::string text(kMostScriptBytes, '\0');
  std::ifstream(REPRISE_TRY(find_program(torchrun))).read(text.data(), kMostScriptBytes);
  const std::regex first_lines(
      R"re(^#! *(?:/bin/sh\n'''exec' ["']?([^"'$\n]+?)["']? "\$0"|/usr/bin/env +([^-\s]\S*)|(/\S+)))re");
  std::smatch found;
  if (text.find(fmt::format("from {} import main", kModule)) != std::string::npos &&
      std::regex_search(text, found, first_lines)) {
    const std::string name = found.str(1) + found.str(2) + found.str(3);
    if (name != "/bin/sh" && name != "/usr/bin/env") return find_program(name);
  }
  return Error{fmt::format("{} does not show which Python it runs; `python -m {}` would", torchrun,
                           kModule)};
}

}  // namespace

std::optional<Result<Workers>> read_torchrun(const Words& command) {
  if (command.empty()) return std::nullopt;
  const std::span<const std::string> words(command);
  const std::string& program = command.front();
  if (program == "torchrun" || program.ends_with("/torchrun"))
    return workers_of(interpreter_of(program), words.subspan(1));
  // Workers are always unbuffered, and get none of the interpreter's other flags.
  const size_t at = command.size() > 1 && command[1] == "-u" ? 2 : 1;
  if (command.size() < at + 2 || command[at] != "-m") return std::nullopt;
  if (command[at + 1] == kModule) return workers_of(find_program(program), words.subspan(at + 2));
  if (command[at + 1] == "torch.distributed.launch")
    return Result<Workers>(Error{"torch.distributed.launch is its older form"});
  return std::nullopt;
}

Result<uint32_t> count_workers(const std::string& count, uint32_t gpus) {
  if (const uint32_t number = std::atoi(count.c_str())) return number;
  if (count != "cpu" && gpus != 0) return gpus;
  if (count == "gpu") return Error{"--nproc-per-node gpu finds no GPU"};
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return errno_error("cannot count the cores");
  return static_cast<uint32_t>(CPU_COUNT(&cores));
}

}  // namespace reprise
