#include "analysis/binary/ptx.h"

#include <gtest/gtest.h>

namespace reprise::ptx {
namespace {

using Kind = Operand::Kind;

constexpr std::string_view kText = R"(.version 8.5
.target sm_90a, debug
.address_size 64
.func (.param .b32 out) helper(.param .b32 in);
.global .align 4 .s16 grid[2][2] = {{1}, {-2, 3}};
.global .u64 pointers[] = {generic(grid)+4, helper};
.const .f32 half = 0.5;
.extern .shared .align 16 .b8 dynamic[];
.func (.param .b32 out) helper(.param .b32 in) { ret; }
.visible .entry kernel(.param .u8 a, .param .align 16 .b8 b[20],
                       .param .u64 .ptr .global .align 256 c) .maxntid 64, 2 {
  .reg .b32 %r<3>; .reg .pred p; /* two
  lines */
  .loc 1 2 3
  @!p ld.global.L1::no_allocate.v2.u32 {%r1, _}, [grid+2*4];
  { .reg .b32 %r1; again: mov.u32 %r1, %tid.x; bra again; }
  { again: frobnicate.x %r1|p, [%r2+-4], 0f3F800000, -1.5e0, c; bra done; }
done:
}
.section .debug_str { .b8 1, 2 }
)";

TEST(Ptx, VariablesKeepTheirSizesAndInitialValues) {
  const Module module = parse(kText).take();
  EXPECT_EQ(module.version, 85);
  EXPECT_EQ(module.arch, 90);
  ASSERT_EQ(module.variables.size(), 4);
  EXPECT_EQ(text_of(module.variables[0].initial), std::string_view("\1\0\0\0\xfe\xff\3\0", 8));
  const Variable& pointers = module.variables[1];
  EXPECT_EQ(pointers.size_bytes, 16);
  ASSERT_EQ(pointers.relocations.size(), 2);
  EXPECT_EQ(pointers.relocations[0].target.value, 4);
  EXPECT_EQ(pointers.relocations[1].offset, 8);
  EXPECT_EQ(pointers.relocations[1].target.kind, Kind::kFunction);
  EXPECT_EQ(text_of(module.variables[2].initial), std::string_view("\0\0\0\x3f", 4));
  EXPECT_TRUE(module.variables[3].is_extern);
  EXPECT_EQ(module.variables[3].size_bytes, 0);
}

TEST(Ptx, FunctionsKeepTheirParametersAndLimits) {
  const Module module = parse(kText).take();
  ASSERT_EQ(module.functions.size(), 2);
  EXPECT_TRUE(module.find_function("helper")->has_body);
  const Function& kernel = *module.find_function("kernel");
  EXPECT_EQ(pack(kernel.params).offsets, (std::vector<uint64_t>{0, 16, 40}));
  EXPECT_EQ(kernel.max_threads, (std::array<uint32_t, 3>{64, 2, 1}));
}

TEST(Ptx, InstructionsKeepTheirOperandsAndScopes) {
  const Function kernel = *parse(kText)->find_function("kernel");
  ASSERT_EQ(kernel.instructions.size(), 5);
  const Instruction& load = kernel.instructions[0];
  EXPECT_EQ(load.line, 15);
  EXPECT_TRUE(load.guard->negated);
  EXPECT_EQ(load.mnemonic(), "ld.global.L1::no_allocate.v2.u32");
  EXPECT_EQ(load.operands[1].value, 8);
  EXPECT_EQ(load.operands[1].elements[0].kind, Kind::kModuleVariable);

  const uint32_t outer = load.operands[0].elements[0].index;
  EXPECT_NE(kernel.instructions[1].operands[0].index, outer);
  EXPECT_EQ(kernel.instructions[1].operands[1].name, "tid.x");
  EXPECT_EQ(kernel.labels[kernel.instructions[2].operands[0].index].position, 1);
  EXPECT_EQ(kernel.labels[kernel.instructions[4].operands[0].index].position, 5);

  const std::vector<Operand>& unknown = kernel.instructions[3].operands;
  EXPECT_EQ(unknown[0].elements[0].index, outer);
  EXPECT_EQ(unknown[1].value, -4);
  EXPECT_EQ(unknown[2].value, 0x3f800000);
  EXPECT_EQ(static_cast<uint64_t>(unknown[3].value), 0xbff8000000000000);
  EXPECT_EQ(unknown[4].kind, Kind::kParam);
}

TEST(Ptx, MistakesNameTheirLine) {
  const std::string mistakes[] = {
      ".entry k() { bra nowhere; }",
      ".entry k() { a: a: ret; }",
      ".entry k() { { a: } bra a; }",
      ".entry k() { ret }",
      ".entry k() { ld.u32 _, []; }",
      ".entry k() { mov.u32 _, 1/0; }",
      ".entry k() { mov.u64 _, 99999999999999999999; }",
      ".entry k() {} .entry k() {}",
      ".entry k() { mov " + std::string(100000, '{'),
      ".global .u8 x = " + std::string(100000, '('),
      ".global .u8 x[1] = {1, 2};",
      ".global .u64 x[4000000000][4000000000];",
      ".global .align 3 .u8 x;",
      ".global .u64 x = y;",
      "/* open",
  };
  for (const std::string& mistake : mistakes) {
    const Result<Module> module = parse(".version 8.0\n.target sm_75\n" + mistake);
    ASSERT_FALSE(module) << mistake.substr(0, 60);
    EXPECT_TRUE(module.error().cause.starts_with("PTX line 3:")) << module.error().cause;
  }
}

TEST(Ptx, TextCutInsideAFunctionIsAnError) {
  for (size_t size = kText.find(".entry"); size < kText.find("}\n.section"); ++size) {
    EXPECT_FALSE(parse(kText.substr(0, size))) << size;
  }
}

TEST(Ptx, AnyDamagedByteGivesAModuleOrALine) {
  for (size_t at = 0; at < kText.size(); ++at) {
    for (const char c : std::string_view("\0{}[(;.9\"\xff", 10)) {
      std::string text(kText);
      text[at] = c;
      const Result<Module> module = parse(text);
      EXPECT_TRUE(module || module.error().cause.starts_with("PTX line"));
    }
  }
}

TEST(Ptx, InlinedCodeHasTheLineOfItsOutermostCall) {
  const Module module = parse(R"(.version 9.0
    .target sm_75
    .entry k() {
      .loc 1 10 0
      nop;
      .loc 1 12 3
      .loc 2 50 7, function_name $L__info_string0, inlined_at 1 12 3
      .loc 2 90 1, function_name $L__info_string1, inlined_at 2 50 7
      nop;
      .loc 3 4 1
      ret;
    }
    .file 1 "/src/a b.cu", 1700000000, 120
    .file 2 "header.h")")
                            .take();
  const Function& kernel = module.functions[0];
  EXPECT_EQ(module.source_text(kernel.source), "/src/a b.cu:10");
  EXPECT_EQ(module.source_text(kernel.instructions[1].source), "/src/a b.cu:12");
  EXPECT_EQ(module.source_text(kernel.instructions[2].source), "");
}

}  // namespace
}  // namespace reprise::ptx
