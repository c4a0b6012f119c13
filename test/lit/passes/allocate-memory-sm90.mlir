// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-allocate-memory' | FileCheck %s

#tensor = #smm.scaling<tensor, f32>
#row = #smm.scaling<row, f32>

// Falling alignment leaves no gaps. A channel takes two barriers for each slot.
// CHECK-LABEL: tile.kernel @packed
// CHECK-SAME: attributes {shared_bytes = 29008 : i32}
// CHECK-DAG: tile.buffer "a" slots 3 size 8192 align 1024 {offset = 0 :
// CHECK-DAG: tile.buffer "b" slots 3 size 1024 align 1024 {offset = 24576 :
// CHECK-DAG: tile.buffer "d" slots 1 size 1024 align 1024 {offset = 27648 :
// CHECK-DAG: tile.buffer "a_scale" slots 1 size 256 {{.*}} {offset = 28672 :
// CHECK-DAG: tile.buffer "b_scale" slots 1 size 4 {{.*}} {offset = 28928 :
// CHECK-DAG: tile.channel "operands" slots 3 {offset = 28944 :
// CHECK-DAG: tile.channel "vectors" slots 1 {offset = 28992 :
smm.gemm @packed lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #tensor) n = 512 k = 512 -> bf16
    {schedule = "tile=64x8,stages=3,cluster=1x1,split=1,pair=0,swap=0,offload=0"}
