// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=smm-orient' | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=smm-orient' \
// RUN:   | scalemm-opt --smm-place-scales=arch=sm_90a --smm-orient | FileCheck %s

#row = #smm.scaling<row, f32>
#b1x128 = #smm.scaling<1x128, f32>

// Under swap, elements, scalings and sites all change places, and only once.
// CHECK-LABEL: @swapped
// CHECK-SAME: lhs(f8E5M2, #smm.scaling<row, f32>) rhs(f8E4M3FN, #smm.scaling<1x128, f32>) n = 512 k = 256
// CHECK-SAME: lhs_site = "epilogue", rhs_site = "promote"
// CHECK-SAME: transposed}
smm.gemm @swapped lhs(f8E4M3FN, #b1x128) rhs(f8E5M2, #row) n = 512 k = 256 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=1"}

// CHECK-LABEL: @straight
// CHECK-SAME: lhs(f8E4M3FN, #smm.scaling<1x128, f32>)
// CHECK-NOT: transposed
smm.gemm @straight lhs(f8E4M3FN, #b1x128) rhs(f8E5M2, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}
