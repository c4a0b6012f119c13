// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=smm-build-pipeline' | FileCheck %s

#row = #smm.scaling<row, f32>

// 256 rows are two MMAs of the same two warpgroups.
// CHECK-LABEL: tile.kernel @tall
// CHECK: tile.role "math" warps 8
// CHECK: tile.fragment at 0, 0 : !tile.fragment<128, 64 by 8, 1>
// CHECK-NEXT: tile.fragment at 128, 0 : !tile.fragment<128, 64 by 8, 1>
smm.gemm @tall lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=256x64,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// A wide tile that promotes is cut in halves, which will share one partial sum.
// CHECK-LABEL: tile.kernel @wide
// CHECK: tile.fragment at 0, 0 : !tile.fragment<128, 128 by 8, 1>
// CHECK-NEXT: tile.fragment at 0, 128 : !tile.fragment<128, 128 by 8, 1>
smm.gemm @wide lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// CHECK-LABEL: tile.kernel @wide_fast
// CHECK: tile.fragment at 0, 0 : !tile.fragment<128, 256 by 8, 1>
smm.gemm @wide_fast lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {fast_accum, schedule = "tile=128x256,stages=3,cluster=1x1,split=1,pair=0,swap=0"}
