// The rules of mma.sync. The layouts of its fragments are the business of the
// calibration tests.

#include "test/simulator/unit/Snippet.h"

#include <cmath>

using namespace llvm;
using namespace scalemm;

namespace {

/// Adds to 1 the product of an A and a B whose registers all hold one word.
Snippet multiply(const std::string &modifiers, const std::string &a,
                 const std::string &b, const std::string &scales = "") {
  return {"mov.b32 %r0, " + a + "; mov.b32 %r1, " + b + R"(;
    mov.b32 %r2, 0f3F800000;
    and.b32 %r3, %t, 3; mad.lo.u32 %r3, %r3, 0x04040404, 0x8281807F;
    mma.sync.aligned.row.col.)" +
              modifiers + R"( {%r4, %r5, %r6, %r7}, {%r0, %r0, %r0, %r0},
        {%r1, %r1}, {%r2, %r2, %r2, %r2})" +
              scales + R"(;
    st.global.u32 [%mine], %r4; st.global.u32 [%mine + 128], %r6;)",
          32, 1, Arch::Sm120f};
}

/// In row 0, or in row 8.
float sumOf(const Snippet &snippet, bool lower = false) {
  return bit_cast<float>(snippet.output()[lower ? 32 : 0]);
}

Snippet on(Arch arch, Snippet snippet) {
  snippet.arch = arch;
  return snippet;
}

TEST(WarpMma, SumsFp8InFullOnHopperToo) {
  Snippet fp8 =
      multiply("m16n8k32.f32.e4m3.e5m2.f32", "0x01010101", "0x1C1C1C1C");
  for (Arch arch : {Arch::Sm120f, Arch::Sm90aSync})
    EXPECT_EQ(sumOf(on(arch, fp8)), 1 + 32 * 0x1p-9f * 0x1p-8f);
}

TEST(WarpMma, RoundsTowardZero) {
  // The sum is 1 + 1.5 * 2^-23.
  EXPECT_EQ(
      sumOf(multiply("m16n8k16.f32.bf16.bf16.f32", "0x3FC03FC0", "0x32003200")),
      1 + 0x1p-23f);
}

TEST(WarpMma, ChecksThePaddingOfContainers) {
  Snippet good = multiply("m16n8k32.kind::f8f6f4.f32.e2m1.e3m2.f32",
                          "0x1C1C1C1C", "0x2C2C2C2C");
  EXPECT_EQ(sumOf(good), 1 - 32 * 6);
  EXPECT_EQ(sumOf(good.with("e3m2", "e2m3")), 1 - 32 * 6 * 1.5);
  EXPECT_TRUE(good.with("0x1C1C1C1C", "0x1C071C1C")
                  .reports("A has padding bits that are not zero: e2m1 takes "
                           "bits 2 to 5"));
  EXPECT_TRUE(good.with("0x1C1C1C1C", "0x1C1C1C5C").reports("A has padding"));
  EXPECT_TRUE(
      good.with("0x2C2C2C2C", "0xAC2C2C2C").reports("e3m2 takes bits 0 to 5"));
}

/// Byte b of lane 4g + q of %r3 is the scale 2^(4q + b).
Snippet scaled(const std::string &selectors) {
  return multiply("m16n8k32.kind::mxf8f6f4.block_scale.f32.e4m3.e4m3.f32.ue8m0",
                  "0x38383838", "0x38383838", selectors);
}

TEST(WarpMma, SelectsScales) {
  Snippet a = scaled(", %r3, {3, 1}, 127, {0, 0}");
  EXPECT_EQ(sumOf(a), 1 + 32 * 0x1p11f);
  EXPECT_EQ(sumOf(a, /*lower=*/true), 1 + 32 * 0x1p15f);
  EXPECT_EQ(sumOf(scaled(", 127, {0, 0}, %r3, {1, 3}")), 1 + 32 * 0x1p13f);
  EXPECT_TRUE(std::isnan(sumOf(scaled(", 255, {0, 0}, 127, {0, 0}"))));

  Snippet mxfp4 =
      multiply("m16n8k64.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0",
               "0x22222222", "0x22222222", ", %r3, {2, 0}, %r3, {0, 1}");
  EXPECT_EQ(sumOf(mxfp4), 1 + 32 * (4 * 16 + 8 * 32));
  EXPECT_TRUE(mxfp4.with("{2, 0}", "{1, 0}")
                  .reports("A's byte id 1 is not a multiple of 2"));
}

TEST(WarpMma, ReportsMisuse) {
  Snippet good = scaled(", %r3, {0, 0}, %r3, {1, 0}");
  EXPECT_TRUE(good.with("{0, 0}", "{0, 2}").reports("thread id 2 is not"));
  EXPECT_TRUE(good.with("{1, 0}", "{1, 4}").reports("B's thread id 4"));
  EXPECT_TRUE(good.with("{1, 0}", "{4, 0}").reports("B's byte id 4"));
  EXPECT_TRUE(good.with("{1, 0}", "{%t, 0}").reports("agree on B's scale"));
  EXPECT_TRUE(good.with("mma.", "@%first exit; mma.").reports("whole warp"));
  EXPECT_TRUE(good.with("row.col", "col.row").reports("must be .row.col"));
  EXPECT_TRUE(good.with("k32", "k64").reports("modifier .m16n8k32"));
  EXPECT_TRUE(good.with("ue8m0", "ue4m3").reports("modifier .ue8m0"));
  for (Arch arch : {Arch::Sm90aSync, Arch::Sm100a})
    EXPECT_TRUE(on(arch, good).reports("has no mma.sync of kind::mxf8f6f4"));
}

} // namespace
