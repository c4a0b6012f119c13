// RUN: scalemm-opt %s --verify-roundtrip | scalemm-opt | FileCheck %s

// Every form of the scaling attribute prints as it is written.
// CHECK-LABEL: smm.gemm @whole_axes
// CHECK-SAME: lhs(f8E4M3FN, #smm.scaling<tensor, f32>) rhs(f8E5M2, #smm.scaling<row, f32>)
// CHECK-SAME: n = 24 k = 48 -> f16{{$}}
smm.gemm @whole_axes lhs(f8E4M3FN, #smm.scaling<tensor, f32>)
    rhs(f8E5M2, #smm.scaling<row, f32>) n = 24 k = 48 -> f16

// CHECK-LABEL: smm.gemm @blocks
// CHECK-SAME: #smm.scaling<128x128, f32>) rhs(f4E2M1FN, #smm.scaling<1x32, f8E8M0FNU, swizzled>)
smm.gemm @blocks lhs(f8E4M3FN, #smm.scaling<128x128, f32>)
    rhs(f4E2M1FN, #smm.scaling<1x32, f8E8M0FNU, swizzled>) n = 8 k = 128 -> f32

// Options are read in any order, and printed in one.
// CHECK-LABEL: smm.gemm @any_order
// CHECK-SAME: lhs(f4E2M1FN, #smm.scaling<1x16, f8E4M3FN, swizzled, global>)
// CHECK-SAME: rhs(f4E2M1FN, #smm.scaling<1x16, f8E4M3FN, global>)
// CHECK-SAME: bias(f32) c(f16) -> bf16
smm.gemm @any_order lhs(f4E2M1FN, #smm.scaling<1x16, f8E4M3FN, global, swizzled>)
    rhs(f4E2M1FN, #smm.scaling<1x16, f8E4M3FN, global>)
    n = 8 k = 64 c(f16) bias(f32) -> bf16

// What no target takes is still valid IR, and other dialects may annotate it.
// CHECK-LABEL: smm.gemm @unsupported
// CHECK-SAME: #smm.scaling<64x64, f32>
// CHECK-SAME: {device_alpha, expected_m = 16 : i64, fast_accum, schedule = "stages=3", user.note}
#odd = #smm.scaling<64x64, f32>
smm.gemm @unsupported lhs(f8E4M3FN, #odd) rhs(f8E4M3FN, #odd) n = 1 k = 1 -> bf16
    {expected_m = 16, schedule = "stages=3", fast_accum, device_alpha, user.note}
