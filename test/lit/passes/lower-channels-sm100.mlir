// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-lower-channels' | FileCheck %s

#mx = #smm.scaling<1x32, f8E8M0FNU>
#mx_swizzled = #smm.scaling<1x32, f8E8M0FNU, swizzled>
#nv_swizzled = #smm.scaling<1x16, f8E4M3FN, swizzled>

// Each channel initialises its full barriers, then its free ones: the operands'
// first, and the accumulators' last.

// One commit frees a stage, and one fills an accumulator, which 8 warps free.
// A stage is 16384 + 16384 bytes of operands and 512 + 512 of scales.
// CHECK-LABEL: tile.kernel @alone
// CHECK-COUNT-3: nvvm.mbarrier.init %{{.*}}, %c1_i32
// CHECK: nvvm.mbarrier.init %{{.*}}, %c8_i32
// CHECK: nvvm.mbarrier.arrive.expect_tx %{{.*}}, %c33792_i32
// CHECK: tile.role "mma"
// CHECK-COUNT-2: nvvm.tcgen05.commit %{{[0-9]+}} :
smm.gemm @alone lhs(f8E4M3FN, #mx_swizzled) rhs(f8E4M3FN, #mx_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// Padded FP4 counts as the 8192 bytes that it has in global memory.
// CHECK-LABEL: tile.kernel @padded
// CHECK: nvvm.mbarrier.arrive.expect_tx %{{.*}}, %c25600_i32
smm.gemm @padded lhs(f8E4M3FN, #mx_swizzled) rhs(f4E2M1FN, #mx_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// A pair's leader alone expects the bytes of both, 2 * (32768 + 2048 + 4096), and
// the warps of both free an accumulator. Every wait has the cluster's scope, and
// tensor memory needs no fence but its own.
// CHECK-LABEL: tile.kernel @pair
// CHECK-COUNT-3: nvvm.mbarrier.init %{{.*}}, %c1_i32
// CHECK: nvvm.mbarrier.init %{{.*}}, %c16_i32
// CHECK: tile.role "load"
// CHECK: scf.if
// CHECK-NEXT: %[[BYTES:.*]] = arith.constant 77824
// CHECK: nvvm.mbarrier.arrive.expect_tx %{{.*}}, %[[BYTES]] : !llvm.ptr<3>
// CHECK: tile.role "math"
// CHECK: mbarrier.try_wait.parity.relaxed.cluster{{.*}}fence.acquire.sync_restrict
// CHECK: nvvm.tcgen05.fence <before>
// CHECK-NOT: fence.release
// CHECK: nvvm.mbarrier.arrive {{.*}}<cluster>{{.*}} : !llvm.ptr<7>
// CHECK: tile.role "mma"
// CHECK-COUNT-2: mbarrier.try_wait.parity.relaxed.cluster{{.*}}fence.acquire.sync_restrict
// CHECK-COUNT-2: nvvm.tcgen05.commit %{{.*}}, multicast_mask = {{.*}}<cta_2>
smm.gemm @pair lhs(f4E2M1FN, #nv_swizzled) rhs(f4E2M1FN, #nv_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=2x1,split=1,pair=1,swap=0,prefetch=0"}

// In a cluster of 8, the four leaders free a stage in every CTA.
// CHECK-LABEL: tile.kernel @pairs
// CHECK: nvvm.mbarrier.init %{{.*}}, %c1_i32
// CHECK: nvvm.mbarrier.init %{{.*}}, %c4_i32
// CHECK: tile.role "mma"
// CHECK: nvvm.tcgen05.commit %{{.*}}, multicast_mask = %c255_i16
smm.gemm @pairs lhs(f8E4M3FN, #mx_swizzled) rhs(f8E4M3FN, #mx_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=4x2,split=1,pair=1,swap=0"}

// Four warps in each CTA of a pair gather scales, and fence before they arrive.
// CHECK-LABEL: tile.kernel @gathered
// CHECK: nvvm.mbarrier.init %{{.*}}, %c9_i32
// CHECK: nvvm.mbarrier.arrive.expect_tx %{{.*}}, %c49152_i32
// CHECK: tile.role "scales"
// CHECK: tile.gather_chunks
// CHECK: nvvm.fence.proxy {{.*}}async.shared
// CHECK: nvvm.bar.warp.sync
// CHECK: fence.release.sync_restrict
// CHECK: nvvm.mbarrier.arrive {{.*}}<cluster>{{.*}} : !llvm.ptr<7>
smm.gemm @gathered lhs(f8E4M3FN, #mx) rhs(f8E4M3FN, #mx) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=2x1,split=1,pair=1,swap=0"}
