// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=smm-place-scales' | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_103a through=smm-place-scales' | FileCheck %s

#mx = #smm.scaling<1x32, f8E8M0FNU>
#mx_swizzled = #smm.scaling<1x32, f8E8M0FNU, swizzled>
#nv = #smm.scaling<1x16, f8E4M3FN>
#nv_global = #smm.scaling<1x16, f8E4M3FN, swizzled, global>

// The tensor core applies MX scales, whatever the two elements are.
// CHECK-LABEL: @mixed_mx
// CHECK-SAME: lhs_site = "native", rhs_site = "native"
smm.gemm @mixed_mx lhs(f8E5M2, #mx) rhs(f4E2M1FN, #mx_swizzled) n = 512 k = 512 -> bf16

// A global scale does not change the site of the block scales.
// CHECK-LABEL: @nvfp4
// CHECK-SAME: lhs_site = "native", rhs_site = "native"
smm.gemm @nvfp4 lhs(f4E2M1FN, #nv_global) rhs(f4E2M1FN, #nv) n = 512 k = 512 -> bf16
