// RUN: scalemm-opt %s --smm-split-quantize --smm-split-quantize | FileCheck %s --implicit-check-not=smm.

// A block lies within a tile, so one kernel serves both axes.
// CHECK: smm.quantize @mx_cast bf16 -> f8E4M3FN, #smm.scaling<1x32, f8E8M0FNU, swizzled> {axes = "both", rounding = "rceil", step = "cast"}
smm.quantize @mx bf16 -> f8E4M3FN, #smm.scaling<1x32, f8E8M0FNU, swizzled> {axes = "both", rounding = "rceil"}

// A global scale must be measured first, unless it is given.
// CHECK: smm.quantize @nv_clear {{.*}} {step = "clear"}
// CHECK: smm.quantize @nv_measure {{.*}} {step = "measure"}
// CHECK: smm.quantize @nv_cast {{.*}} {step = "cast"}
// CHECK: smm.quantize @nv_finish {{.*}} {step = "finish"}
// CHECK: smm.quantize @given_cast {{.*}} {static_scale, step = "cast"}
#nv = #smm.scaling<1x16, f8E4M3FN, global>
smm.quantize @nv f16 -> f4E2M1FN, #nv
smm.quantize @given f16 -> f4E2M1FN, #nv {static_scale}

// One CTA can hold a row, but not a column.
// CHECK: smm.quantize @row_cast_rows {{.*}} {step = "cast_rows"}
// CHECK-COUNT-4: smm.quantize @column_{{.*}} {axes = "columns", step
smm.quantize @row f32 -> f8E5M2, #smm.scaling<row, f32>
smm.quantize @column f32 -> f8E5M2, #smm.scaling<row, f32> {axes = "columns"}
