// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-lower-channels' | FileCheck %s

#row = #smm.scaling<row, f32>
#b1x128 = #smm.scaling<1x128, f32>
#b128x128 = #smm.scaling<128x128, f32>

// Each channel initialises its full barriers, then its free ones.

// One producer thread fills a stage of 16384 + 2048 bytes, and 8 warps free it.
// CHECK-LABEL: tile.kernel @alone
// CHECK: nvvm.mbarrier.init %{{.*}}, %c1_i32
// CHECK: nvvm.mbarrier.init %{{.*}}, %c8_i32
// CHECK: nvvm.fence.mbarrier.init
// CHECK: nvvm.barrier0
// CHECK-NOT: nvvm.cluster
// CHECK: nvvm.mbarrier.arrive.expect_tx %{{.*}}, %c18432_i32
// CHECK-COUNT-2: tile.copy {{.*}} signal
// CHECK-NOT: mbarrier.try_wait
// CHECK: tile.role "math"
smm.gemm @alone lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=0,offload=0"}

// A new barrier's previous phase has ended, so the producer starts with parity
// 1 and the consumer with 0.
// CHECK-LABEL: tile.kernel @parity
// CHECK: tile.role "load"
// CHECK: llvm.store %c0_i32
// CHECK: llvm.store %c1_i32{{.*}}, %[[PARITY:[0-9]+]] :
// CHECK: %[[NOW:.*]] = llvm.load %[[PARITY]] :
// CHECK: mbarrier.try_wait.parity{{.*}}, %[[NOW]] :
// CHECK: %[[SAME:.*]] = llvm.load %[[PARITY]] :
// CHECK: arith.cmpi eq, %{{.*}}, %c3_i32
// CHECK: arith.xori %[[SAME]], %c1_i32
// CHECK: tile.role "math"
// CHECK: llvm.store
// CHECK-NEXT: arith.constant 0 :
// CHECK-NEXT: llvm.store %c0_i32
smm.gemm @parity lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=0,offload=0"}

// Every lane that gathers scales arrives too, but adds no bytes.
// CHECK-LABEL: tile.kernel @gathered
// CHECK: nvvm.mbarrier.init %{{.*}}, %c33_i32
// CHECK: nvvm.mbarrier.arrive.expect_tx %{{.*}}, %c18432_i32
// CHECK: nvvm.cp.async.mbarrier.arrive {{.*}}noinc
smm.gemm @gathered lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #b128x128) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=0,offload=0"}

// A CTA expects its sharers' slices as well as its own, and the warps of all
// four free a stage. The producer collects the last releases before it exits.
// CHECK-LABEL: tile.kernel @multicast
// CHECK: nvvm.mbarrier.init %{{.*}}, %c1_i32
// CHECK: nvvm.mbarrier.init %{{.*}}, %c32_i32
// CHECK: nvvm.cluster.arrive
// CHECK-NEXT: nvvm.cluster.wait
// CHECK: nvvm.mbarrier.arrive.expect_tx %{{.*}}, %c18432_i32
// CHECK: scf.for %{{.*}} = %c0_i32{{.*}} to %c3_i32
// CHECK: mbarrier.try_wait
// CHECK: tile.role "math"
// CHECK: arith.cmpi ult, %{{.*}}, %c4_i32
// CHECK: nvvm.mapa
// CHECK: nvvm.mbarrier.arrive %{{.*}} : !llvm.ptr<7>
smm.gemm @multicast lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=2x2,split=1,pair=0,swap=0,offload=0"}

// The 8 warps of two followers each announce their 16x16 sums to the leader.
// CHECK-LABEL: tile.kernel @split
// CHECK-COUNT-2: nvvm.mbarrier.init
// CHECK: nvvm.mbarrier.init %{{.*}}, %c16_i32
// CHECK: nvvm.mbarrier.init %{{.*}}, %c8_i32
// CHECK: tile.role "math"
// CHECK: nvvm.mbarrier.arrive.expect_tx %{{.*}}, %c1024_i32{{.*}} : !llvm.ptr<7>
smm.gemm @split lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #b128x128) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=3,pair=0,swap=0,offload=0"}

// Sums cross between CTAs, so their channel alone is ordered across the cluster.
// Nothing else crosses, so the loads need not wait for the other CTAs to start.
// CHECK-LABEL: tile.kernel @remote
// CHECK: nvvm.cluster.arrive
// CHECK-NOT: {{nvvm.cluster.wait|relaxed.cluster}}
// CHECK: tile.role "math"
// CHECK: nvvm.cluster.wait
// CHECK: mbarrier.try_wait.parity.shared::cta
// CHECK: mbarrier.try_wait.parity.relaxed.cluster{{.*}}fence.acquire.sync_restrict
// CHECK: tile.receive
// CHECK: fence.release.sync_restrict
// CHECK: nvvm.mbarrier.arrive {{.*}}relaxed = true{{.*}}<cluster>
// CHECK: mbarrier.try_wait.parity.relaxed.cluster{{.*}}fence.acquire.sync_restrict
// CHECK: nvvm.mbarrier.arrive.expect_tx {{.*}}relaxed = true{{.*}}<cluster>
// CHECK: tile.send
smm.gemm @remote lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #b128x128) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=2,pair=0,swap=0,offload=0"}
