// RUN: scalemm-opt %s --smm-place-scales=arch=sm_90a | FileCheck %s -DARCH=sm_90a
// RUN: scalemm-opt %s --smm-place-scales=arch=10.3 | FileCheck %s -DARCH=sm_103a

#tensor = #smm.scaling<tensor, f32>
#row = #smm.scaling<row, f32>
#b1x128 = #smm.scaling<1x128, f32>
#b128x128 = #smm.scaling<128x128, f32>

// Scales that are constant along K wait for the epilogue.
// CHECK-LABEL: @tensor_by_row
// CHECK-SAME: {arch = "[[ARCH]]", lhs_site = "epilogue", rhs_site = "epilogue"}
smm.gemm @tensor_by_row lhs(f8E4M3FN, #tensor) rhs(f8E5M2, #row) n = 512 k = 512 -> bf16

// Each operand's site is its own affair.
// CHECK-LABEL: @blocks_by_row
// CHECK-SAME: lhs_site = "promote", rhs_site = "epilogue"
smm.gemm @blocks_by_row lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16

// f32 block scales are promoted on every target, never rounded for the tensor core.
// CHECK-LABEL: @blocks_by_blocks
// CHECK-SAME: lhs_site = "promote", rhs_site = "promote"
smm.gemm @blocks_by_blocks lhs(f8E4M3FN, #b128x128) rhs(f8E4M3FN, #b1x128) n = 512 k = 512 -> bf16
