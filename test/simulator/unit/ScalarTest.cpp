// Instructions that compute within a lane or a warp. Expected values are
// worked out from the PTX ISA's definitions, or come from APFloat.

#include "runtime/simulator/instructions/FloatFormat.h"
#include "test/simulator/unit/Snippet.h"
#include "llvm/ADT/APFloat.h"

#include <cmath>

using namespace llvm;
using namespace scalemm;

namespace {

struct Example {
  /// Leaves its result in %r0.
  const char *code;
  uint32_t expected;
};

std::vector<uint32_t> perLane(const std::string &code) {
  return Snippet{code + "; st.global.u32 [%mine], %r0;"}.output();
}

void check(ArrayRef<Example> examples) {
  for (const Example &example : examples)
    EXPECT_EQ(perLane(example.code)[0], example.expected) << example.code;
}

TEST(Scalar, IntegerArithmetic) {
  check({
      {"sub.s32 %r0, 1, 3", 0xFFFFFFFE},
      {"add.s16x2 %r0, 0x0001FFFF, 0x00010001", 0x00020000},
      {"mul.hi.u32 %r0, -1, -1", 0xFFFFFFFE},
      {"mul.hi.s32 %r0, -1, 2", 0xFFFFFFFF},
      {"mul.hi.u64 %d0, -1, 16; cvt.u32.u64 %r0, %d0", 15},
      {"mad.wide.s32 %d0, -2, 3, 0; mov.b64 {_, %r0}, %d0", 0xFFFFFFFF},
      {"mul.wide.u16 %r0, -1, 2", 0x1FFFE},
      {"div.s32 %r0, -7, 2", uint32_t(-3)},
      {"rem.s32 %r0, -7, 2", uint32_t(-1)},
      {"div.u32 %r0, -7, 2", 0x7FFFFFFC},
      {"div.u32 %r0, 1, 0", 0xFFFFFFFF},
      {"div.s64 %d0, 0x8000000000000000, -1; mov.b64 {_, %r0}, %d0", 1u << 31},
      {"min.s32 %r0, -1, 1", 0xFFFFFFFF},
      {"min.u32 %r0, -1, 1", 1},
      {"min.relu.s32 %r0, -4, 9", 0},
      {"max.s16x2 %r0, 0x8000FFFF, 0x00010002", 0x00010002},
      {"abs.s32 %r0, -5", 5},
      {"neg.s32 %r0, 5", uint32_t(-5)},
  });
}

TEST(Scalar, BitManipulation) {
  check({
      {"shl.b32 %r0, 1, 32", 0},
      {"shr.s32 %r0, 0x80000000, 99", 0xFFFFFFFF},
      {"shl.b32 %r1, -1, 4; shr.u32 %r0, %r1, 28", 15},
      {"shf.l.wrap.b32 %r0, 0xF0000000, 1, 36", 0x1F},
      {"shf.r.clamp.b32 %r0, 1, 2, 40", 2},
      {"bfe.u32 %r0, 0xABCD, 4, 8", 0xBC},
      {"bfe.s32 %r0, 0xABCD, 4, 8", 0xFFFFFFBC},
      {"bfe.s32 %r0, 0x80000000, 28, 8", 0xFFFFFFF8},
      {"bfe.s32 %r0, -1, 4, 0", 0},
      {"bfi.b32 %r0, 0x1FF, 0xA000, 4, 8", 0xAFF0},
      {"prmt.b32 %r0, 0x33221100, 0x77665584, 0xC701", 0xFF770011},
      {"lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0xCA", 0xCA},
      {"szext.clamp.s32 %r0, 0x80, 8", 0xFFFFFF80},
      {"bmsk.clamp.b32 %r0, 4, 3", 0x70},
      {"popc.b32 %r0, -1", 32},
      {"clz.b32 %r0, 0x10", 27},
      {"brev.b32 %r0, 6", 0x60000000},
      {"bfind.u32 %r0, 0", 0xFFFFFFFF},
      {"bfind.shiftamt.s32 %r0, -16", 28},
      {"mov.b32 {%b0, %b1, %b2, %b3}, 0x04030201; "
       "mov.b32 %r0, {%b3, %b2, %b1, %b0}",
       0x01020304},
  });
}

TEST(Scalar, Comparisons) {
  auto holds = [](const std::string &code) {
    return perLane(code + "; selp.u32 %r0, 1, 0, %p0")[0] == 1;
  };
  EXPECT_TRUE(holds("setp.lt.s32 %p0, -1, 0"));
  EXPECT_FALSE(holds("setp.lt.u32 %p0, -1, 0"));
  EXPECT_TRUE(holds("setp.eq.b16 %p0, 0x10001, 1"));
  EXPECT_FALSE(holds("setp.ne.f32 %p0, 0f7FC00000, 0f00000000"));
  EXPECT_TRUE(holds("setp.neu.f32 %p0, 0f7FC00000, 0f00000000"));
  EXPECT_TRUE(holds("setp.nan.f32 %p0, 0f7FC00000, 0f00000000"));
  EXPECT_TRUE(holds("setp.eq.ftz.f32 %p0, 0f00000001, 0f80000000"));
  EXPECT_FALSE(holds("setp.eq.and.u32 %p0, 1, 1, !%first"));
  EXPECT_TRUE(holds("setp.eq.or.u32 %p0, 0, 1, %first"));
  EXPECT_TRUE(holds("setp.eq.u32 %p1|%p0, 0, 1"));
  EXPECT_TRUE(holds("setp.gt.f16x2 %p1|%p0, 0x3C000000, 0x00003C00"));
  EXPECT_FALSE(holds("not.pred %p0, %first"));
}

TEST(Scalar, FloatArithmetic) {
  check({
      // (1 + 2^-23)^2 - (1 + 2^-22) is 2^-46 only if the product is exact.
      {"fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
      // The product 1.5 * (1 + 2^-23) is a tie, which a tiny addend breaks.
      {"fma.rn.f32 %r0, 0f3FC00000, 0f3F800001, 0f80000001", 0x3FC00001},
      {"mul.rn.f32 %r0, 0f3FC00000, 0f3F800001", 0x3FC00002},
      {"add.rp.f32 %r0, 0f3F800000, 0f00000001", 0x3F800001},
      {"sub.rz.f32 %r0, 0f3F800000, 0f00000001", 0x3F7FFFFF},
      {"sub.rm.f32 %r0, 0f3F800000, 0f3F800000", 0x80000000},
      {"mul.ftz.f32 %r0, 0f00800000, 0f3F000000", 0},
      {"add.sat.f32 %r0, 0f3F800000, 0f3F800000", 0x3F800000},
      {"add.rn.f32.bf16 %r0, 0x3F80, 0f3F800000", 0x40000000},
      {"div.rn.f32 %r0, 0f3F800000, 0f40400000", 0x3EAAAAAB},
      {"rcp.approx.f32 %r0, 0f40800000", 0x3E800000},
      {"rsqrt.approx.f32 %r0, 0f40800000", 0x3F000000},
      {"ex2.approx.ftz.f32 %r0, 0f40400000", 0x41000000},
      {"tanh.approx.f32 %r0, 0fFF800000", 0xBF800000},
      {"max.f32 %r0, 0f7FC00000, 0fBF800000", 0xBF800000},
      {"max.NaN.f32 %r0, 0fBF800000, 0f7FC00000", 0x7FFFFFFF},
      {"min.f32 %r0, 0f00000000, 0f80000000", 0x80000000},
      {"max.f32 %r0, 0f00000000, 0f3F800000, 0f40000000", 0x40000000},
      {"copysign.f32 %r0, 0fBF800000, 0f40000000", 0xC0000000},
      {"mul.f16x2 %r0, 0x40003C00, 0x4200C000", 0x4600C000},
      {"fma.rn.relu.bf16x2 %r0, 0x4000BF80, 0x40004000, 0", 0x40800000},
      {"mul.rn.f32x2 %d0, 0x400000003F800000, 0x4040000040000000; "
       "mov.b64 {_, %r0}, %d0",
       0x40C00000},
      {"add.f64 %d0, 0d3FF0000000000000, 0d3FF0000000000000; "
       "cvt.rn.f32.f64 %r0, %d0",
       0x40000000},
  });
}

TEST(Scalar, Conversions) {
  check({
      {"cvt.s32.s8 %r0, 0x180", 0xFFFFFF80},
      {"cvt.sat.u8.s32 %r0, -3", 0},
      {"cvt.rni.s32.f32 %r0, 0f40200000", 2},
      {"cvt.rmi.s32.f32 %r0, 0fBF000000", 0xFFFFFFFF},
      {"cvt.rzi.s32.f32 %r0, 0f7F800000", 0x7FFFFFFF},
      {"cvt.rzi.u32.f32 %r0, 0f7FC00000", 0},
      {"cvt.rpi.f32.f32 %r0, 0f3F000000", 0x3F800000},
      {"cvt.rz.f32.u32 %r0, -1", 0x4F7FFFFF},
      {"cvt.rn.f32.u64 %r0, 0x8000008000000001", 0x5F000001},
      {"cvt.rn.bf16x2.f32 %r0, 0f3F808000, 0f3F818000", 0x3F803F82},
      {"cvt.rn.relu.f16x2.f32 %r0, 0f47800000, 0fBF800000", 0x7C000000},
      {"cvt.rn.satfinite.e4m3x2.f32 %r0, 0f7F800000, 0f7FC00000", 0x7E7F},
      {"cvt.rn.satfinite.e5m2x2.f32 %r0, 0fFF800000, 0f3F800000", 0xFB3C},
      {"cvt.rn.satfinite.e2m1x2.f32 %r0, 0fC2000000, 0f40200000", 0xF4},
      {"cvt.rn.satfinite.e2m3x2.f32 %r0, 0fC2000000, 0f3F900000", 0x3F09},
      {"cvt.rn.satfinite.e3m2x2.f32 %r0, 0f7FC00000, 0fBF900000", 0x1F2C},
      {"cvt.rn.f16x2.e2m3x2 %r0, 0x3F01", 0xC7803000},
      {"cvt.rn.f16x2.e3m2x2 %r0, 0x1F21", 0x4F00AC00},
      {"cvt.rn.f16x2.e4m3x2 %r0, 0xB801", 0xBC001800},
      {"cvt.rn.f16x2.e2m1x2 %r0, 0x7A", 0x4600BC00},
      {"cvt.rp.satfinite.ue8m0x2.f32 %r0, 0f40400000, 0f00000000", 0x8100},
      {"cvt.rz.satfinite.ue8m0x2.f32 %r0, 0f40400000, 0f7F800000", 0x80FE},
      {"cvt.rn.bf16x2.ue8m0x2 %r0, 0x7F00", 0x3F800040},
  });
}

TEST(Scalar, FormatsAgreeWithApFloat) {
  const std::pair<sim::FloatFormat, const fltSemantics *> formats[] = {
      {sim::f16, &APFloat::IEEEhalf()},
      {sim::bf16, &APFloat::BFloat()},
      {sim::e5m2, &APFloat::Float8E5M2()},
      {sim::e4m3, &APFloat::Float8E4M3FN()},
      {sim::e3m2, &APFloat::Float6E3M2FN()},
      {sim::e2m3, &APFloat::Float6E2M3FN()},
      {sim::e2m1, &APFloat::Float4E2M1FN()}};
  const std::pair<sim::Rounding, RoundingMode> modes[] = {
      {sim::Rounding::Nearest, RoundingMode::NearestTiesToEven},
      {sim::Rounding::Zero, RoundingMode::TowardZero},
      {sim::Rounding::Down, RoundingMode::TowardNegative},
      {sim::Rounding::Up, RoundingMode::TowardPositive}};
  for (auto [format, semantics] : formats) {
    for (uint64_t code = 0; code < uint64_t(1) << format.bits(); ++code) {
      double value =
          APFloat(*semantics, APInt(format.bits(), code)).convertToDouble();
      ASSERT_TRUE(std::isnan(value) ? std::isnan(format.decode(code))
                                    : format.decode(code) == value)
          << format.bits() << " bits, code " << code;
      double next = format.decode(code + 1);
      if (!std::isfinite(next - value))
        continue;
      for (double fraction : {0.0, 0.3, 0.5, 0.7}) {
        double between = value + fraction * (next - value);
        for (auto [rounding, mode] : modes) {
          APFloat expected(between);
          bool inexact = false;
          expected.convert(*semantics, mode, &inexact);
          ASSERT_EQ(format.encode(between, rounding),
                    expected.bitcastToAPInt().getZExtValue())
              << format.bits() << " bits, value " << between;
        }
      }
    }
  }
}

TEST(Warp, Exchanges) {
  EXPECT_EQ(perLane("shfl.sync.idx.b32 %r0, %t, 5, 31, -1")[20], 5u);
  EXPECT_EQ(perLane("shfl.sync.idx.b32 %r0, %t, 1, 0x181F, -1")[20], 17u);
  EXPECT_EQ(perLane("shfl.sync.bfly.b32 %r0, %t, 3, 31, -1")[20], 23u);
  EXPECT_EQ(perLane("shfl.sync.up.b32 %r0, %t, 3, 0, -1")[2], 2u);
  EXPECT_EQ(perLane("shfl.sync.down.b32 %r0, %t, 3, 31, -1")[28], 31u);
  EXPECT_EQ(perLane("vote.sync.ballot.b32 %r0, !%first, -1")[7], ~1u);
  EXPECT_EQ(perLane("redux.sync.add.u32 %r0, %t, -1")[7], 496u);
  EXPECT_EQ(perLane("@%first activemask.b32 %r0")[0], 1u);
}

TEST(Warp, DivergedLanesMeetAgain) {
  // Lane t loops t times, and the join comes before the loop in the text.
  std::vector<uint32_t> output = perLane(R"(
    mov.u32 %r1, 0;
    @!%first bra loop;
  join:
    shfl.sync.bfly.b32 %r0, %r1, 31, 31, -1;
    bra end;
  loop:
    add.u32 %r1, %r1, 1;
    setp.lt.u32 %p0, %r1, %t;
    @%p0 bra loop;
    bra join;
  end:)");
  for (unsigned lane = 0; lane < 32; ++lane)
    EXPECT_EQ(output[lane], 31 - lane);
}

TEST(Warp, IndexedBranch) {
  Snippet snippet = {R"(
    and.b32 %r1, %t, 1;
    table: .branchtargets even, odd;
    brx.idx %r1, table;
    even: st.global.u32 [%mine], 2; ret;
    odd: st.global.u32 [%mine], 3;)"};
  std::vector<uint32_t> output = snippet.output();
  EXPECT_EQ(output[4], 2u);
  EXPECT_EQ(output[5], 3u);
  EXPECT_TRUE(snippet.with("%t, 1", "%t, 3").reports("branch target 2 of 2"));
}

TEST(Warp, ReportsBrokenConvergence) {
  EXPECT_TRUE(Snippet{"bar.warp.sync 1;"}.reports("not in its member mask"));
  EXPECT_TRUE(Snippet{"@%first bar.sync 0;"}.reports("lanes 0xfffffffe skip"));
  EXPECT_TRUE(Snippet{"bar.sync %t;"}.reports("must agree on an operand"));
  EXPECT_TRUE(
      Snippet{"@%first bra other; bar.sync 0; ret; other: bar.sync 0;"}.reports(
          "waits for lanes 0xfffffffe of its warp"));
  EXPECT_TRUE(Snippet{"trap;"}.reports("the kernel traps"));
}

} // namespace
