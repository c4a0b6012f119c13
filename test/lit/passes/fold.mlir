// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=smm-split-fold' | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=smm-build-pipeline' | FileCheck %s --check-prefix=BUILT
// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=smm-select-schedule' --smm-orient | FileCheck %s --check-prefix=IMPLIED

#mx = #smm.scaling<1x32, f8E8M0FNU>

// A large product folds, and keeps its epilogue in both gemms.
// CHECK: smm.gemm @large_fallback lhs(f4E2M1FN, {{.*}} bias(f32) {{.*}} lhs_site = "operand"
// CHECK-SAME: expand=0,{{.*}},fold=0,{{.*}}", step = "fallback"
// CHECK: smm.gemm @large lhs(f8E5M2, #smm.scaling<row, f32>) rhs(f8E5M2, #smm.scaling<row, f32>)
// CHECK-SAME: bias(f32) {{.*}} lhs_site = "epilogue"{{.*}} step = "folded"

// A first kernel folds, and its flags let just one of the two products run.
// BUILT: tile.kernel
// BUILT-COUNT-2: tile.fold
// BUILT: tile.flag
// BUILT-LABEL: tile.kernel @large_fallback on
// BUILT: tile.require any
// BUILT-LABEL: tile.kernel @large on
// BUILT: tile.require none

// IMPLIED: step = "fallback"
// IMPLIED: step = "folded"
smm.gemm @large lhs(f4E2M1FN, #mx) rhs(f4E2M1FN, #mx) n = 4096 k = 4096 bias(f32) -> bf16

// An f32 output would show FP8's shorter sums, and a small M does not repay it.
// CHECK: smm.gemm @wide_output lhs(f4E2M1FN
// CHECK-NOT: step
// CHECK: smm.gemm @decode lhs(f4E2M1FN
// CHECK-NOT: step
smm.gemm @wide_output lhs(f4E2M1FN, #mx) rhs(f4E2M1FN, #mx) n = 4096 k = 4096 -> f32
smm.gemm @decode lhs(f4E2M1FN, #mx) rhs(f4E2M1FN, #mx) n = 4096 k = 4096 -> bf16 {expected_m = 16}
