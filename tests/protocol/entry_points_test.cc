#include "common/api/entry_points.h"

#include <gtest/gtest.h>

#include <string>

namespace reprise::api {
namespace {

std::string symbol(const char* name, int version, bool per_thread) {
  const EntryPoint* entry = find_driver_entry(name, version, per_thread);
  return entry == nullptr ? "none" : entry->symbol;
}

TEST(EntryPoints, ArePickedByNameVersionAndStreamSemantics) {
  EXPECT_EQ(symbol("cuMemcpyHtoD", 2000, false), "cuMemcpyHtoD");
  EXPECT_EQ(symbol("cuMemcpyHtoD", 13000, false), "cuMemcpyHtoD_v2");
  EXPECT_EQ(symbol("cuMemcpyHtoD", 13000, true), "cuMemcpyHtoD_v2_ptds");
  EXPECT_EQ(symbol("cuCtxCreate", 11040, false), "cuCtxCreate_v3");
  EXPECT_EQ(symbol("cuMemAlloc", 13000, true), "cuMemAlloc_v2");
  EXPECT_EQ(symbol("cuGetProcAddress", 12000, false), "cuGetProcAddress_v2");
  EXPECT_EQ(symbol("cuLaunchKernelEx", 11000, false), "none");
  EXPECT_EQ(symbol("cuNothing", 13000, false), "none");
}

}  // namespace
}  // namespace reprise::api
