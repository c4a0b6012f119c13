// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-apply-scales' | FileCheck %s

#mx = #smm.scaling<1x32, f8E8M0FNU>
#mx_swizzled = #smm.scaling<1x32, f8E8M0FNU, swizzled>
#nv_swizzled = #smm.scaling<1x16, f8E4M3FN, swizzled>
#nv_global = #smm.scaling<1x16, f8E4M3FN, swizzled, global>

// Swizzled scales are copied with the operands, and staged before each MMA.
// CHECK-LABEL: tile.kernel @swizzled
// CHECK: %[[A:.*]] = tile.buffer "a_scale" slots 3 size 2048 align 128 along rows
// CHECK: %[[A_STAGED:.*]] = tile.buffer "a_scale" tensor slots 1 size 16
// CHECK: %[[A_MAP:.*]] = tile.tensor_map "a_scale" bits 32 extents [32, 32, -128] strides [128, 4096] box [32, 16, 1]
// CHECK: %[[B:.*]] = tile.buffer "b_scale" slots 3 size 4096 align 128 along columns
// CHECK: %[[B_STAGED:.*]] = tile.buffer "b_scale" tensor slots 1 size 32
// CHECK: %[[B_MAP:.*]] = tile.tensor_map "b_scale" bits 32 extents [32, 32, 4] strides [128, 4096] box [32, 16, 1]
// CHECK: tile.copy %[[A_MAP]][{{.*}}] to %[[A]]
// CHECK: tile.copy %[[B_MAP]][{{.*}}] to %[[B]]
// CHECK: tile.copy %[[B_MAP]][{{.*}}] to %[[B]]{{.*}} {offset = 2048 : i32}
// CHECK: tile.stage_scales %[[A]][{{.*}}] to %[[A_STAGED]]
// CHECK-NEXT: tile.stage_scales %[[B]][{{.*}}] to %[[B_STAGED]]
// CHECK-NEXT: tile.mma {{.*}} scales(%[[A_STAGED]], %[[B_STAGED]])
// CHECK-NOT: tile.role
smm.gemm @swizzled lhs(f4E2M1FN, #nv_swizzled) rhs(f4E2M1FN, #nv_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// CTAs that need the same scales copy a slice each. Unlike the operand, the
// columns' scales are needed whole by both CTAs of a pair.
// CHECK-LABEL: tile.kernel @shared
// CHECK: %[[A_MAP:.*]] = tile.tensor_map "a_scale" {{.*}} box [32, 2, 1]
// CHECK: %[[B_MAP:.*]] = tile.tensor_map "b_scale" {{.*}} box [32, 1, 1]
// CHECK: tile.copy %[[A_MAP]]{{.*}} multicast rows
// CHECK: tile.copy %[[B_MAP]]{{.*}} multicast all_columns
smm.gemm @shared lhs(f8E4M3FN, #mx_swizzled) rhs(f8E4M3FN, #mx_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=4x2,split=1,pair=1,swap=0"}

// A warpgroup rearranges the scales of the side that is plain.
// CHECK-LABEL: tile.kernel @plain
// CHECK: tile.tensor_map "a_scale"
// CHECK: %[[B:.*]] = tile.buffer "b_scale" slots
// CHECK-NOT: tile.tensor_map
// CHECK: tile.role "scales" warps 4
// CHECK: tile.acquire
// CHECK-NEXT: tile.gather_chunks[%arg1, %arg2] to %[[B]]
// CHECK-NEXT: tile.commit {{.*}} after writes to pair_leader
smm.gemm @plain lhs(f8E4M3FN, #mx_swizzled) rhs(f8E4M3FN, #mx) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=2x1,split=1,pair=1,swap=0"}

// Where K ends inside an MMA, the padding of swizzled scales must not be copied.
// CHECK-LABEL: tile.kernel @ragged
// CHECK-NOT: tile.tensor_map "{{.}}_scale"
// CHECK-COUNT-2: tile.gather_chunks
smm.gemm @ragged lhs(f4E2M1FN, #nv_swizzled) rhs(f4E2M1FN, #nv_swizzled) n = 512 k = 288 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// The global scale is left to the epilogue.
// CHECK-LABEL: tile.kernel @global
// CHECK: %[[GLOBAL:.*]] = tile.buffer "b_global_scale" slots 1 size 4
// CHECK: tile.store
// CHECK: tile.element %[[GLOBAL]]
smm.gemm @global lhs(f4E2M1FN, #nv_swizzled) rhs(f4E2M1FN, #nv_global) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0"}
