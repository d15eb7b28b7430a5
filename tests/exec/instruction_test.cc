// Single instructions at their edges. The expected bits were worked out from the PTX manual.
#include <gtest/gtest.h>

#include "tests/exec/device.h"

namespace reprise::exec {
namespace {

// The body leaves its answer in one of %h (16 bits), %r (32), %d (64) and %p.
std::string kernel_around(const std::string& body) {
  return R"(.version 8.0 .target sm_90 .address_size 64
    .entry k(.param .u64 out) {
      .reg .b16 %h, %g; .reg .b32 %r, %a; .reg .b64 %d, %x; .reg .pred %p, %q;
      .shared .align 16 .b8 tile[16]; .local .align 8 .b8 stack[16];
      mov.b16 %h, 0; mov.b32 %r, 0; mov.b64 %d, 0; mov.pred %p, 0;
      )" +
         body + R"(;
      cvt.u64.u16 %x, %h; or.b64 %d, %d, %x; cvt.u64.u32 %x, %r; or.b64 %d, %d, %x;
      @%p or.b64 %d, %d, 1; ld.param.u64 %x, [out]; st.global.u64 [%x], %d; })";
}

struct Case {
  const char* body;
  uint64_t expected;
};

constexpr Case kCases[] = {
    {"add.sat.s32 %r, 0x7fffffff, 5", 0x7fffffff},
    {"add.cc.u32 %a, -1, 1; addc.cc.u32 %a, -1, 0; addc.u32 %r, 5, 0", 6},
    {"sub.cc.u64 %x, 0, 1; subc.cc.u64 %x, 4, 4; subc.u64 %d, 9, 2", 6},
    {"sub.cc.u32 %a, 3, 2; addc.u32 %r, 0, 0", 1},
    {"mad.lo.cc.u32 %a, -1, 1, 1; madc.hi.u32 %r, -1, -1, 0", 0xffffffff},
    {"mul.hi.s64 %d, -2, 3", UINT64_MAX},
    {"mul.wide.s16 %r, -2, 300", 0xfffffda8},
    {"mul24.hi.u32 %r, 0xff800000, 0x10", 0x800},
    {"div.s32 %r, 0x80000000, -1", 0x80000000},
    {"div.u32 %r, 7, 0", 0xffffffff},
    {"rem.s32 %r, -7, 2", 0xffffffff},
    {"sad.s32 %r, -3, 4, 10", 17},
    {"dp4a.s32.u32 %r, 0x01ff0203, 0x01ff0101, 1000", 751},
    {"shl.b32 %r, 1, 32", 0},
    {"shr.s16 %h, -4, 99", 0xffff},
    {"shr.u64 %d, -1, 64", 0},
    {"shf.l.wrap.b32 %r, 0x80000000, 1, 33", 3},
    {"shf.r.clamp.b32 %r, 1, 2, 40", 2},
    {"bfe.s32 %r, 0xf80, 7, 4", 0xffffffff},
    {"bfe.u64 %d, -1, 60, 20", 15},
    {"bfi.b32 %r, 0xff, 0x1001, 4, 4", 0x10f1},
    {"prmt.b32 %r, 0x33221100, 0x77665580, 0xc531", 0xff553311},
    {"lop3.b32 %r, 0xf0, 0xcc, 0xaa, 0x6a", 0x6a},
    {"popc.b64 %r, -2", 63},
    {"clz.b32 %r, 0", 32},
    {"brev.b32 %r, 6", 0x60000000},
    {"fns.b32 %r, 0xaa, 2, 2", 5},
    {"fns.b32 %r, 0xaa, 3, -2", 1},
    {"bfind.s32 %r, -9", 3},
    {"bfind.shiftamt.u32 %r, 8", 28},
    {"mov.b64 {%a, %r}, 0x1234567800000009", 0x12345678},
    {"mov.b16 %g, -1; mov.b64 %d, {%g, %h, %g, %h}", 0x0000ffff0000ffff},
    {"add.rp.f32 %r, 1.0, 0f00000001", 0x3f800001},
    {"sub.rz.f64 %d, 1.0, 1e-30", 0x3fefffffffffffff},
    {"fma.rm.f32 %r, 1.0, 1.0, 0f80000001", 0x3f7fffff},
    {"fma.rn.f32 %r, 0f3f800001, 0f3f800001, 0fbf800002", 0x28800000},
    {"div.rz.f32 %r, 1.0, 3.0", 0x3eaaaaaa},
    {"sqrt.rp.f32 %r, 2.0", 0x3fb504f4},
    {"mul.ftz.f32 %r, 0f80400000, 4.0", 0x80000000},
    {"add.sat.f32 %r, 0.75, 0.75", 0x3f800000},
    {"mul.f32 %r, 0f7f800000, 0.0", 0x7fffffff},
    {"min.f32 %r, 0.0, -0.0", 0x80000000},
    {"max.f32 %r, 0f7fc00000, 1.0", 0x3f800000},
    {"max.NaN.f32 %r, 0f7fc00000, 1.0", 0x7fffffff},
    {"copysign.f32 %r, -2.0, 1.0", 0xbf800000},
    {"testp.subnormal.f32 %p, 0f00000001", 1},
    {"setp.ne.f32 %p, 0f7fc00000, 1.0", 0},
    {"setp.geu.f32 %p, 0f7fc00000, 1.0", 1},
    {"setp.lt.and.s32 %q|%p, 1, -1, !%p", 1},
    {"mov.pred %q, 1; @%q setp.eq.s32 %q|%p, 1, 2", 1},
    {"set.gt.f32.u32 %r, -1, 1", 0x3f800000},
    {"slct.b32.s32 %r, 4, 5, -1", 5},
    {"cvt.rni.s32.f32 %r, 2.5", 2},
    {"cvt.rmi.s64.f64 %d, -0.5", UINT64_MAX},
    {"cvt.rzi.u32.f32 %r, -3.0", 0},
    {"cvt.rzi.s32.f32 %r, 1e20", 0x7fffffff},
    {"cvt.rzi.s32.f32 %r, 0f7fc00000", 0},
    {"cvt.rz.f32.u64 %r, -1", 0x5f7fffff},
    {"cvt.rm.f64.u32 %d, 0", 0},
    {"cvt.rp.f32.f64 %r, 0d3ff0000000000001", 0x3f800001},
    {"cvt.sat.u8.s32 %r, 300", 255},
    {"cvt.s8.s32 %r, 0x180", 0xffffff80},
    {"cvt.rn.f16.f32 %h, 65520.0", 0x7c00},
    {"cvt.rz.f16.f32 %h, 1e9", 0x7bff},
    {"cvt.rn.f16.f32 %h, 0f33c00000", 2},
    {"cvt.rn.bf16x2.f32 %r, 0f3f818000, 0f3f808000", 0x3f823f80},
    {"mov.b16 %g, 0x8001; cvt.f32.f16 %r, %g", 0xb3800000},
    {"{ .reg .b16 c; mov.b16 %g, 0x3f88; mov.b16 c, 1; fma.rn.bf16 %h, %g, %g, c; }", 0x3f91},
    {"st.shared.v2.u32 [tile+8], {1, -2}; ld.shared.s8 %d, [tile+12]", UINT64_MAX - 1},
    {"st.local.u32 [stack+4], 7; cvta.local.u64 %x, stack; ld.u32 %r, [%x+4]", 7},
    {"cvta.shared.u64 %x, tile; isspacep.shared %p, %x", 1},
    {"cvta.shared.u64 %x, tile; isspacep.global %p, %x", 0},
    {"st.shared.u32 [tile], 0; red.shared.dec.u32 [tile], 40; atom.shared.or.b32 %r, [tile], 0", 9},
    {"T: .branchtargets A, B; brx.idx 1, T; A: add.u32 %r, %r, 1; B: add.u32 %r, %r, 2", 2},
    {"bar.arrive 1, 64; bar.sync 1, 64; mov.u32 %r, 3", 3},
    {"bmsk.clamp.b32 %r, 28, 40", 0xf0000000},
    {"bmsk.clamp.b32 %r, 32, 1", 0},
    {"bmsk.wrap.b32 %r, 33, 34", 6},
    {"szext.clamp.s32 %r, 0x1a, 4", 0xfffffffa},
    {"szext.wrap.u32 %r, -1, 32", 0},
    {"dp2a.hi.s32.u32 %r, 0xffff0002, 0x05ff0000, 100", 605},
    {"vabsdiff4.u32.u32.u32 %r, 0x00ff0305, 0xff000503, 7", 0xffff0202},
    {"vabsdiff2.s32.s32.s32.add %r, 0x80000001, 0x7fffffff, 1", 0x10002},
    {"elect.sync %a|%q, -1; vote.sync.ballot.b32 %r, %q, -1", 1},
    {"st.shared.v2.f32 [tile], {1.0, 2.0}; cvta.shared.u64 %x, tile; bar.sync 0; "
     "red.add.v2.f32 [%x], {0.0, 1.0}; atom.add.v2.f32 {%a, %r}, [%x], {0.0, 0.0}",
     0x42080000},
    {"mbarrier.init.shared.b64 [tile], 33; mbarrier.arrive.shared.b64 %x, [tile]; "
     "mbarrier.test_wait.shared.b64 %p, [tile], %x",
     0},
    {"mbarrier.init.shared.b64 [tile], 32; mbarrier.arrive.shared.b64 %x, [tile]; "
     "mbarrier.test_wait.shared.b64 %p, [tile], %x",
     1},
    {"mbarrier.init.shared.b64 [tile], 32; mbarrier.arrive.expect_tx.shared.b64 _, [tile], 16; "
     "mbarrier.try_wait.parity.shared.b64 %p, [tile], 0",
     0},
    {"mbarrier.init.shared.b64 [tile], 32; mbarrier.arrive.expect_tx.shared.b64 _, [tile], 16; "
     "mbarrier.complete_tx.shared.b64 [tile], 16; mbarrier.try_wait.parity.shared.b64 %p, [tile], "
     "0",
     1},
    {"mbarrier.init.shared.b64 [tile], 32; "
     "cp.async.mbarrier.arrive.noinc.shared.b64 [tile]; mbarrier.test_wait.parity.shared.b64 %p, "
     "[tile], 0",
     1},
    {"ld.param.u64 %x, [out]; st.global.u64 [%x], -1; cp.async.ca.shared.global [tile], [%x], 8, "
     "3; "
     "cp.async.wait_all; ld.shared.u64 %d, [tile]",
     0xffffff},
};

TEST(Instructions, GiveTheBitsThatTheManualSays) {
  for (const HostInstructions host : {HostInstructions::kFastest, HostInstructions::kBaseline}) {
    for (const auto& [body, expected] : kCases) {
      TestDevice device(kernel_around(body), host);
      const auto out = device.allocate<uint64_t>(1);
      const Outcome outcome = device.run("k", {{1}, {32}}, out);
      EXPECT_TRUE(outcome.ok()) << body << ": " << outcome.detail;
      EXPECT_EQ(out[0], expected) << body;
    }
  }
}

TEST(Instructions, FaultOrAreRefused) {
  const std::pair<const char*, Fault> cases[] = {
      {"trap", Fault::kTrap},
      {"bar.sync 0, 64", Fault::kTrap},
      {"bar.sync 16", Fault::kTrap},
      {"ld.shared.u32 %r, [tile+16]", Fault::kIllegalAddress},
      {"st.local.u32 [stack+-4], 1", Fault::kIllegalAddress},
      {"ld.param.u64 %d, [out+64]", Fault::kIllegalAddress},
      {"st.param.u64 [out], 1", Fault::kIllegalAddress},
      {"cvta.shared.u64 %x, tile; ld.global.u32 %r, [%x]", Fault::kIllegalAddress},
      {"T: .branchtargets A; brx.idx 1, T; A:", Fault::kIllegalAddress},
      {"P: .callprototype _ (); call %d, (), P", Fault::kIllegalAddress},
      {"ld.shared.v2.u32 {%r, %a}, [tile+4]", Fault::kMisalignedAddress},
      {"multimem.st.global.f32 [%d], %r", Fault::kUnsupported},
      {"prmt.b32.f4e %r, 1, 2, 3", Fault::kUnsupported},
      {"max.f32 %r, 1.0, 2.0, 3.0", Fault::kUnsupported},
      {"mbarrier.init.b64 [%d], 1", Fault::kIllegalAddress},
      {"cp.async.cg.shared.global [tile+4], [%d], 16", Fault::kMisalignedAddress},
      {"cp.async.bulk.global.shared::cta.bulk_group [%d], [tile], 8", Fault::kTrap},
      {"cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%d], [tile], 16",
       Fault::kUnsupported},
      {"vabsdiff4.u32.u32.u32 %r.b0, %a, %a, %a", Fault::kUnsupported},
      {"add.u32 %r, 1", Fault::kUnsupported},
      {"add.u64 %d, %r, 1", Fault::kUnsupported},
      {"mov.u32 %r, %clusterid.x", Fault::kUnsupported},
  };
  for (const auto& [body, fault] : cases) {
    TestDevice device(kernel_around(body), HostInstructions::kFastest);
    const auto out = device.allocate<uint64_t>(1);
    EXPECT_EQ(device.run("k", {{1}, {32}}, out).fault, fault) << body;
  }
}

}  // namespace
}  // namespace reprise::exec
