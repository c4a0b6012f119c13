// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-lower-promotion' | FileCheck %s

#row = #smm.scaling<row, f32>
#b1x128 = #smm.scaling<1x128, f32>
#b128x128 = #smm.scaling<128x128, f32>

// Three warpgroups, so that K blocks are not paired.

// A thread's 8 registers lie in two rows, so it forms two products of scales.
// CHECK-LABEL: tile.kernel @blockwise
// CHECK: tile.role "math"
// CHECK-COUNT-3: llvm.load {{.*}} -> f32
// CHECK-NOT: llvm.load
// CHECK: %[[UPPER:.*]] = arith.mulf
// CHECK-COUNT-2: llvm.intr.fma(%[[UPPER]],
// CHECK-NEXT: %[[LOWER:.*]] = arith.mulf
// CHECK-COUNT-2: llvm.intr.fma(%[[LOWER]],
// CHECK-NOT: arith.mulf
// CHECK-COUNT-2: llvm.intr.fma(%[[UPPER]],
// CHECK-COUNT-2: llvm.intr.fma(%[[LOWER]],
// CHECK-NOT: llvm.intr.fma
// CHECK: tile.store
smm.gemm @blockwise lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #b128x128) n = 512 k = 512 -> bf16
    {schedule = "tile=192x16,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// One scale needs no product.
// CHECK-LABEL: tile.kernel @one_scale
// CHECK: tile.role "math"
// CHECK-NOT: arith.mulf
// CHECK-COUNT-8: llvm.intr.fma
// CHECK: tile.store
smm.gemm @one_scale lhs(f8E4M3FN, #b128x128) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=192x16,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// A promotion for precision alone is an addition for each register.
// CHECK-LABEL: tile.kernel @unscaled
// CHECK-NOT: llvm.intr.fma
// CHECK-COUNT-4: arith.addf
// CHECK-NOT: arith.addf
// CHECK: tile.store
smm.gemm @unscaled lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=192x8,stages=3,cluster=1x1,split=1,pair=0,swap=0"}
