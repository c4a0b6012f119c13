// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-apply-scales' | FileCheck %s

#row = #smm.scaling<row, f32>
#b1x128 = #smm.scaling<1x128, f32>
#b128x128 = #smm.scaling<128x128, f32>

// Other warps will issue the MMAs, so the scales get a channel of their own.
// CHECK-LABEL: tile.kernel @blockwise
// CHECK: %[[SCALES:.*]] = tile.channel "scales" slots 3
// CHECK: tile.release {{.*}} after mma to sharers
// CHECK: %[[SLOT:.*]] = tile.wait %[[SCALES]]
// CHECK-COUNT-2: tile.load %{{.*}}[%[[SLOT]]]
// CHECK: tile.promote {{.*}} by %{{.*}}, %
// CHECK: tile.role "scales"
// CHECK: tile.commit %[[SCALES]]{{.*}} after gathers to self
smm.gemm @blockwise lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #b128x128) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// Tensor memory sums in f32, so nothing is promoted for precision alone.
// CHECK-LABEL: tile.kernel @rowwise
// CHECK-NOT: tile.promote
smm.gemm @rowwise lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}
