// Asynchronous copies.

#include "test/simulator/unit/Snippet.h"

using namespace llvm;
using namespace scalemm;

namespace {

const std::string tensorLoad = "cp.async.bulk.tensor.2d.shared::cluster.global."
                               "mbarrier::complete_tx::bytes"
                               " [%smem], [%map, {32, 16}], [%bar];";

/// Loads the box in the tensor's far corner, and copies it to the output.
Snippet loadCorner() {
  return {R"(
    @%first mbarrier.init.shared.b64 [%bar], 1;
    barrier.cluster.arrive; barrier.cluster.wait;
    @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 1024;
    and.pred %p0, %first, %rank0;
    @%p0 )" + tensorLoad +
              waitFor("%bar") + R"(
    mad.lo.u32 %r0, %t, 4, %smem;
    ld.shared.u32 %r1, [%r0];
    st.global.u32 [%mine], %r1;)",
          256};
}

uint32_t cornerWord(unsigned row, unsigned column) {
  return row < 4 && column < 16 ? (16 + row) * 48 + 32 + column : 0;
}

TEST(TensorLoad, FillsWithZerosAndSwizzles) {
  Snippet snippet = loadCorner();
  std::vector<uint32_t> plain = snippet.output();
  snippet.map.swizzleBytes = 128;
  std::vector<uint32_t> swizzled = snippet.output();
  for (unsigned row = 0; row < 8; ++row) {
    for (unsigned column = 0; column < 32; ++column) {
      EXPECT_EQ(plain[32 * row + column], cornerWord(row, column));
      EXPECT_EQ(swizzled[32 * row + (column ^ 4 * row)],
                cornerWord(row, column));
    }
  }
}

TEST(TensorLoad, PadsFourBitDataWithPoison) {
  Snippet snippet = loadCorner().with("1024", "512").with("32, 16", "128, 0");
  snippet.map = {14, 2, 0, {256, 8}, {128}, {128, 8}, 0};
  std::vector<uint32_t> output = snippet.output();
  output.resize(6);
  EXPECT_EQ(output,
            (std::vector<uint32_t>{16, 17, poisonWord, poisonWord, 18, 19}));
}

TEST(TensorLoad, PadsSixBitDataWithPoison) {
  Snippet snippet = loadCorner().with("1024", "768").with("32, 16", "128, 0");
  snippet.map = {15, 2, 0, {256, 8}, {192}, {128, 8}, 0};
  std::vector<uint32_t> output = snippet.output();
  output.resize(5);
  EXPECT_EQ(output, (std::vector<uint32_t>{24, 25, 26, poisonWord, 27}));
}

TEST(TensorLoad, StaysInItsCtaOnSm120) {
  Snippet snippet = loadCorner();
  snippet.arch = Arch::Sm120f;
  EXPECT_TRUE(snippet.reports("sm_120f has no bulk loads to shared::cluster"));
  EXPECT_EQ(snippet.lax().output()[33], cornerWord(1, 1));
  snippet = snippet.with("shared::cluster", "shared::cta");
  EXPECT_EQ(snippet.output()[33], cornerWord(1, 1));
  snippet = snippet.with("bytes", "bytes.multicast::cluster");
  EXPECT_TRUE(snippet.reports("no multicast"));
  EXPECT_TRUE(snippet.lax().reports("a multicast must name shared::cluster"));
}

TEST(TensorLoad, Multicasts) {
  Snippet snippet = loadCorner()
                        .with("bytes", "bytes.multicast::cluster")
                        .with("}], [%bar]", "}], [%bar], 3");
  snippet.ctas = 2;
  EXPECT_EQ(snippet.output()[256 + 33], cornerWord(1, 1));
  EXPECT_TRUE(snippet.with("[%bar], 3", "[%bar], 1").reports("deadlock"));
  EXPECT_TRUE(snippet.with("[%bar], 3", "[%bar], 7").reports("CTA mask 0x7"));
}

TEST(TensorLoad, ReportsMisuse) {
  Snippet good = loadCorner();
  EXPECT_TRUE(good.without(waitFor("%bar")).reports("race on shared address"));
  EXPECT_TRUE(good.with(waitFor("%bar"), "bar.sync 0;")
                  .reports("may still be in flight"));
  EXPECT_TRUE(good.with("1024", "2048").reports("1024 bytes pending"));
  // The phase ends, and the CTA waits for another, before the copy lands.
  EXPECT_TRUE(
      good.without(
              "@%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 1024;")
          .with(waitFor("%bar"),
                "@%first mbarrier.arrive.shared.b64 _, [%bar];" +
                    waitFor("%bar") + waitFor("%bar", 1))
          .reports("too few bytes were expected"));
  EXPECT_TRUE(good.with("[%smem],", "[%smem + 64],").reports("misaligned"));
  EXPECT_TRUE(
      good.with("[%smem],", "[%smem + 32640],").reports("out of bounds"));
  EXPECT_TRUE(good.with("{32,", "{33,").reports("inner coordinate 33"));
  EXPECT_TRUE(good.with("[%map,", "[%in,").reports("not that of an encoded"));
  EXPECT_TRUE(good.with("2d", "1d").with("32, 16", "0").reports("rank is 2"));
  EXPECT_TRUE(good.with(waitFor("%bar"), "exit;").reports("be outstanding"));

  Snippet remote = good.with("@%p0 cp", "mapa.shared::cluster.u32 %smem, "
                                        "%smem, 1; @%p0 cp");
  remote.ctas = 2;
  EXPECT_TRUE(remote.reports("rank 1 cannot signal an mbarrier of rank 0"));

  Snippet overlong = good;
  overlong.map.strides[0] = 1024;
  EXPECT_TRUE(overlong.reports("of an allocation of 16384 bytes"));
  overlong.map.box = {256, 256};
  EXPECT_TRUE(overlong.reports("exceeds shared memory"));
}

TEST(TensorMap, FollowsTheDriversRules) {
  const std::pair<TensorMapSpec, const char *> cases[] = {
      {{99, 1, 0, {16}, {}, {16}}, "data type 99"},
      {{0, 6, 0, {16}, {}, {16}}, "the rank is 6"},
      {{0, 1, 8, {16}, {}, {16}}, "address 0x8 is not a multiple of 16"},
      {{0, 1, 0, {0}, {}, {16}}, "extent 0 is 0"},
      {{0, 1, 0, {16}, {}, {272}}, "box extent 0 is 272"},
      {{0, 2, 0, {16, 2}, {24}, {16, 1}}, "stride 1 is 24"},
      {{0, 1, 0, {16}, {}, {8}}, "not a multiple of 16 bytes"},
      {{0, 1, 0, {16}, {}, {16}, 48}, "no swizzle of 48"},
      {{0, 1, 0, {16}, {}, {128}, 64}, "exceeds the swizzle"},
      {{0, 1, 0, {16}, {}, {32}, 64}, "is not modelled"},
      {{13, 1, 0, {33}, {}, {32}}, "is odd"},
      {{14, 1, 0, {192}, {}, {128}}, "not 128 and 192"},
      {{14, 1, 16, {128}, {}, {128}}, "not a multiple of 32"},
  };
  TensorMap map;
  for (const auto &[spec, text] : cases) {
    std::string message = toString(createSimulator({})->encode(spec, map));
    EXPECT_TRUE(StringRef(message).contains(text)) << text << ": " << message;
  }
  EXPECT_EQ(toString(createSimulator({Arch::Sm90a})
                         ->encode({14, 1, 0, {128}, {}, {128}}, map)),
            "illegal tensor map: sm_90a has no data type 14");
}

/// Stores 1000 + t from each thread to the tensor's far corner.
Snippet storeCorner() {
  Snippet snippet = {R"(
    mad.lo.u32 %r0, %t, 4, %smem;
    add.u32 %r1, %t, 1000;
    st.shared.u32 [%r0], %r1;
    fence.proxy.async;
    bar.sync 0;
    @!%first exit;
    cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {32, 16}], [%smem];
    cp.async.bulk.commit_group;
    cp.async.bulk.wait_group.read 0;
    st.shared.u32 [%r0], 0;)",
                     256};
  snippet.mapsOutput = true;
  return snippet;
}

TEST(TensorStore, ClipsAndReduces) {
  std::vector<uint32_t> stored = storeCorner().output();
  std::vector<uint32_t> added =
      storeCorner()
          .with("async.bulk.tensor", "reduce.async.bulk.tensor.add")
          .output();
  for (unsigned word = 0; word < Snippet::outputWords; ++word) {
    unsigned row = word / 48 - 16, column = word % 48 - 32;
    bool inside = row < 4 && column < 16;
    uint32_t value = 1000 + 32 * row + column;
    EXPECT_EQ(stored[word], inside ? value : poisonWord);
    EXPECT_EQ(added[word], inside ? value + poisonWord : poisonWord);
  }
}

TEST(TensorStore, ReportsMisuse) {
  Snippet good = storeCorner();
  EXPECT_TRUE(good.without("fence.proxy.async;")
                  .reports("missing fence.proxy.async between the write at PTX "
                           "line 7"));
  EXPECT_TRUE(good.with("read 0", "read 1").reports("may still be in flight"));
  EXPECT_TRUE(good.without("cp.async.bulk.commit_group;").reports("in flight"));
  EXPECT_TRUE(good.with("cp.async.bulk.wait", "exit; cp.async.bulk.wait")
                  .reports("may be outstanding"));
  EXPECT_TRUE(good.with("fence.proxy", "@%first fence.proxy")
                  .reports("missing fence.proxy.async"));
  EXPECT_TRUE(good.with("{32, 16}", "{32, -1}").reports("negative"));
}

TEST(TensorStore, CompletesLate) {
  Snippet snippet = storeCorner().with(
      "st.shared.u32 [%r0], 0;",
      "ld.global.u32 %r2, [%out + 3200]; st.global.u32 [%out], %r2;");
  unsigned stale = 0;
  for (uint64_t seed = 1; seed <= 16; ++seed)
    stale += snippet.run(seed).output[0] == poisonWord;
  EXPECT_GT(stale, 0u);
  EXPECT_EQ(snippet.without(".read").output()[0], 1000u);
}

TEST(BulkCopy, CopiesBytes) {
  Snippet snippet = loadCorner()
                        .without("tensor.2d.")
                        .with("[%map, {32, 16}]", "[%in + 16], 1024");
  EXPECT_EQ(snippet.output()[255], 259u);
  EXPECT_TRUE(snippet.with("16], 1024", "16], 1020").reports("the size 1020"));
}

TEST(AsyncCopy, IsAwaitedByGroupOrByBarrier) {
  const std::string group = "cp.async.commit_group; cp.async.wait_group 0;";
  Snippet snippet = {R"(
    @%first mbarrier.init.shared.b64 [%bar], 32;
    mad.lo.u32 %r0, %t, 4, %smem;
    mad.wide.u32 %d0, %t, 4, %in;
    selp.u32 %r2, 0, 4, %first;
    cp.async.ca.shared.global [%r0], [%d0 + 40], 4, %r2;)" +
                     group + R"(
    ld.shared.u32 %r1, [%r0];
    st.global.u32 [%mine], %r1;)"};
  std::vector<uint32_t> output = snippet.output();
  EXPECT_EQ(output[0], 0u);
  EXPECT_EQ(output[31], 41u);
  Snippet signalled =
      snippet.with(group, "cp.async.mbarrier.arrive.noinc.shared.b64 [%bar];" +
                              waitFor("%bar"));
  EXPECT_EQ(signalled.output(), output);
  EXPECT_TRUE(signalled.without(".noinc").reports("deadlock"));
  EXPECT_TRUE(snippet.with("group 0", "group 1").reports("in flight"));
  EXPECT_TRUE(snippet.with("0, 4,", "0, 8,").reports("reads 8 bytes"));
}

} // namespace
