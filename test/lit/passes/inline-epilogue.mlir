// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-inline-epilogue' | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-inline-epilogue' | FileCheck %s

#row = #smm.scaling<row, f32>
#b1x128 = #smm.scaling<1x128, f32>
#b128x128 = #smm.scaling<128x128, f32>

// Factors are multiplied steadiest first, so that most products are shared.
// CHECK-LABEL: tile.kernel @factors
// CHECK: %[[ROWS:.*]] = tile.buffer "a_scale"
// CHECK: %[[COLUMNS:.*]] = tile.buffer "b_scale"
// CHECK: %[[DEVICE:.*]] = tile.buffer "device_alpha"
// CHECK: ^bb0(%[[SUM:.*]]: f32):
// CHECK-DAG: %[[SA:.*]] = tile.element %[[ROWS]][
// CHECK-DAG: %[[SB:.*]] = tile.element %[[COLUMNS]][
// CHECK-DAG: %[[ALPHA:.*]] = tile.parameter scalar "alpha"
// CHECK-DAG: %[[MORE:.*]] = tile.element %[[DEVICE]][
// CHECK: %[[UNIFORM:.*]] = arith.mulf %[[ALPHA]], %[[MORE]]
// CHECK-NEXT: %[[BY_ROW:.*]] = arith.mulf %[[UNIFORM]], %[[SA]]
// CHECK-NEXT: %[[ALL:.*]] = arith.mulf %[[BY_ROW]], %[[SB]]
// CHECK-NEXT: %[[RESULT:.*]] = arith.mulf %[[SUM]], %[[ALL]]
// CHECK-NEXT: tile.yield %[[RESULT]]
smm.gemm @factors lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {device_alpha, schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// Alpha scales neither C nor the bias, and a beta of zero leaves C unread.
// CHECK-LABEL: tile.kernel @terms
// CHECK: %[[BIASES:.*]] = tile.buffer "bias" {{.*}} along columns
// CHECK: %[[ALPHA:.*]] = tile.parameter scalar "alpha"
// CHECK-NEXT: %[[SCALED:.*]] = arith.mulf %arg{{.*}}, %[[ALPHA]]
// CHECK-NEXT: %[[BETA:.*]] = tile.parameter scalar "beta"
// CHECK: %[[WANTED:.*]] = arith.cmpf une, %[[BETA]]
// CHECK-NEXT: %[[C:.*]] = tile.matrix_element "c" if %[[WANTED]] {element = f32}
// CHECK-NEXT: %[[TERM:.*]] = arith.mulf %[[BETA]], %[[C]]
// CHECK-NEXT: %[[WITH_C:.*]] = arith.addf %[[SCALED]], %[[TERM]]
// CHECK-NEXT: %[[BIAS:.*]] = tile.element %[[BIASES]]
// CHECK-NEXT: %[[RESULT:.*]] = arith.addf %[[WITH_C]], %[[BIAS]]
// CHECK-NEXT: tile.yield %[[RESULT]]
// CHECK: tile.gather "bias"{{.*}} dense, element = f16}
smm.gemm @terms lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #b128x128) n = 512 k = 512 bias(f16) c(f32) -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// The bias follows N, wherever that runs.
// CHECK-LABEL: tile.kernel @swapped
// CHECK: tile.buffer "bias" slots 1 size 512 align 16 along rows
smm.gemm @swapped lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 bias(bf16) -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=1"}
