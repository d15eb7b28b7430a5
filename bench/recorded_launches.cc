#include "bench/recorded_launches.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <sstream>

#include "common/base/fd.h"
#include "common/base/files.h"

namespace reprise::bench {
namespace {

Error damaged(std::string cause) { return {std::move(cause), "record the program again"}; }

Result<RecordedRange> parse_range(std::istream& fields, const std::string& folder) {
  std::string kind;
  uint64_t begin = 0;
  uint64_t size_bytes = 0;
  std::string contents;
  std::string name;
  fields >> kind >> begin >> size_bytes >> contents >> name;
  if (!fields || (kind != "device" && kind != "host" && kind != "variable")) {
    return damaged("a range of memory is damaged");
  }
  const std::string path = folder + "/" + contents;
  if (REPRISE_TRY(size_of(REPRISE_TRY(open_file(path, O_RDONLY)).get())) != size_bytes) {
    return damaged(fmt::format("{} does not hold {} bytes", path, size_bytes));
  }
  const DeviceAddress address{begin};
  return RecordedRange{
      kind == "device", {address, address + size_bytes}, path, name == "-" ? "" : name};
}

Result<RecordedLaunch> parse_launch(const std::string& line, const std::string& folder) {
  std::istringstream fields(line);
  RecordedLaunch launch;
  std::string word;
  std::string ptx;
  std::string arguments;
  fields >> word >> launch.kernel >> ptx;
  for (uint32_t& size : launch.shape.grid) fields >> size;
  for (uint32_t& size : launch.shape.block) fields >> size;
  fields >> launch.dynamic_shared_bytes >> launch.is_cooperative >> arguments;
  if (!fields || word != "launch") return damaged("it does not describe a launch");

  launch.ptx_path = folder + "/" + ptx;
  const std::string packed = REPRISE_TRY(read_file(folder + "/" + arguments));
  launch.arguments.assign(bytes_of(packed).begin(), bytes_of(packed).end());
  while (!fields.eof()) launch.ranges.push_back(REPRISE_TRY(parse_range(fields, folder)));
  return launch;
}

}  // namespace

Result<std::vector<RecordedLaunch>> read_launches(const std::string& folder) {
  const std::string path = folder + "/launches";
  std::istringstream lines(REPRISE_TRY(read_file(path)));
  std::vector<RecordedLaunch> launches;
  size_t number = 0;
  for (std::string line; std::getline(lines, line); ++number) {
    if (line.starts_with("skipped ")) continue;
    auto launch = parse_launch(line, folder);
    if (!launch) return launch.error().within(fmt::format("{}, line {}", path, number + 1));
    launch->number = number;
    launches.push_back(launch.take());
  }
  return launches;
}

}  // namespace reprise::bench
