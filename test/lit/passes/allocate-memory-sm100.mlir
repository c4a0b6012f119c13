// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-allocate-memory' | FileCheck %s

#row = #smm.scaling<row, f32>
#nv_swizzled = #smm.scaling<1x16, f8E4M3FN, swizzled>

// Scales follow the accumulators, and 432 columns round up to a power of two.
// CHECK-LABEL: tile.kernel @native
// CHECK-SAME: tensor_columns = 512
// CHECK-DAG: tile.buffer "accumulators" tensor slots 2 size 192 align 16 {offset = 0 :
// CHECK-DAG: tile.buffer "a_scale" tensor slots 1 size 16 align 4 {offset = 384 :
// CHECK-DAG: tile.buffer "b_scale" tensor slots 1 size 32 align 4 {offset = 400 :
smm.gemm @native lhs(f4E2M1FN, #nv_swizzled) rhs(f4E2M1FN, #nv_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x192,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// A small tile takes no more than it needs. The allocation's address goes in
// the last word of shared memory.
// CHECK-LABEL: tile.kernel @small
// CHECK-SAME: shared_bytes = [[#TOTAL:]] : i32,
// CHECK-SAME: tensor_address_offset = [[#TOTAL-4]] : i32, tensor_columns = 32 :
smm.gemm @small lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// Two accumulators that share 64 columns end at 448.
// CHECK-LABEL: tile.kernel @overlap
// CHECK-DAG: tile.buffer "accumulators" tensor slots 2 size 256 align 16 overlap 64 {offset = 0 :
// CHECK-DAG: tile.buffer "a_scale" tensor {{.*}} {offset = 448 :
smm.gemm @overlap lhs(f4E2M1FN, #nv_swizzled) rhs(f4E2M1FN, #nv_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=1x1,split=1,pair=0,swap=0"}
