// RUN: %each_case --tile-list-groups | FileCheck %s

#row = #smm.scaling<row, f32>
// CASE
!fp8 = !tile.view<f8E4M3FN, row_major>
!d = !tile.view<bf16, row_major>
!stage = !tile.buffer<3x128x128xf8E4M3FN, k_major>
!sum = !tile.fragment<128x128xf32 by 8x1>

tile.kernel @g on "sm_90a" after "tile-alternate-teams" {
  %m = tile.size "m" : i32
  %work = tile.dense_work [%m, %m] tile [128, 128] blocks %m group 1
  %operands = tile.channel "operands" slots 3
  %pa = tile.parameter pointer "a" : i64
  %pb = tile.parameter pointer "b" : i64
  %pd = tile.parameter pointer "d" : i64
  %a = tile.view "a" %pa[%m, %m] strides [%pa] : !fp8
  %b = tile.view "b" %pb[%m, %m] strides [%pb] : !fp8
  %d = tile.view "d" %pd[%m, %m] strides [%pd] : !d
  %a_tile = tile.buffer "a_tile" : !stage
  %b_tile = tile.buffer "b_tile" : !stage
  %a_map = tile.tensor_map %a, %a_tile : !fp8, !stage
  %b_map = tile.tensor_map %b, %b_tile : !fp8, !stage
  tile.role "load" warps 1 elected {
    tile.for_each_tile %work {
    ^bb0(%row: i32, %column: i32, %first: i32, %last: i32):
      %slot = tile.acquire %operands
      tile.copy %a_map[%row, %first] to %slot
      tile.copy %b_map[%column, %first] to %slot
    }
  }
  tile.role "math" warps 8 {
    tile.for_each_tile %work {
    ^bb0(%row: i32, %column: i32, %first: i32, %last: i32):
      %sum = tile.fragment at 0, 0 zeroed : !sum
      %partial = tile.fragment at 0, 0 : !sum
      tile.for_each_k %first to %last {
      ^bb0(%block: i32, %later: i1):
        %slot = tile.wait %operands
        tile.mma %a_tile[%slot], %b_tile[%slot] at 0, 0 into %partial accumulate %later : !stage, !stage -> !sum
        tile.await %partial : !sum
        tile.release %operands[%slot] after warp to sharers
        tile.promote %partial into %sum : !sum
      }
      tile.epilogue %sum at [%row, %column] width 16 : !sum {
      ^bb0(%x: f32):
        tile.store %x to %d : f32, !d
      }
    }
  }
}

// CASES

// The offsets cut A and D, and choose a matrix of B.
// CHECK-LABEL: tile.kernel
// CHECK: %[[B:.*]] = tile.tensor_map %b, %b_tile stack 5
// CHECK: %[[CUTS:.*]] = tile.cuts ends %offsets {{.*}} along rows clearing(%d :
// CHECK-NEXT: tile.dense_work{{.*}} batch 5 cut %[[CUTS]]
// CHECK: %index, %first, %count = tile.group
// CHECK-NEXT: tile.window %{{.*}} along rows[%first, %count]
// CHECK-NEXT: tile.window %[[B]] at %index
// CHECK: tile.role "math"
// CHECK: %[[D:.*]] = tile.window %d along rows[%first, %count]
// A warpgroup that lies past its group's end only passes the stages on.
// CHECK: arith.cmpi ult, %{{.*}}, %count
// CHECK: tile.mma
// CHECK: } else {
// CHECK: tile.wait %operands
// CHECK-NEXT: tile.release %operands
// CHECK-NEXT: }
// CHECK: tile.store %{{.*}} to %[[D]]
smm.gemm @g lhs(f8E4M3FN, #smm.scaling<1x128, f32>) rhs(f8E4M3FN, #smm.scaling<1x128, f32>) n = 512 k = 512
    groups("rows", 5) -> bf16
    {arch = "sm_90a", lhs_site = "promote", rhs_site = "promote", schedule = "tile=128x128,stages=3"}

// Along K, both operands are clipped. An empty group stores 0, and one that is cut inside a block NaN.
// CHECK-LABEL: tile.kernel
// CHECK-COUNT-2: tile.tensor_map {{.*}} clip columns
// CHECK: tile.cuts ends {{.*}} depth 128
// CHECK: tile.role "math"
// CHECK: arith.constant 0x7FC00000 : f32
// CHECK: tile.window %d at %index stride
// CHECK: %[[VALUE:.*]] = arith.select
// CHECK-NEXT: tile.store %[[VALUE]]
smm.gemm @g lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 groups("k", 5) -> bf16
    {arch = "sm_90a", lhs_site = "epilogue", rhs_site = "epilogue", schedule = "tile=128x128,stages=3"}

// A batch needs no table.
// CHECK-LABEL: tile.kernel
// CHECK-NOT: tile.cuts
// CHECK: batch 5
// CHECK-NOT: tile.cuts
// CHECK-COUNT-3: tile.window {{.*}} at %index
smm.gemm @g lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 groups("batched", 5) -> bf16
    {arch = "sm_90a", lhs_site = "epilogue", rhs_site = "epilogue", schedule = "tile=128x128,stages=3"}

// One product's kernel only moves on.
// CHECK-LABEL: tile.kernel
// CHECK-SAME: after "tile-list-groups"
// CHECK-NOT: {{tile.(cuts|group|window)}}
smm.gemm @g lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {arch = "sm_90a", lhs_site = "epilogue", rhs_site = "epilogue", schedule = "tile=128x128,stages=3"}
