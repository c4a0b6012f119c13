// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-lower-mma' | FileCheck %s

#row = #smm.scaling<row, f32>

// A K block is four instructions between a fence and a commit. Only the first
// may drop the sum, and the stage is released once all are done.
// CHECK-LABEL: tile.kernel @block
// CHECK: wgmma.fence.sync.aligned
// CHECK: m64n16k32.f32.e4m3.e5m2 {{.*}}" %{{[0-9]+}}, %{{[0-9]+}}, %{{[0-9]+}},
// CHECK-COUNT-3: m64n16k32.f32.e4m3.e5m2 {{.*}}" %{{[0-9]+}}, %{{[0-9]+}}, %true
// CHECK-NOT: wgmma.mma_async
// CHECK: wgmma.commit_group
// CHECK: wgmma.wait_group.sync.aligned 0
// CHECK-NEXT: tile.release {{.*}} after warp to sharers
smm.gemm @block lhs(f8E4M3FN, #row) rhs(f8E5M2, #row) n = 512 k = 512 -> bf16
    {fast_accum, schedule = "tile=64x16,stages=3,cluster=1x1,split=1,pair=0,swap=0,pingpong=0"}

// Descriptors have the 128-byte swizzle, and 1024 bytes between groups of rows.
// CHECK-LABEL: tile.kernel @descriptor
// CHECK: arith.ori %{{.*}}, %c[[#%u,0x4000004000000000]]_i64
smm.gemm @descriptor lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=64x16,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// Under swap the element types change places too.
// CHECK-LABEL: tile.kernel @swapped
// CHECK: m64n8k32.f32.e5m2.e4m3
smm.gemm @swapped lhs(f8E4M3FN, #row) rhs(f8E5M2, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=64x8,stages=3,cluster=1x1,split=1,pair=0,swap=1"}
