#include "coordinator/policy/policy_file.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "common/base/files.h"
#include "coordinator/policy/shipped_policy.h"

namespace reprise::policy {
namespace {

// With floats, each number is written in the fewest digits that give it back.
using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t,
                                  uint64_t, float>;

constexpr uint64_t kMostBytes = kMiB;
constexpr const char* kRemedy = "make one with `reprise policy train`";

void visit_arrays(auto& network, const auto& visit) {
  visit("first_weights", network.first.weights);
  visit("first_biases", network.first.biases);
  visit("second_weights", network.second.weights);
  visit("second_biases", network.second.biases);
  visit("last_weights", network.last.weights);
  visit("last_biases", network.last.biases);
  visit("least", network.least);
  visit("most", network.most);
}

std::string checksum_of(const Network& network) {
  std::vector<float> numbers;
  visit_arrays(network, [&](const char* /*key*/, const auto& values) {
    numbers.insert(numbers.end(), values.begin(), values.end());
  });
  return fmt::format("{:016x}", XXH3_64bits(numbers.data(), numbers.size() * sizeof(float)));
}

Json feature_names() {
  return std::vector<std::string>(kFeatureNames.begin(), kFeatureNames.end());
}

}  // namespace

std::string format_policy(const Network& network, const std::string& origin) {
  std::string text = fmt::format(R"({{"reprise_policy": {})", kPolicyFormat);
  const auto add = [&](const char* key, const Json& value) {
    text += fmt::format(",\n \"{}\": {}", key,
                        value.dump(-1, ' ', false, Json::error_handler_t::replace));
  };
  add("origin", origin);
  add("features", feature_names());
  visit_arrays(network, add);
  add("checksum", checksum_of(network));
  return text + "}\n";
}

Result<Network> parse_policy(std::string_view text) try {
  const Json json = Json::parse(text);
  if (!json.contains("reprise_policy")) return Error{"it is not a policy file", kRemedy};
  if (const uint64_t format = json.at("reprise_policy"); format != kPolicyFormat) {
    return Error{fmt::format("it has format {}, and this version reads {}", format, kPolicyFormat),
                 "use the Reprise that made it, or train it again"};
  }
  if (json.at("features") != feature_names())
    return Error{"it was trained on other features than this version has", kRemedy};
  Network network;
  bool whole = true;
  visit_arrays(network, [&](const char* key, auto& values) {
    json.at(key).get_to(values);
    whole &= json.at(key).size() == values.size() &&
             std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
  });
  if (!whole || json.at("checksum") != checksum_of(network))
    return Error{"it is damaged: its numbers do not match its checksum", kRemedy};
  return network;
} catch (const Json::exception& error) {
  return Error{fmt::format("it is not a whole policy file ({})", error.what()), kRemedy};
}

Result<Network> read_policy(const std::string& path) {
  if (struct stat info{}; stat(path.c_str(), &info) == 0 &&
                          (!S_ISREG(info.st_mode) || std::cmp_greater(info.st_size, kMostBytes)))
    return Error{path + ": it is not a policy file", kRemedy};
  const Result<Network> network = parse_policy(REPRISE_TRY(read_file(path)));
  return network ? network : network.error().within(path);
}

Network shipped_policy() {
  const Result<Network> network = parse_policy(kShippedPolicy);
  REPRISE_CHECK(network.ok());
  return *network;
}

}  // namespace reprise::policy
