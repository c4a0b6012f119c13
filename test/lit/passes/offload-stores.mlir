// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-offload-stores' | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-offload-stores' | FileCheck %s

#row = #smm.scaling<row, f32>
#b1x128 = #smm.scaling<1x128, f32>

// The whole tile is staged, and leaves in boxes of all its rows.
// CHECK-LABEL: tile.kernel @own_role
// CHECK: %[[MAP:.*]] = tile.tensor_map "d" {{.*}} box [64, 128] swizzle 128
// CHECK: %[[TILE:.*]] = tile.buffer "d" slots 1 size 32768
// CHECK: %[[CHANNEL:.*]] = tile.channel "output" slots 1
// CHECK: tile.role "math"
// CHECK: %[[FREE:.*]] = tile.acquire %[[CHANNEL]]
// CHECK-NEXT: tile.store %{{[0-9]+}} at[%{{.*}}, %{{[a-z0-9]+}}] via %[[TILE]]
// CHECK: tile.commit %[[CHANNEL]][%[[FREE]]] after writes to self
// CHECK: tile.role "store" warps 1
// CHECK: %[[FULL:.*]] = tile.wait %[[CHANNEL]]
// CHECK-NEXT: tile.flush %[[TILE]] at[{{.*}}] to %[[MAP]]
// CHECK-NEXT: tile.release %[[CHANNEL]][%[[FULL]]] after warp to self
smm.gemm @own_role lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #b1x128) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,swap=0,offload=1"}

// The role that fetches the epilogue's vectors takes the job on.
// CHECK-LABEL: tile.kernel @beside_vectors
// CHECK: tile.role "vectors"
// CHECK: tile.gather
// CHECK-NOT: tile.role
// CHECK: tile.flush
// CHECK-NOT: tile.role "store"
smm.gemm @beside_vectors lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=1x1,swap=0,offload=1"}
