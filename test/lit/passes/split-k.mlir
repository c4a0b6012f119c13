// RUN: %each_case --tile-split-k | FileCheck %s

#row = #smm.scaling<row, f32>
// CASE
!d = !tile.view<bf16, row_major>
!scale = !tile.view<f32, strided per 1x0>
!vector = !tile.buffer<1x128x1xf32, plain>
!sum = !tile.fragment<128x16xf32 by 8x1>

tile.kernel @g on "sm_90a" after "tile-inline-epilogue" cluster [1, 1, 3] {
  %m = tile.size "m" : i32
  %blocks = tile.size "k" by 128 : i32
  %work = tile.dense_work [%m, %m] tile [128, 16] blocks %blocks group 1
  %p = tile.parameter pointer "d" : i64
  %d = tile.view "d" %p[%m, %m] strides [%p] : !d
  %scale = tile.view "scale" %p[%m, %m] strides [%p, %p] : !scale
  %vector = tile.buffer "vector" : !vector
  tile.role "math" warps 8 {
    tile.for_each_tile %work {
    ^bb0(%row: i32, %column: i32, %first: i32, %last: i32):
      %sum = tile.fragment at 0, 0 : !sum
      tile.await %sum : !sum
      tile.epilogue %sum at [%row, %column] width 16 : !sum {
      ^bb0(%x: f32):
        tile.store %x to %d : f32, !d
      }
    }
  }
  tile.role "vectors" warps 1 {
    tile.for_each_tile %work {
    ^bb0(%row: i32, %column: i32, %first: i32, %last: i32):
      tile.gather %scale[%row] to %vector[%m] : !scale, !vector
    }
  }
}

// CASES

// Two followers send their sums. The leader frees their slot only if they will need it again.
// CHECK-LABEL: tile.kernel
// CHECK: %[[CHANNEL:.*]] = tile.channel "partials" slots 1 remote
// CHECK: %[[BUFFER:.*]] = tile.buffer "partials" {{.*}}<1x256x16xf32, plain>
// CHECK: tile.await %[[SUM:[0-9]+]]
// CHECK: scf.if
// CHECK-NEXT: %[[FULL:.*]] = tile.wait %[[CHANNEL]]
// CHECK-NEXT: tile.receive %[[BUFFER]][%[[FULL]]] into %[[SUM]]
// CHECK-NEXT: %[[MORE:.*]] = tile.more_tiles
// CHECK-NEXT: scf.if %[[MORE]]
// CHECK-NEXT: tile.release %[[CHANNEL]][%[[FULL]]] after warp to split_followers
// CHECK: tile.epilogue %[[SUM]]
// CHECK: } else {
// CHECK-NEXT: %[[FREE:.*]] = tile.acquire %[[CHANNEL]]
// CHECK-NEXT: tile.send %[[BUFFER]][%[[FREE]]] from %[[SUM]]
// CHECK-NEXT: tile.commit %[[CHANNEL]][%[[FREE]]] after sends to split_leader
// Only the leader stores, and fetches vectors.
// CHECK-NOT: tile.epilogue
// CHECK: tile.role "vectors" warps 1 only split_leader
smm.gemm @g lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {arch = "sm_90a", lhs_site = "epilogue", rhs_site = "epilogue", schedule = "tile=128x16,stages=3,split=3"}

// Where the leader has no room for two tiles, each CTA adds the next one's sum and passes it on.
// CHECK-LABEL: tile.kernel
// CHECK: tile.buffer "partials" {{.*}}<1x128x104xf32, plain>
// CHECK: tile.receive {{.*}} chained
// CHECK: tile.release {{.*}} to split_later
// CHECK: tile.epilogue
// CHECK: } else {
// CHECK: tile.send {{.*}} chained
// CHECK-NEXT: tile.commit {{.*}} after sends to split_earlier
smm.gemm @g lhs(bf16, #smm.scaling<none>) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {arch = "sm_90a", lhs_site = "none", rhs_site = "epilogue", schedule = "tile=128x104,stages=3,split=3,swap=1"}

// With no split, the kernel only moves on.
// CHECK-LABEL: tile.kernel
// CHECK-SAME: after "tile-split-k"
// CHECK-NOT: {{partials|split_leader}}
smm.gemm @g lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {arch = "sm_90a", lhs_site = "epilogue", rhs_site = "epilogue", schedule = "tile=128x16,stages=3,split=1"}
