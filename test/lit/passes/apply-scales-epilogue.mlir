// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-apply-scales' | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-apply-scales' | FileCheck %s

#tensor = #smm.scaling<tensor, f32>
#row = #smm.scaling<row, f32>

// A role of its own fetches the scales, and each output takes their product.
// CHECK-LABEL: tile.kernel @rowwise
// CHECK: %[[VECTORS:.*]] = tile.channel "vectors" slots 1
// CHECK: %[[A:.*]] = tile.buffer "a_scale" slots 1 size 512 align 16 along rows by 1
// CHECK: %[[B:.*]] = tile.buffer "b_scale" slots 1 size 256 align 16 along columns by 1
// CHECK: tile.wait %[[VECTORS]]
// CHECK-NEXT: tile.store
// CHECK-NEXT: ^bb0(%[[SUM:.*]]: f32):
// CHECK-NEXT: %[[SA:.*]] = tile.element %[[A]]
// CHECK-NEXT: %[[SB:.*]] = tile.element %[[B]]
// CHECK-NEXT: %[[SCALE:.*]] = arith.mulf %[[SA]], %[[SB]]
// CHECK-NEXT: %[[RESULT:.*]] = arith.mulf %[[SUM]], %[[SCALE]]
// CHECK-NEXT: tile.yield %[[RESULT]]
// CHECK: tile.release %[[VECTORS]]
// CHECK: tile.role "vectors" warps 1
// CHECK: tile.await_predecessor
// CHECK: tile.gather "a_scale"[%arg0] to %[[A]]
// CHECK: tile.gather "b_scale"[%arg1] to %[[B]]
smm.gemm @rowwise lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x64,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// Under swap A's scales run along the columns. A tensor scale is one value.
// CHECK-LABEL: tile.kernel @swapped
// CHECK: tile.buffer "b_scale" slots 1 size 4 align 16 along rows by 128
// CHECK: tile.buffer "a_scale" slots 1 size 128 align 16 along columns by 1
smm.gemm @swapped lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #tensor) n = 512 k = 512 -> bf16
    {schedule = "tile=128x32,stages=3,cluster=1x1,split=1,pair=0,swap=1"}
