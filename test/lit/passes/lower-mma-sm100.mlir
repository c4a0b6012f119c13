// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-lower-mma' | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_103a through=tile-lower-mma' | FileCheck %s

#row = #smm.scaling<row, f32>
#mx_swizzled = #smm.scaling<1x32, f8E8M0FNU, swizzled>
#nv_swizzled = #smm.scaling<1x16, f8E4M3FN, swizzled>

// Loads from tensor memory are fenced on both sides, and end before the release.
// CHECK-LABEL: tile.kernel @fetch
// CHECK: tile.role "math"
// CHECK: tile.wait
// CHECK: nvvm.tcgen05.fence <after>
// CHECK: nvvm.tcgen05.ld {{.*}}shape_16x256b>} : vector<32xi32>
// CHECK: nvvm.tcgen05.ld {{.*}}shape_16x256b>} : vector<16xi32>
// CHECK: nvvm.tcgen05.ld {{.*}}shape_16x256b>} : vector<32xi32>
// CHECK: nvvm.tcgen05.ld {{.*}}shape_16x256b>} : vector<16xi32>
// CHECK: nvvm.tcgen05.wait <load>
// CHECK-NEXT: nvvm.tcgen05.fence <before>
// CHECK: tile.release
smm.gemm @fetch lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x192,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// All 12 chunks of a stage are copied after the wait and before its first MMA.
// CHECK-LABEL: tile.kernel @scales
// CHECK: tile.role "mma"
// CHECK: tile.wait
// CHECK-NEXT: nvvm.tcgen05.fence <after>
// CHECK-COUNT-12: nvvm.tcgen05.cp {{.*}}<warpx4>{{.*}}<shape_32x128b>
// CHECK-NOT: nvvm.tcgen05.cp
// CHECK-COUNT-4: nvvm.tcgen05.mma.block_scale
// CHECK-NOT: nvvm.tcgen05.
// CHECK: tile.release
smm.gemm @scales lhs(f4E2M1FN, #nv_swizzled) rhs(f4E2M1FN, #nv_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// Every other tile of 64 columns starts half way through a copied chunk.
// CHECK-LABEL: tile.kernel @half_chunk
// CHECK: tile.role "mma"
// CHECK: %[[WITHIN:.*]] = arith.remui %{{.*}}, %c128_i32
// CHECK: arith.divui %[[WITHIN]], %c32_i32
// CHECK: nvvm.tcgen05.mma.block_scale
smm.gemm @half_chunk lhs(f8E4M3FN, #mx_swizzled) rhs(f8E4M3FN, #mx_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x64,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// K ends half way through block 4, whose last two MMAs would read scale padding.
// CHECK-LABEL: tile.kernel @ragged
// CHECK: tile.role "mma"
// CHECK: tile.wait
// CHECK-NOT: scf.if
// CHECK: nvvm.tcgen05.mma.block_scale
// CHECK-NOT: scf.if
// CHECK: nvvm.tcgen05.mma.block_scale
// CHECK: %[[EARLIER:.*]] = arith.cmpi ne, %{{.*}}, %c4_i32
// CHECK: scf.if %[[EARLIER]]
// CHECK: nvvm.tcgen05.mma.block_scale
// CHECK: scf.if
// CHECK: nvvm.tcgen05.mma.block_scale
smm.gemm @ragged lhs(f8E4M3FN, #mx_swizzled) rhs(f8E4M3FN, #mx_swizzled) n = 512 k = 576 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// Of overlapping accumulators, only the 32 shared columns are read before the
// release, by the warps at that edge. The 64 between the edges come last.
// CHECK-LABEL: tile.kernel @overlap
// CHECK: tile.role "math"
// CHECK: tile.wait
// CHECK: scf.if
// CHECK-COUNT-2: nvvm.tcgen05.ld {{.*}} : vector<16xi32>
// CHECK: scf.if
// CHECK-COUNT-2: nvvm.tcgen05.ld {{.*}} : vector<16xi32>
// CHECK-NOT: nvvm.tcgen05.ld
// CHECK: nvvm.tcgen05.wait <load>
// CHECK: tile.release
// CHECK-COUNT-4: nvvm.tcgen05.ld {{.*}} : vector<16xi32>
// CHECK-COUNT-2: nvvm.tcgen05.ld {{.*}} : vector<32xi32>
// CHECK: nvvm.tcgen05.wait <load>
// CHECK: tile.store
smm.gemm @overlap lhs(f8E4M3FN, #mx_swizzled) rhs(f8E4M3FN, #mx_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=1x1,split=1,pair=0,swap=0"}
