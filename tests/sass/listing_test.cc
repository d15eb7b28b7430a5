// Listings that no compiler would give: near misses of what the lowering recognises, and damage.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <sstream>

#include "analysis/binary/sass.h"
#include "analysis/summary/cubin_analysis.h"
#include "tests/sass/judging.h"

namespace reprise::sass {
namespace {

using testing::HasSubstr;

// A pointer, a number and a byte.
const binary::Cubin::Kernel kKernel{
    .name = "k", .parameters = {{0, 8}, {8, 4}, {12, 1}}, .parameters_at = 0x210};

// Instructions and labels are parted by semicolons.
KernelSummary summary_of(const std::string& code,
                         const binary::Cubin& cubin = {.arch = 90, .is_linked = true}) {
  std::string listing = "k:\n";
  std::istringstream lines(code);
  unsigned offset = 0;
  for (std::string line; std::getline(lines, line, ';');) {
    listing += line.ends_with(':')
                   ? line + "\n"
                   : fmt::format("/*{:04x}*/ {} ;\n", std::exchange(offset, offset + 16), line);
  }
  return summarize_listing(cubin, kKernel, listing);
}

// The code finds the thread in R0 and the number in R1, and leaves the index of a byte in R0.
Judged store_at(const std::string& code, int64_t number, int64_t byte = 0) {
  LaunchEvaluator evaluator(summary_of("S2R R0, SR_TID.X; LDC R1, c[0x0][0x218];" + code +
                                       "; LDC.64 R2, c[0x0][0x210]; IMAD.WIDE.U32 R2, R0, 0x1, R2;"
                                       "STG.E.U8 desc[UR4][R2.64], RZ; EXIT"));
  return judge(evaluator, 1, 100, pack(kKernel, {kOut, number, byte}));
}

std::string division(const std::string& scaling, int corrections) {
  std::string code =
      "I2F.U32.RP R4, R1; MUFU.RCP R4, R4; VIADD R4, R4, " + scaling +
      "; F2I.FTZ.U32.TRUNC.NTZ R5, R4; MOV R4, RZ; IMAD R6, R5, -R1, RZ;"
      "IMAD.HI.U32 R5, R5, R6, R4; IMAD.HI.U32 R5, R5, R0, RZ; IMAD R6, R5, -R1, R0;";
  for (int round = 0; round < corrections; ++round)
    code +=
        "ISETP.GE.U32.AND P0, PT, R6, R1, PT; @P0 IADD3 R6, R6, -R1, RZ; @P0 VIADD R5, R5, 0x1;";
  return code + "LOP3.LUT R0, R5, 0xffff, RZ, 0xc0, !PT";
}

TEST(Listing, OnlyTheWholeSequenceIsADivision) {
  EXPECT_EQ(store_at(division("0xffffffe", 2), 7).written(), Span(0, 15));
  EXPECT_EQ(store_at(division("0xffffffe", 1), 7).written(), Span(0, 65536));
  EXPECT_GE(store_at(division("0xfff0000", 2), 7).written().second, 100);
}

TEST(Listing, AProgramsOwnResultForADivisorOfZeroIsKept) {
  const std::string either = division("0xffffffe", 2) + "; ISETP.NE.AND P0, PT, R1, RZ, PT;" +
                             "SEL R6, R5, 0x9, P0; SEL R7, R5, 0x2, P0; IADD3 R0, R6, -R7, RZ";
  EXPECT_EQ(store_at(either, 0).written(), Span(7, 8));
}

TEST(Listing, SubtractingZeroCarries) {
  const std::string carry = "IADD3 RZ, P0, RZ, -R1, RZ; IADD3.X R0, RZ, RZ, RZ, P0, !PT";
  EXPECT_EQ(store_at(carry, 0).written(), Span(1, 2));
  EXPECT_EQ(store_at(carry, 5).written(), Span(0, 1));
}

TEST(Listing, ThreeAddendsCanCarryTwo) {
  const std::string carry = "IADD3 RZ, P0, P1, R1, R1, R1; IADD3.X R0, RZ, RZ, RZ, P0, P1";
  EXPECT_EQ(store_at(carry, 0xf0000000).written(), Span(2, 3));
}

TEST(Listing, AByteArgumentHasTheSignThatItIsReadWith) {
  EXPECT_EQ(store_at("LDC.U8 R0, c[0x0][0x21c]", 0, 0x90).written(), Span(0x90, 0x91));
  EXPECT_EQ(store_at("LDC.S8 R0, c[0x0][0x21c]; VIADD R0, R0, 0x100", 0, 0x90).written(),
            Span(0x90, 0x91));
}

TEST(Listing, AGuardSurvivesBeingPackedAndSpilled) {
  const Judged it = store_at(
      "ISETP.GE.AND P2, PT, R0, R1, PT; P2R.B1 R7, PR, RZ, 0x4; LDC R8, c[0x0][0x28];"
      "STL [R8+-0x8], R7; MOV R7, RZ; PLOP3.LUT P2, PT, PT, PT, PT, 0x8, 0x0;"
      "LDL R9, [R8+-0x8]; R2P PR, R9.B1, 0x4; @P2 EXIT",
      10);
  EXPECT_EQ(it.written(), Span(0, 10));
}

TEST(Listing, AGuardSurvivesSharingARegisterWithData) {
  const Judged it = store_at(
      "ISETP.LT.AND P1, PT, R0, R1, PT; LDS R7, [RZ]; MOV R8, 0x1; PRMT R7, RZ, 0x7610, R7;"
      "@P1 PRMT R7, R8, 0x7610, R7; LOP3.LUT P0, RZ, R7, 0xff, RZ, 0xc0, !PT; @!P0 EXIT",
      10);
  EXPECT_EQ(it.written(), Span(0, 10));
}

TEST(Listing, ASpillIsForgottenIfTheStackIsStoredToAtAnIndex) {
  const std::string spill = "LDC R8, c[0x0][0x28]; STL [R8+-0x8], R0;";
  const std::string refill = "LDL R0, [R8+-0x8]; SGXT.U32 R0, R0, 0xc";
  EXPECT_EQ(store_at(spill + refill, 0).written(), Span(0, 100));
  EXPECT_EQ(store_at(spill + "LEA R9, R1, R8, 0x2; STL [R9], R1;" + refill, -2).written(),
            Span(0, 4096));
}

TEST(Listing, AWideResultReplacesAllItsRegisters) {
  const std::string after = "; SGXT.U32 R0, R7, 0xc";
  EXPECT_EQ(store_at("MOV R7, R0; HMMA.16816.F16 R4, R8, R12, RZ" + after, 0).written(),
            Span(0, 100));
  EXPECT_EQ(store_at("MOV R7, R0; HMMA.16816.F32 R4, R8, R12, RZ" + after, 0).written(),
            Span(0, 4096));
  EXPECT_EQ(store_at("MOV R7, R0; DADD R6, R8, R10" + after, 0).written(), Span(0, 4096));
}

TEST(Listing, AVariablesAddressMayBeInItsInstructions) {
  const binary::Cubin::Symbol table{binary::Cubin::Symbol::Kind::kDevice, "table", 0, 64};
  const KernelSummary summary =
      summary_of("MOV R2, 32@lo(table); MOV R3, 32@hi(table); STG.E desc[UR4][R2.64+0x8], RZ; EXIT",
                 {.arch = 90, .is_linked = true, .variables = {{"table", table}}});
  ASSERT_EQ(summary.accesses.size(), 1U) << summary.unknown_reason;
  EXPECT_EQ(summary.pointers.at(0).symbol, "table");
  EXPECT_EQ(summary.nodes.at(summary.accesses[0].offset).value, 8);
}

TEST(Listing, WhatIsNotKnownMakesTheKernelUnknown) {
  for (const auto& [code, reason] : std::vector<std::pair<std::string, std::string>>{
           {"NOP; FROB R0, R1; EXIT", "FROB at SASS offset 0x10 is not modelled"},
           {"STG.E.512 desc[UR4][R2.64], R4; EXIT", "STG.E.512 at SASS offset 0x0 is not modelled"},
           {"CCTL.E.RML2 [R2]; EXIT", "CCTL.E.RML2"},
           {"MOV R2, 32@lo(table); EXIT", "an address that the loader fills in"},
           {"STTM.x999.x999 tmem[UR4], RZ; EXIT", "is not modelled"},
           {"UTMASTG.2D [UR4], [UR8]; EXIT", "tensor map that is not one of the arguments"},
           {"LDG.E.128 R253, desc[UR4][R2.64]; EXIT", "names a register past the last"},
           {"CALL.ABS.NOINC R2; EXIT", "calls through a pointer"},
           {"CALL.REL.NOINC `(k); EXIT", "recursive"},
           {"MOV R2, 0x70; CALL.REL.NOINC `(f); EXIT;f:; RET.REL.NODEC R2 `(k)",
            "does not return to its caller"},
           {"BRA `(.L_x_9)", "leads out of the kernel's own code"},
           {"NOP", "is the last"},
           {"@R0 NOP; EXIT", "nvdisasm printed an unknown line"},
           {"", "nvdisasm listed no code"}}) {
    EXPECT_THAT(summary_of(code).unknown_reason, HasSubstr(reason)) << code;
  }
  EXPECT_THAT(summary_of("EXIT", {.arch = 120, .is_linked = true}).unknown_reason,
              HasSubstr("sm_120"));
  EXPECT_THAT(summary_of("EXIT", {.arch = 90}).unknown_reason, HasSubstr("yet to be linked"));
}

TEST(Listing, IsSplitByFunctionAndGivesTheKernelsOwnSourceLine) {
  const auto parts = split_listing(
      "\t.section\t.text.a,\"ax\",@progbits\na:\n"
      "\t//## File \"in.h\", line 3 inlined at \"a.cu\", line 9\n"
      "  /*0000*/  @!P1 LDS.128 R4, [R2.X16+UR5+-0x10] ;\n"
      "\t.section\t.nv.info,\"\"\n /*0000*/ .byte 0x04\n\t.section\t.text.b,\"ax\"\nb:\n");
  ASSERT_EQ(parts.size(), 2U);
  const Function function = parse(parts.at("a")).take();
  ASSERT_EQ(function.instructions.size(), 1U);
  const Instruction& load = function.instructions[0];
  EXPECT_EQ(function.sources.at(load.source), "a.cu:9");
  EXPECT_TRUE(load.guard.inverted);
  EXPECT_EQ(load.operands.at(1).value, -16);
  EXPECT_EQ(load.operands.at(1).parts.at(0).suffix, "X16");
  EXPECT_EQ(load.operands.at(1).parts.at(1).slot, kUniform + 5);
}

}  // namespace
}  // namespace reprise::sass
