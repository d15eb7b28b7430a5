// A kernel for programs that load their own modules. It changes one word in each thread. Like
// Triton's kernels, it ends with an argument for scratch memory that it does not use.
#pragma once

constexpr const char* kScalePtx = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .entry scale(.param .u64 words, .param .u64 scratch) {
  .reg .b32 %r<4>;
  .reg .b64 %rd<3>;
  ld.param.u64 %rd0, [words];
  mov.u32 %r0, %tid.x;
  mul.wide.u32 %rd1, %r0, 4;
  add.s64 %rd2, %rd0, %rd1;
  ld.global.u32 %r1, [%rd2];
  mad.lo.u32 %r2, %r1, 69069, %r0;
  st.global.u32 [%rd2], %r2;
  ret;
})";
