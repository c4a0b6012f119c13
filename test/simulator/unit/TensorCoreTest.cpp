// The rules of wgmma and tcgen05. Their layouts are the business of the
// calibration tests, so every operand here holds one value throughout.

#include "runtime/simulator/instructions/MultiplyAdd.h"
#include "test/simulator/unit/Snippet.h"

#include <cmath>

using namespace llvm;
using namespace scalemm;

namespace {

/// Fills 16 KiB with e4m3 ones, from 128 threads.
const std::string fillWithOnes = R"(
    mad.lo.u32 %r0, %t, 128, %smem;
    add.u32 %r1, %r0, 128;
  fill:
    st.shared.u32 [%r0], 0x38383838;
    add.u32 %r0, %r0, 4;
    setp.lt.u32 %p0, %r0, %r1;
    @%p0 bra fill;
    fence.proxy.async;)";

uint32_t bitsOf(float value) { return bit_cast<uint32_t>(value); }

Snippet twoWgmmas() {
  return {fillWithOnes + R"(
    bar.sync 0;
    mov.b64 %d0, 0x4000004000000040;
    mov.b32 %r8, 0x40404040;
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3
        {%r4, %r5, %r6, %r7}, %d0, %d0, 0, 1, 1;
    mov.b32 %r9, %r4;
    wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3
        {%r9, %r5, %r6, %r7}, {%r8, %r8, %r8, %r8}, %d0, 1, -1, 1;
    wgmma.commit_group.sync.aligned;
    wgmma.wait_group.sync.aligned 0;
    st.global.u32 [%mine], %r9;)",
          128, 1, Arch::Sm90a};
}

TEST(Wgmma, Accumulates) { EXPECT_EQ(twoWgmmas().output()[127], bitsOf(-32)); }

TEST(Wgmma, ReportsMisuse) {
  Snippet good = twoWgmmas();
  auto beforeCommit = [&](const std::string &code) {
    return good.with("wgmma.commit", code + "wgmma.commit");
  };
  EXPECT_TRUE(good.with("aligned 0", "aligned 1")
                  .reports("%r9 belongs to a wgmma in flight"));
  EXPECT_TRUE(good.without("wgmma.commit_group.sync.aligned;").reports("%r9"));
  EXPECT_TRUE(beforeCommit("not.b32 %r8, %r8;").reports("%r8 belongs"));
  EXPECT_TRUE(good.with("{%r8,", "{%r9,").reports("%r9 belongs"));
  EXPECT_TRUE(beforeCommit("bar.sync 0; @%first st.shared.u32 [%smem], 0;")
                  .reports("may still be in flight"));
  EXPECT_TRUE(good.without("wgmma.fence.sync.aligned;")
                  .reports("missing wgmma.fence before the first"));
  EXPECT_TRUE(good.with("mov.b32 %r9, %r4;", "not.b32 %r8, %r8;")
                  .reports("missing wgmma.fence after an access to %r8"));
  EXPECT_TRUE(good.without("fence.proxy.async;").reports("fence.proxy.async"));
  EXPECT_TRUE(
      good.with("0x40000040", "0x40004040").reports("bit 46 must be 0"));
  EXPECT_TRUE(good.with("00000040;", "00003040;").reports("out of bounds"));
  EXPECT_TRUE(good.with("mov.b64 %d0, 0x4000004000000040", "mov.b64 %d0, %mine")
                  .reports("agree on a descriptor"));
  EXPECT_TRUE(good.with("m64n8k32", "m64n12k32").reports("the shape must be"));
  EXPECT_TRUE(good.with("e4m3.e4m3", "e4m3.f16").reports("only FP8, f16"));
  EXPECT_TRUE(good.with("0, 1, 1;", "0, 2, 1;").reports("must be 1 or -1"));
  EXPECT_TRUE(good.with("k32.f32.e4m3.e4m3", "k16.f32.f16.f16")
                  .with("0, 1, 1;", "0, 1, 1, 0, 1;")
                  .reports("transposed operands"));
  good.threads = 96;
  EXPECT_TRUE(good.reports("whole warpgroup"));
}

float alignedSum(float accumulator, double term, unsigned fractionBits) {
  sim::MultiplyAdd mma(1, 1, 16);
  mma.d = {accumulator};
  mma.a.assign(16, term);
  mma.b.assign(16, 1);
  mma.runAligned(sim::e4m3, sim::e4m3, fractionBits);
  return mma.d[0];
}

TEST(Wgmma, TruncatesEachTerm) {
  EXPECT_EQ(alignedSum(8192, 1.5, 13), 8192 + 16);
  EXPECT_EQ(alignedSum(8192, -1.5, 13), 8192 - 16);
  EXPECT_EQ(alignedSum(16384, 1.5, 13), 16384);
  EXPECT_EQ(alignedSum(16384, 1.5, 25), 16384 + 24);
  // The sum 16399 has 14 fraction bits, of which 13 are kept.
  EXPECT_EQ(alignedSum(16383, 1, 13), 16398);
  EXPECT_EQ(alignedSum(0, 0, 13), 0);
  EXPECT_EQ(alignedSum(1, -INFINITY, 13), -INFINITY);
  EXPECT_TRUE(std::isnan(alignedSum(NAN, 1, 13)));
}

const std::string before = "tcgen05.fence::before_thread_sync;";
const std::string after = "tcgen05.fence::after_thread_sync;";
const std::string mma =
    "@%first tcgen05.mma.cta_group::1.kind::f8f6f4 [%r2], %d0, %d0, "
    "0x08020010, 0;";
const std::string commit = "@%first tcgen05.commit.cta_group::1.mbarrier::"
                           "arrive::one.shared::cluster.b64 [%bar];";
const std::string allocate = "@%warp0 tcgen05.alloc.cta_group::1.sync.aligned."
                             "shared::cta.b32 [%bar + 8], 32;";
const std::string deallocate =
    "@%warp0 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r2, 32;";

/// A 128x8x32 MMA that is read out, and then a second into the same columns.
Snippet twoMmas() {
  return {fillWithOnes + allocate + R"(
    @%first mbarrier.init.shared.b64 [%bar], 1;
    bar.sync 0;
    ld.shared.u32 %r2, [%bar + 8];
    mov.b64 %d0, 0x4000404000000040;)" +
              mma + commit + waitFor("%bar", 0) + after + R"(
    mad.lo.u32 %r3, %warp, 0x200000, %r2;
    tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r4}, [%r3 + 7];
    st.global.u32 [%mine], %r4;
    tcgen05.wait::ld.sync.aligned;)" +
              before + "bar.sync 1;" + after + mma + commit +
              waitFor("%bar", 1) + deallocate,
          128};
}

TEST(Tcgen05, Multiplies) {
  EXPECT_EQ(twoMmas().output()[127], bitsOf(32));
  EXPECT_EQ(twoMmas().with("0x08020010", "0x08022010").output()[0],
            bitsOf(-32));
  EXPECT_TRUE(std::isnan(
      bit_cast<float>(twoMmas().with("0010, 0;", "0010, 1;").output()[0])));
}

TEST(Tcgen05, PutsSixtyFourRowsInHalfOfEachWarpsLanes) {
  Snippet lower = twoMmas().with("0x08020010", "0x04020010");
  Snippet upper = lower.with("[%r2]", "[%r2 + 0x100000]");
  for (const auto &[snippet, half] : {std::pair{lower, 0u}, {upper, 1u}}) {
    std::vector<uint32_t> output = snippet.output();
    for (unsigned lane = 0; lane < 128; ++lane)
      EXPECT_EQ(output[lane], lane / 16 % 2 == half ? bitsOf(32) : poisonWord);
  }
  EXPECT_TRUE(lower.with("[%r2]", "[%r2 + 0x200000]").reports("name lane 0"));
}

TEST(Tcgen05, ReportsMissingWaitsAndFences) {
  Snippet good = twoMmas();
  EXPECT_TRUE(
      good.with(waitFor("%bar", 0), "bar.sync 2;").reports("race on lane"));
  EXPECT_TRUE(good.without("tcgen05.wait::ld.sync.aligned;")
                  .reports("(tcgen05.ld.sync.aligned.32x32b.x1.b32), warp 0 of "
                           "CTA 0 may still be in flight"));
  EXPECT_TRUE(good.without(waitFor("%bar", 1)).reports("in flight"));
  EXPECT_TRUE(good.without(commit).reports("deadlock"));
  EXPECT_TRUE(good.without("fence.proxy.async;").reports("fence.proxy.async"));
  EXPECT_TRUE(
      good.without(before).reports("fence::before_thread_sync between"));
  EXPECT_TRUE(good.without(after).reports("fence::after_thread_sync between"));
  EXPECT_TRUE(
      good.with("1;" + after, "1;").reports("fence::after_thread_sync"));
  EXPECT_EQ(good.without(before).without(after).lax().output(), good.output());
}

TEST(Tcgen05, ReportsTensorMemoryMisuse) {
  Snippet good = twoMmas();
  EXPECT_TRUE(good.without(deallocate).reports("without freeing the 32"));
  EXPECT_TRUE(good.with("%r2, 32;", "%r2, 64;").reports("is no allocation"));
  EXPECT_TRUE(good.with("8], 32;", "8], 48;").reports("not a power of two"));
  EXPECT_TRUE(good.with("%r3 + 7", "%r3 + 32").reports("column 32 of"));
  EXPECT_TRUE(good.with("0x200000", "0").reports("can reach only lanes"));
  EXPECT_TRUE(
      good.with("[%r2]", "[%r2 + 0x10000]").reports("must name lane 0"));
  EXPECT_TRUE(good.with(allocate, allocate + allocate)
                  .with("8], 32;@", "8], 512;@")
                  .reports("waits for free columns"));
  EXPECT_TRUE(good.with(allocate, allocate + allocate)
                  .with("8], 32;\n", "8], 64;\n")
                  .reports("after a smaller allocation"));
  EXPECT_TRUE(good.with(allocate, "tcgen05.relinquish_alloc_permit.cta_group::"
                                  "1.sync.aligned;" +
                                      allocate)
                  .reports("allocates after"));
}

TEST(Tcgen05, PairsAllocateTogether) {
  Snippet pair = Snippet{allocate + "mov.u32 %r2, 0;" + deallocate, 32, 2}
                     .with("::1", "::2")
                     .with("::1", "::2");
  EXPECT_EQ(pair.run().report, "");
  EXPECT_TRUE(pair.with("@%warp0", "@!%rank0 exit;").reports("the peer CTA"));
  pair.ctas = 1;
  EXPECT_TRUE(pair.reports("a cluster of an even size"));
}

TEST(Tcgen05, ReportsIllegalDescriptors) {
  const std::pair<const char *, const char *> cases[] = {
      {"0x08020050", "bit 6 is reserved"},
      {"0x88020010", "bit 31 is reserved or not modelled"},
      {"0x08028190", "MN-major e2m3 is illegal"},
      {"0x08030010", "N is 8, not a multiple of 16"},
      {"0x08020110", "the operand types 2 and 0"},
      {"0x10020010", "M is 256"},
      {"0x08000010", "N is 0"},
      {"0x08020000", "the result type is 0"},
  };
  Snippet good = twoMmas();
  for (auto [descriptor, message] : cases)
    EXPECT_TRUE(good.with("0x08020010", descriptor).reports(message));
  EXPECT_TRUE(
      good.with("0x40004040", "0x40000040").reports("bit 46 must be 1"));
  EXPECT_TRUE(
      good.with("0x40004040", "0x40104040").reports("bit 52 must be 0"));
  EXPECT_TRUE(
      good.with("00000040;", "00000047;").reports("runs past the width"));
  EXPECT_TRUE(good.with("00000040;", "00000041;")
                  .with("0x08020010", "0x08028010")
                  .reports("runs past the width"));
  EXPECT_TRUE(good.with("0010, 0;", "0010, {1, 0, 0, 0}, 0;")
                  .reports("disabled output lanes"));
}

TEST(Tcgen05, ScalesBlocks) {
  // Scale id 1 picks 2 for A, and scale id 2 picks 4 for B.
  const std::string store = R"(
    mad.lo.u32 %r3, %warp, 0x200000, %r2;
    mov.b32 %r5, 0xFF8180FF;
    tcgen05.st.sync.aligned.32x32b.x4.b32 [%r3 + 8], {%r5, %r5, %r5, %r5};
    tcgen05.wait::st.sync.aligned;)";
  Snippet good = twoMmas().with(
      mma, store + before + "bar.sync 2;" + after +
               "@%first tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale "
               "[%r2], %d0, %d0, 0x28820020, [%r2 + 8], [%r2 + 10], 0;");
  EXPECT_EQ(good.output()[127], bitsOf(32 * 2 * 4));
  EXPECT_TRUE(good.without("tcgen05.wait::st.sync.aligned;").reports("flight"));
  EXPECT_TRUE(good.with("0x28820020", "0x24820020").reports("M is 64"));
  EXPECT_TRUE(good.with("0x28820020", "0x28020020").reports("need ue8m0"));
  EXPECT_TRUE(good.with("mxf8f6f4", "mxf4")
                  .with("0x28820020", "0x288204A0")
                  .reports("the scale id 1 is not a multiple of 2"));
  EXPECT_TRUE(good.with("%r2 + 10", "%r2 + 9").reports("misaligned: scales"));
  EXPECT_TRUE(good.with("0xFF8180FF", "%warp").reports("B's scales differ"));
}

TEST(Tcgen05, TakesNinetySixElementsOnSm103) {
  // A pair of elements is 0 and 1.5. Both scale ids are 3, so each row's scales
  // are 2 and, four columns on, 4 and 8.
  const std::string store = R"(
    mad.lo.u32 %r3, %warp, 0x200000, %r2;
    mov.b32 %r5, 0x80FFFFFF; mov.b32 %r6, 0xFFFF8281;
    tcgen05.st.sync.aligned.32x32b.x8.b32 [%r3 + 16],
        {%r5, %r5, %r5, %r5, %r6, %r6, %r6, %r6};
    tcgen05.wait::st.sync.aligned;
    mov.b64 %d1, 0x4010404000400047;)";
  Snippet good = twoMmas().with(
      mma,
      store + before + "bar.sync 2;" + after +
          "@%first tcgen05.mma.cta_group::1.kind::mxf4.block_scale.block32 "
          "[%r2], %d1, %d1, 0xE88404B0, [%r2 + 16], [%r2 + 16], 0;");
  EXPECT_TRUE(good.reports("bit 31 is reserved"));
  good.arch = Arch::Sm103a;
  EXPECT_EQ(good.output()[127], bitsOf(16 * 1.5 * 1.5 * (4 + 16 + 64)));
  EXPECT_TRUE(good.with("0x40104040", "0x40004040").reports("runs past"));
  EXPECT_TRUE(
      good.with("0x40104040", "0x80104040").reports("128-byte swizzle"));
  EXPECT_TRUE(good.with("0xE88404B0", "0x088404A0").reports("needs K = 96"));
  EXPECT_TRUE(good.with("00400047", "00410047").reports("start of a row"));
  EXPECT_TRUE(good.with("block32", "scale_vec::2X").reports("not .scale_vec"));
  EXPECT_TRUE(
      good.with("mxf4.block_scale.block32", "mxf4nvf4.block_scale.block16")
          .reports("the scale id 3 is not a multiple of 2"));
}

} // namespace
