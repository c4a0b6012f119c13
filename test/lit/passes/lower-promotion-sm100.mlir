// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-lower-promotion' | FileCheck %s

#b1x128 = #smm.scaling<1x128, f32>
#b128x128 = #smm.scaling<128x128, f32>

// A warp reads 32 rows of tensor memory, so a thread has 16 registers in four rows.
// CHECK-LABEL: tile.kernel @blockwise
// CHECK: nvvm.tcgen05.wait <load>
// CHECK-COUNT-5: llvm.load {{.*}} -> f32
// CHECK-NOT: llvm.load
// CHECK-COUNT-16: llvm.intr.fma
// CHECK-NOT: llvm.intr.fma
// CHECK: tile.store
smm.gemm @blockwise lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #b128x128) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=0"}
