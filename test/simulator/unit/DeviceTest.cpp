// Loading, launching and ordinary memory.

#include "test/simulator/unit/Snippet.h"
#include "llvm/ADT/StringExtras.h"

#include <map>
#include <random>

using namespace llvm;
using namespace scalemm;

namespace {

testing::AssertionResult failsWith(Error error, StringRef text) {
  std::string message = toString(std::move(error));
  return testing::AssertionResult(StringRef(message).contains(text)) << message;
}

TEST(Launch, GivesEachSpecialRegisterItsValue) {
  // As thread 37 of the second CTA sees them.
  const std::map<StringRef, uint32_t> values = {
      {"%tid.x", 37},           {"%tid.y", 0},
      {"%ntid.x", 64},          {"%ctaid.x", 1},
      {"%nctaid.x", 2},         {"%clusterid.x", 0},
      {"%nclusterid.x", 1},     {"%cluster_ctaid.x", 1},
      {"%cluster_nctaid.x", 2}, {"%cluster_ctarank", 1},
      {"%cluster_nctarank", 2}, {"%laneid", 5},
      {"%warpid", 1},           {"%dynamic_smem_size", Snippet::sharedBytes},
  };
  for (auto [name, value] : values) {
    Snippet snippet = {
        ("mov.u32 %r0, " + name + "; st.global.u32 [%mine], %r0;").str(), 64,
        2};
    EXPECT_EQ(snippet.output()[64 + 37], value) << name.str();
  }
}

TEST(Load, NamesWhatItCannotRun) {
  const std::pair<const char *, const char *> cases[] = {
      {"\nfrobnicate;", "PTX line 5 (frobnicate): unknown instruction"},
      {"add.cc.u32 %r0, 1, 2;", "the modifier .cc is not modelled"},
      {"mul.u32 %r0, 1, 2;", "expected the modifier .lo or .hi or .wide"},
      {"add.u24 %r0, 1, 2;", "expected a type"},
      {"add.u32 %r0, 1;", "operand 3 must be one value"},
      {"add.u32 %r0, 1, 2, 3;", "expected 3 operands, found 4"},
      {"add.u32 1, 2, 3;", "operand 1 cannot be written"},
      {"add.u32 %r64, 1, 2;", "PTX line 4: unknown name '%r64'"},
      {"ld.global.v2.u32 %r0, [%in];", "operand 1 must be 2 values"},
      {"cp.async.wait_group %r0;", "must be a literal"},
      {"{ inner: } bra inner;", "unknown label 'inner'"},
      {"twice: twice:", "defined twice"},
      {".const .b32 x;", "the directive '.const' is not modelled"},
      {".local .b8 x[99999999];", "too large"},
      {".local .b8 x[99999];", "99999 bytes of local memory"},
      {".shared .b8 x[999999]; .shared .b8 y[999999];", "'y' does not fit"},
      {"{", "expected '}', found the end of the text"},
      {"wgmma.fence.sync.aligned;", "sm_100a has no wgmma"},
      {"setmaxnreg.inc.sync.aligned.u32 100;", "a multiple of 8"},
      {"tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;"
       "tcgen05.relinquish_alloc_permit.cta_group::2.sync.aligned;",
       "must agree on the CTA group"},
  };
  for (auto [body, message] : cases)
    EXPECT_TRUE(Snippet{body}.reports(message)) << body;
}

TEST(Load, RefusesWhatTheChipLacks) {
  const std::tuple<Arch, const char *, const char *> cases[] = {
      {Arch::Sm90a, "tcgen05.wait::ld.sync.aligned;", "sm_90a has no tcgen05"},
      {Arch::Sm120f, "tcgen05.wait::ld.sync.aligned;", "has no tcgen05"},
      {Arch::Sm120f, "wgmma.fence.sync.aligned;", "sm_120f has no wgmma"},
      {Arch::Sm90aSync, "cvt.rn.f16x2.e2m3x2 %r0, 0;", "sm_90a has no e2m3x2"},
      {Arch::Sm90aSync, "add.f32x2 %d0, 0, 0;", "sm_90a has no f32x2"},
      {Arch::Sm90aSync,
       "ldmatrix.sync.aligned.m8n16.x1.b8x16.b4x16_p64 {%r0}, [0];",
       "sm_90a has no ldmatrix of 4 and 6 bits"},
  };
  for (auto [arch, body, message] : cases)
    EXPECT_TRUE((Snippet{body, 32, 1, arch}.reports(message))) << body;
  EXPECT_TRUE((Snippet{"", 32, 9, Arch::Sm120f}.reports("1 to 8 CTAs")));
  std::string ptx = Snippet{"", 32, 1, Arch::Sm120f}.ptx();
  auto device = createSimulator({Arch::Sm120f});
  EXPECT_EQ(toString(device->load({"k", ptx, {}, 101376}).takeError()), "");
  EXPECT_TRUE(failsWith(device->load({"k", ptx, {}, 101377}).takeError(),
                        "at most 101376"));
}

TEST(Load, RefusesFormsThatAreNotModelled) {
  const std::pair<const char *, const char *> cases[] = {
      {"add.u32 %r0, 1, 0x;", "expected a number, found '0x'"},
      {"shl.u16x2 %r0, 1, 2;", "expected a scalar integer type"},
      {"add.s32.f32 %r0, 1, 2;", "expected a float type"},
      {"add.rz.f64 %d0, 1, 2;", "directed rounding of f64"},
      {"mov.b16 {%b0, %b1, %b2}, 0;", "into 3 parts"},
      {"cvt.u32.f32 %r0, 0;", "expected an integer rounding mode"},
      {"cvt.u32.u16x2 %r0, 0;", "packed integers"},
      {"cvt.f32.f16x2 %r0, 0;", "a pair converts only to a pair"},
      {"cvt.rn.f16x2.e2m3x2 %r0, 0x4000;", "padding bits that are not zero"},
      {"elect.sync %p0, -1;", "must be a pair of results"},
      {"label: brx.idx 0, label;", "expected a .branchtargets label"},
      {"ld.shared.b128 %d0, [%smem];", "must have 128 bits"},
      {"cp.async.ca.shared.global [%smem], [%in], 2;", "must be 4, 8 or 16"},
      {"st.async.mbarrier::complete_tx::bytes.b16 [%smem], 0, [%bar];",
       "expected 4 to 16 bytes"},
      {"tcgen05.mma.kind::f16 [0], [0], 0, 0, 0;", "A in tensor memory"},
  };
  for (auto [body, message] : cases)
    EXPECT_TRUE(Snippet{body}.reports(message)) << body;
}

TEST(Load, ChecksEntryTargetAndSharedMemory) {
  std::string ptx = Snippet().ptx();
  auto device = createSimulator({});
  EXPECT_TRUE(failsWith(device->load({"other", ptx, {}, 0}).takeError(),
                        "no kernel named 'other'"));
  EXPECT_TRUE(
      failsWith(device->load({"k", ".entry k .odd {}", {}, 0}).takeError(),
                "expected a kernel attribute"));
  EXPECT_TRUE(failsWith(device->load({"k", ptx, {}, 232449}).takeError(),
                        "at most 232448"));
  EXPECT_TRUE(failsWith(
      createSimulator({Arch::Sm103a})->load({"k", ptx, {}, 0}).takeError(),
      "targets 'sm_100a', but the simulator is sm_103a"));
}

TEST(Load, SurvivesDamagedText) {
  Snippet intact = {R"(
    .local .align 8 .b8 stack [ 16 ] ;
    @%first mbarrier.init.shared.b64 [ %bar ] , 1 ; bar.sync 0 ;
    @%first mbarrier.arrive.expect_tx.shared.b64 _ , [ %bar ] , 1024 ;
    @%first cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes
        [ %smem ] , [ %map , { 0 , 0 } ] , [ %bar ] ; )" +
                    waitFor("%bar") + R"(
    ldmatrix.sync.aligned.m8n8.x2.shared.b16 { %r0 , %r1 } , [ %smem + 16 ] ;
    st.local.v2.u32 [ stack ] , { %r0 , %r1 } ; mov.b64 %d0 , { %r0 , %r1 } ;
    elect.sync %r2 | %p0 , -1 ; cvt.rn.f16x2.e4m3x2 %r3 , %r2 ;
    tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [ %smem ] , 32 ;
    tcgen05.ld.sync.aligned.32x32b.x1.b32 { %r4 } , [ 0 ] ;
    tcgen05.wait::ld.sync.aligned ;
    tcgen05.dealloc.cta_group::1.sync.aligned.b32 0 , 32 ;
    st.global.u32 [ %mine ] , %r0 ; )"};
  ASSERT_EQ(intact.run().report, "");
  SmallVector<StringRef> tokens;
  SplitString(intact.body, tokens);
  std::mt19937 random(tokens.size());
  unsigned reports = 0;
  constexpr unsigned trials = 2000;
  for (unsigned trial = 0; trial < trials; ++trial) {
    SmallVector<StringRef> damaged = tokens;
    StringRef &token = damaged[random() % tokens.size()];
    token = trial % 4 ? tokens[random() % tokens.size()]
                      : token.take_front(random() % token.size());
    std::string report = Snippet{join(damaged, " ")}.run().report;
    reports += !report.empty();
    EXPECT_TRUE(report.empty() || StringRef(report).contains("PTX line"))
        << report;
  }
  EXPECT_GT(reports, trials / 2);
}

TEST(Launch, ChecksItsShape) {
  auto device = createSimulator({});
  const char *ptx = ".target sm_100a\n"
                    ".entry k() .reqntid 64 .reqnctapercluster 2 { ret; }";
  auto function = cantFail(device->load({"k", ptx, {}, 16}));
  LaunchShape good = {{4, 1, 1}, {64, 1, 1}, {1, 1, 1}, 16};
  EXPECT_EQ(toString(function->launch(good, {}, nullptr)), "");
  EXPECT_EQ(cantFail(function->residentClusters(good)), 2);
  const std::pair<LaunchShape, const char *> cases[] = {
      {{{3, 1, 1}, {64, 1, 1}}, "a grid of 3x1x1 in clusters of 2x1x1"},
      {{{4, 1, 1}, {32, 1, 1}}, "the kernel requires 64x1x1"},
      {{{4, 1, 1}, {0, 1, 1}}, "must have 1 to 1024 threads"},
      {{{4, 1, 1}, {64, 1, 1}, {4, 1, 1}}, "the kernel requires 2x1x1"},
      {{{4, 1, 1}, {64, 1, 1}, {2, 1, 1}, 32}, "was loaded for 16"},
  };
  for (const auto &[shape, message] : cases)
    EXPECT_TRUE(failsWith(function->launch(shape, {}, nullptr), message));
  EXPECT_TRUE(failsWith(function->launch(good, {&good}, nullptr),
                        "the kernel takes 0"));
  EXPECT_TRUE((Snippet{"", 32, 17}.reports("must have 1 to 16 CTAs")));
}

TEST(Memory, HugeAllocationsAreLazyAndExact) {
  auto device = createSimulator({});
  constexpr uint64_t size = (uint64_t(5) << 30) + 3;
  DeviceAddress start = cantFail(device->allocate(size));
  std::array<uint8_t, 3> bytes = {};
  cantFail(device->fill(start + 1, 7, size - 2));
  cantFail(device->download(bytes.data(), start + size - 3, 3));
  EXPECT_EQ(bytes, (std::array<uint8_t, 3>{7, 7, 0xFF}));
  cantFail(device->download(bytes.data(), start + size / 2, 3));
  EXPECT_EQ(bytes, (std::array<uint8_t, 3>{7, 7, 7}));
  EXPECT_TRUE(failsWith(device->upload(start + size - 2, bytes.data(), 3),
                        "out of bounds"));
  EXPECT_TRUE(failsWith(device->fill(start - 1, 0, 1), "offset -1"));
  device->release(start);
  EXPECT_TRUE(failsWith(device->download(bytes.data(), start, 1),
                        "near no allocation"));
  EXPECT_TRUE(
      failsWith(device->allocate(~uint64_t(0)).takeError(), "cannot allocate"));
}

TEST(Memory, StartsPoisoned) {
  std::vector<uint32_t> output = Snippet{R"(
    .local .b32 stack;
    ld.shared.u32 %r0, [%smem]; ld.local.u32 %r1, [stack];
    ld.global.u32 %r2, [%out + 64];
    and.b32 %r0, %r0, %r1; and.b32 %r0, %r0, %r2; and.b32 %r0, %r0, %r3;
    not.b32 %r0, %r0; st.global.u32 [%out], %r0;)"}
                                     .output();
  EXPECT_EQ(output[0], 0u);
}

TEST(Memory, SpacesAndTheirGenericAddresses) {
  std::vector<uint32_t> output = Snippet{R"(
    .local .align 8 .b8 stack[8];
    ld.global.nc.L1::no_allocate.v2.u32 {%r0, %r1}, [%in + 1016];
    cvta.local.u64 %d0, stack; st.v2.u32 [%d0], {%t, %r1};
    ld.local.u32 %r2, [stack]; ld.local.s8 %r3, [stack + 4];
    add.u32 %r2, %r2, %r3;
    cvta.shared.u64 %d1, smem; mad.wide.u32 %d1, %t, 4, %d1; st.u32 [%d1], %r2;
    cvta.to.shared.u64 %d2, %d1; ld.shared.u32 %r4, [%d2];
    st.global.u32 [%mine], %r4;)"}
                                     .output();
  EXPECT_EQ(output[0], uint32_t(-1));
  EXPECT_EQ(output[9], 8u);
}

TEST(Memory, Atomics) {
  Snippet snippet = {R"(
    @%first st.shared.v2.u32 [%smem], {0, 0};
    bar.sync 0;
    atom.shared.add.u32 %r0, [%smem], 2;
    red.shared.add.f32 [%smem + 4], 0f3F800000;
    atom.global.cas.b32 %r1, [%out + 8], -1, 5;
    atom.global.cas.b32 %r1, [%out + 8], -1, 6;
    red.global.min.u32 [%out + 12], %r0;
    bar.sync 0;
    @%first ld.shared.v2.u32 {%r0, %r1}, [%smem];
    @%first st.global.v2.u32 [%out], {%r0, %r1};)",
                     64};
  std::vector<uint32_t> output = snippet.output();
  output.resize(4);
  EXPECT_EQ(output, (std::vector<uint32_t>{128, 0x42800000, 5, 0}));
}

TEST(Memory, MatricesMoveTransposed) {
  std::vector<uint32_t> output = Snippet{R"(
    mad.lo.u32 %r0, %t, 0x20002, 0x10000;
    mad.lo.u32 %r1, %t, 16, %smem;
    stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%r1], {%r0};
    ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r2}, [%r1];
    st.global.u32 [%mine], %r2;)"}
                                     .output();
  // Element (r, c) was 8r + c. Lane 5 now holds (2, 1) and (3, 1).
  EXPECT_EQ(output[5], 25u << 16 | 17u);
}

TEST(Memory, MatricesOfNarrowElementsLoadAsBytes) {
  // Byte c of row r is 16r + c.
  auto load = [](const std::string &form) {
    return Snippet{R"(
    mad.lo.u32 %r0, %t, 0x04040404, 0x03020100;
    mad.lo.u32 %r1, %t, 4, %smem; st.shared.u32 [%r1], %r0;
    mad.lo.u32 %r1, %t, 16, %smem;
    ldmatrix.sync.aligned.x1.shared.)" +
                   form + ", [%r1]; st.global.u32 [%mine], %r2;"}
        .output();
  };
  // Lane 6 holds elements 8 to 11 of row 1.
  EXPECT_EQ(load("m8n16.b8x16.b4x16_p64 {%r2}")[6], 0x01050104u);
  EXPECT_EQ(load("m8n16.b8x16.b6x16_p32 {%r2}")[6], 0x06011C16u);
}

TEST(Memory, ReportsBadAddresses) {
  const std::pair<const char *, const char *> cases[] = {
      {"st.global.u32 [%out + 4096], 0;",
       "PTX line 4 (st.global.u32), warp 0 of CTA 0: out of bounds"},
      {"ld.global.u32 %r0, [%in + -4];",
       "offset -4 of an allocation of 16384 bytes"},
      {"ld.global.u64 %d0, [%in + 4];", "misaligned"},
      {"ld.shared.u32 %r0, [%smem + 32768];", "out of bounds"},
      {"ld.shared.u32 %r0, [0];", "out of bounds"},
      {"ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [%smem + 8];", "misaligned"},
      {"ld.local.u32 %r0, [0];", "of 0 bytes of local memory"},
      {"ld.param.u32 %r0, [map + 128];", "bytes of parameters"},
      {"st.u32 [%map], 0;", "read-only"},
      {"mbarrier.init.b64 [%out], 1;", "is not in shared memory"},
      {"mapa.shared::cluster.u32 %r0, %smem, 1;"
       "ld.shared::cluster.u32 %r0, [%r0];",
       "names rank 1 in a cluster of 1"},
  };
  for (auto [body, message] : cases)
    EXPECT_TRUE(Snippet{body}.reports(message)) << body;
  EXPECT_TRUE((Snippet{"mapa.shared::cluster.u32 %r0, %smem, 0;"
                       "ld.shared.u32 %r0, [%r0];",
                       32, 2}
                   .reports("belongs to rank 0, not to this CTA's rank 1")));
}

} // namespace
