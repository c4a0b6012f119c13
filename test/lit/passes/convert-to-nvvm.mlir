// RUN: scalemm-opt %s --smm-lower=arch=sm_90a | FileCheck %s --implicit-check-not='{{(arith|scf| cf)\.}}'
// RUN: scalemm-opt %s --smm-lower=arch=sm_100a | FileCheck %s --implicit-check-not='{{(arith|scf| cf)\.}}'

#row = #smm.scaling<row, f32>
#b1x128 = #smm.scaling<1x128, f32>

// Loops and branches become blocks, and only the LLVM and NVVM dialects remain.
// CHECK: llvm.mlir.global external @g_shared() {addr_space = 3 : i32, alignment = 1024 : i64}
// CHECK: llvm.func @g(
// CHECK: llvm.cond_br
// CHECK: llvm.fmul
smm.gemm @g lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=0"}
