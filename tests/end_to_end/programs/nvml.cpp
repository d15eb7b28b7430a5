// A libnvidia-ml.so.1 that shows, once, the trouble that a test has written into the file named by
// NVML_TROUBLE: the number of an Xid, or 0 for a GPU that is lost.
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <regex>

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

bool is_lost = false;

}  // namespace

EXPORT int nvmlInit_v2() { return 0; }
EXPORT int nvmlEventSetCreate(void**) { return 0; }
EXPORT int nvmlDeviceRegisterEvents(void*, uint64_t, void*) { return 0; }
EXPORT int nvmlDeviceGetPerformanceState(void*, int*) { return is_lost ? 15 : 0; }

EXPORT int nvmlDeviceGetHandleByUUID(const char* uuid, void**) {
  return std::regex_match(uuid, std::regex("GPU-\\w{8}(-\\w{4}){3}-\\w{12}")) ? 0 : 2;
}

EXPORT int nvmlEventSetWait_v2(void*, uint64_t* event, unsigned milliseconds) {
  const char* path = std::getenv("NVML_TROUBLE");
  uint64_t xid = 0;
  if (!(std::ifstream(path) >> xid) || unlink(path) != 0) return usleep(milliseconds * 100) + 10;
  is_lost = xid == 0;
  event[2] = xid;
  return 0;
}
