// Synchronisation, and the races and deadlocks of getting it wrong.

#include "test/simulator/unit/Snippet.h"

#include <set>

using namespace llvm;
using namespace scalemm;

namespace {

const std::string clusterSync =
    "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;";

TEST(NamedBarrier, OrdersWarps) {
  Snippet snippet = {R"(
    @%first st.shared.u32 [%smem], 7;
    bar.sync 1, 64;
    ld.shared.u32 %r0, [%smem];
    st.global.u32 [%mine], %r0;)",
                     64};
  EXPECT_EQ(snippet.output()[63], 7u);
  EXPECT_TRUE(snippet.without("bar.sync 1, 64;")
                  .reports("is not ordered before this by any barrier"));
  EXPECT_TRUE(snippet.with("sync", "arrive").reports("race on shared address"));
  EXPECT_TRUE(snippet.with("64", "96")
                  .reports("PTX line 6 (bar.sync), warp 1 of CTA 0: waits for "
                           "barrier 1, where 64 "
                           "of 96 threads are"));
  EXPECT_TRUE(snippet.with("64", "48").reports("not a positive multiple"));
  EXPECT_TRUE(snippet.with("sync 1", "sync 16").reports("no barrier 16"));
  EXPECT_TRUE(snippet.with("bar.sync", "@%warp0 bar.sync 1; @!%warp0 bar.sync")
                  .reports("barrier 1 is in use for"));
}

TEST(NamedBarrier, StopsCountingWarpsThatExit) {
  Snippet snippet = {"@!%warp0 exit; bar.sync 0; st.global.u32 [%mine], 1;",
                     96};
  EXPECT_EQ(snippet.output()[0], 1u);
}

TEST(Race, IsJudgedByteByByte) {
  Snippet snippet = {"add.u32 %r0, %smem, %warp; st.shared.u8 [%r0], 1;", 64};
  EXPECT_EQ(snippet.run().report, "");
  Snippet colliding = snippet.with("%warp", "0");
  EXPECT_TRUE(colliding.reports("race on shared address 0x400"));
  EXPECT_EQ(colliding.lax().run().report, "");
}

TEST(Scheduler, TheSeedDecidesTheOrder) {
  Snippet snippet = {"atom.global.exch.b32 %r0, [%out], %warp;", 128};
  std::set<uint32_t> lastWarps;
  for (uint64_t seed = 1; seed <= 16; ++seed) {
    EXPECT_EQ(snippet.run(seed).output, snippet.run(seed).output);
    lastWarps.insert(snippet.run(seed).output[0]);
  }
  EXPECT_GT(lastWarps.size(), 1u);
}

TEST(Scheduler, ReportsEndlessLoops) {
  std::string report =
      Snippet{"@!%first exit; spin: st.global.u32 [%out], 1; bra spin;"}
          .run()
          .report;
  EXPECT_TRUE(StringRef(report).starts_with("hang")) << report;
  EXPECT_TRUE(StringRef(report).contains("warp 0 of CTA 0, lanes 0x1: runs"))
      << report;
}

TEST(Registers, MustBeFreedBeforeTheyAreTaken) {
  Snippet snippet = {R"(
    setp.lt.u32 %p0, %t, 128;
    @%p0 setmaxnreg.dec.sync.aligned.u32 40;
    @!%p0 setmaxnreg.inc.sync.aligned.u32 232;)",
                     384};
  EXPECT_EQ(snippet.run().report, "");
  EXPECT_TRUE(snippet.with("232", "240").reports("give up registers"));
}

/// One lane of warp 0 hands two values to warp 1, while its other lanes wait.
Snippet handOver() {
  return {R"(
    @%first mbarrier.init.shared.b64 [%bar], 1;
    @%first mbarrier.init.shared.b64 [%bar + 8], 32;
    bar.sync 0;
    @!%warp0 bra consumer;
    elect.sync _|%p0, -1;
    @!%p0 bra end;
    st.shared.u32 [%smem], 3;
    mbarrier.arrive.shared.b64 _, [%bar];)" +
              waitFor("%bar + 8") + R"(
    st.shared.u32 [%smem], 4;
    mbarrier.arrive.shared.b64 _, [%bar];
    bra end;
  consumer:)" +
              waitFor("%bar", 0) + R"(
    ld.shared.u32 %r0, [%smem];
    mbarrier.arrive.shared.b64 _, [%bar + 8];)" +
              waitFor("%bar", 1) + R"(
    ld.shared.u32 %r1, [%smem];
    mad.lo.u32 %r0, %r0, 10, %r1;
    st.global.u32 [%out], %r0;
  end:
    bar.sync 1;)",
          64};
}

TEST(Mbarrier, HandsOverThroughPhases) {
  EXPECT_EQ(handOver().output()[0], 34u);
}

TEST(Mbarrier, OneLaneArrivesForOthersOnlyAfterAWarpBarrier) {
  Snippet elected = handOver()
                        .with("8], 32", "8], 1")
                        .with("mbarrier.arrive.shared.b64 _, [%bar + 8];",
                              "bar.warp.sync -1; elect.sync _|%p0, -1;"
                              "@%p0 mbarrier.arrive.shared.b64 _, [%bar + 8];");
  EXPECT_EQ(elected.output()[0], 34u);
  EXPECT_TRUE(elected.without("bar.warp.sync -1;").reports("race"));
}

TEST(Mbarrier, ReportsMisuse) {
  Snippet good = handOver();
  EXPECT_TRUE(
      good.with(waitFor("%bar", 1), waitFor("%bar", 0)).reports("race"));
  EXPECT_TRUE(good.without(waitFor("%bar + 8")).reports("PTX line"));
  EXPECT_TRUE(good.with("8], 32", "8], 33")
                  .reports("lanes 0x1: waits for the mbarrier at 0x83c8 of CTA "
                           "0 (phase 0, with 1 of 33 arrivals and 0 bytes"));
  EXPECT_TRUE(good.without("bar.sync 0;").reports("no mbarrier.init"));
  EXPECT_TRUE(good.with("[%bar], 1;", "[%bar], 0;").reports("the count 0"));
  EXPECT_TRUE(good.with("_, [%bar];", "_, [%bar], 2;").reports("too many"));
  EXPECT_TRUE(
      good.with("[%smem], 3", "[%bar], 3").reports("holds an mbarrier"));
  EXPECT_TRUE(good.with("bar.sync 0;", "bar.sync 0; mbarrier.expect_tx.shared"
                                       ".b64 [%bar], 0x80000;")
                  .reports("more bytes overflow"));
}

TEST(Mbarrier, InvalidationFreesItsBytes) {
  Snippet snippet = {R"(
    @!%first exit;
    mbarrier.init.shared.b64 [%bar], 1;
    mbarrier.inval.shared.b64 [%bar];
    st.shared.u32 [%bar], 0;)"};
  EXPECT_EQ(snippet.run().report, "");
  EXPECT_TRUE(snippet
                  .with("st.shared.u32 [%bar], 0",
                        "mbarrier.arrive.shared.b64 _, [%bar]")
                  .reports("no mbarrier.init"));
}

TEST(Cluster, SharesMemory) {
  Snippet snippet = {"st.shared.u32 [%smem], %rank;" + clusterSync + R"(
    xor.b32 %r0, %rank, 1;
    mapa.shared::cluster.u32 %r0, %smem, %r0;
    ld.shared::cluster.u32 %r1, [%r0];
    st.global.u32 [%mine], %r1;
    barrier.cluster.arrive.relaxed; barrier.cluster.wait;)",
                     32, 2};
  std::vector<uint32_t> output = snippet.output();
  EXPECT_EQ(output[0], 1u);
  EXPECT_EQ(output[32], 0u);
  EXPECT_TRUE(snippet.without(clusterSync).reports("race"));
  EXPECT_TRUE(snippet.without("barrier.cluster.wait;").reports(" exit"));
  EXPECT_TRUE(snippet.without("barrier.cluster.wait.aligned;")
                  .with("ld.shared::cluster.u32 %r1, [%r0];", "")
                  .reports("twice without a wait"));
  EXPECT_TRUE(snippet.without("barrier.cluster.arrive.aligned;")
                  .reports("without having arrived"));
}

TEST(Cluster, DeadlockNamesItsBarrier) {
  Snippet snippet = {"@!%rank0 bar.sync 0, 64;" + clusterSync, 32, 2};
  EXPECT_TRUE(snippet.reports("the cluster barrier, where 32 threads"));
}

/// Rank 1 sends two words to rank 0.
Snippet remoteStore() {
  return {R"(
    @%first mbarrier.init.shared.b64 [%bar], 1;
    fence.mbarrier_init.release.cluster;
    barrier.cluster.arrive.relaxed; barrier.cluster.wait;
    @!%first exit;
    @%rank0 bra receiver;
    mapa.shared::cluster.u32 %r0, %smem, 0;
    mapa.shared::cluster.u32 %r1, %bar, 0;
    st.async.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%r0], {5, 6}, [%r1];
    mbarrier.arrive.expect_tx.shared::cluster.b64 _, [%r1], 8;
    exit;
  receiver:)" +
              waitFor("%bar") + R"(
    ld.shared.u32 %r2, [%smem + 4];
    st.global.u32 [%out], %r2;)",
          32, 2};
}

TEST(Cluster, StoresAsynchronously) {
  Snippet good = remoteStore();
  EXPECT_EQ(good.output()[0], 6u);
  EXPECT_TRUE(good.without("fence.mbarrier_init.release.cluster;")
                  .reports("missing fence.mbarrier_init"));
  EXPECT_EQ(
      good.without("fence.mbarrier_init.release.cluster;").lax().output()[0],
      6u);
  EXPECT_TRUE(good.with("6}, [%r1]", "6}, [%bar]").reports("different CTAs"));
  EXPECT_TRUE(good.with("    exit;", waitFor("%r1") + "exit;")
                  .with("parity.shared.", "parity.shared::cluster.")
                  .reports("only its own CTA can wait"));
}

TEST(Cluster, CopiesInBulkOnlyToTheBarriersCta) {
  Snippet good = remoteStore()
                     .with("st.async.shared::cluster",
                           "cp.async.bulk.shared::cluster.global")
                     .with(".v2.b32 [%r0], {5, 6}", " [%r0], [%in], 16")
                     .with("[%r1], 8", "[%r1], 16");
  EXPECT_EQ(good.output()[0], 1u);
  EXPECT_TRUE(good.with("16, [%r1]", "16, [%bar]").reports("different CTAs"));
}

TEST(Cluster, ReportsAnEarlyExitInEitherOrder) {
  Snippet early = remoteStore().with("receiver:", "receiver: exit;");
  bool outstanding = false, stillToCome = false;
  for (uint64_t seed = 1; seed <= 64; ++seed) {
    std::string report = early.run(seed).report;
    bool first = StringRef(report).contains("may be outstanding");
    bool second = StringRef(report).contains("which has exited");
    EXPECT_TRUE(first || second) << report;
    outstanding |= first;
    stillToCome |= second;
  }
  EXPECT_TRUE(outstanding && stillToCome);
}

} // namespace
