// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-split-k' | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-split-k' | FileCheck %s

#row = #smm.scaling<row, f32>
#b1x128 = #smm.scaling<1x128, f32>

// Two followers send their sums. Only the leader fetches vectors and stores. It
// frees their slot only if they will need it again.
// CHECK-LABEL: tile.kernel @three_ways
// CHECK: %[[CHANNEL:.*]] = tile.channel "partials" slots 1 remote
// CHECK: %[[BUFFER:.*]] = tile.buffer "partials" slots 1 size 16384
// CHECK: tile.role "math"
// CHECK: scf.if
// CHECK-NEXT: %[[FULL:.*]] = tile.wait %[[CHANNEL]]
// CHECK-NEXT: tile.receive %[[BUFFER]][%[[FULL]]] into %[[SUM:[0-9]+]]
// CHECK-NEXT: %[[MORE:.*]] = tile.more_tiles
// CHECK-NEXT: scf.if %[[MORE]]
// CHECK-NEXT: tile.release %[[CHANNEL]][%[[FULL]]] after warp to split_followers
// CHECK: tile.store %[[SUM]]
// CHECK: } else {
// CHECK-NEXT: %[[FREE:.*]] = tile.acquire %[[CHANNEL]]
// CHECK-NEXT: tile.send %[[SUM]] to %[[BUFFER]][%[[FREE]]]
// CHECK-NEXT: tile.commit %[[CHANNEL]][%[[FREE]]] after sends to split_leader
// CHECK-NOT: tile.store
// CHECK: tile.role "scales" warps 1 {
// CHECK: tile.role "vectors" warps 1 only split_leader
smm.gemm @three_ways lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=3,pair=0,swap=0"}

// CHECK-LABEL: tile.kernel @whole after "tile-split-k"
// CHECK-NOT: partials
smm.gemm @whole lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=1,pair=0,swap=0"}
