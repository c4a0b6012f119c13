// RUN: %each_case --tile-apply-scales | FileCheck %s

#mx = #smm.scaling<1x32, f8E8M0FNU>
#mx_swizzled = #smm.scaling<1x32, f8E8M0FNU, swizzled>
#nv_swizzled = #smm.scaling<1x16, f8E4M3FN, swizzled>
#nv_global = #smm.scaling<1x16, f8E4M3FN, swizzled, global>
// CASE
!d = !tile.view<bf16, row_major>
!sum = !tile.fragment<128x128xf32 by 4x2>

tile.kernel @g on "sm_100a" after "smm-build-pipeline" cluster [4, 2, 1] pair {
  %m = tile.size "m" : i32
  %blocks = tile.size "k" by 128 : i32
  %work = tile.dense_work [%m, %m] tile [128, 128] blocks %blocks group 1
  %p = tile.parameter pointer "d" : i64
  %d = tile.view "d" %p[%m, %m] strides [%p] : !d
  %operands = tile.channel "operands" slots 3
  %a = tile.buffer "a_tile" : !stage
  %b = tile.buffer "b_tile" : !stage
  %a_view = tile.view "a" %p[%m, %m] strides [%p] : !operand
  %a_map = tile.tensor_map %a_view, %a : !operand, !stage
  tile.role "load" warps 1 elected {
    tile.for_each_tile %work {
    ^bb0(%row: i32, %column: i32, %first: i32, %last: i32):
      tile.for_each_k %first to %last {
      ^bb0(%block: i32, %later: i1):
        %slot = tile.acquire %operands
        tile.copy %a_map[%row, %block] to %slot
        tile.commit %operands[%slot] after copies to pair_leader
      }
    }
  }
  tile.role "math" warps 8 {
    tile.for_each_tile %work {
    ^bb0(%row: i32, %column: i32, %first: i32, %last: i32):
      %sum = tile.fragment at 0, 0 : !sum
      tile.for_each_k %first to %last {
      ^bb0(%block: i32, %later: i1):
        %slot = tile.wait %operands
        tile.mma %a[%slot], %b[%slot] at 0, 0 into %sum accumulate %later : !stage, !stage -> !sum
        tile.release %operands[%slot] after mma to sharers
      }
      tile.await %sum : !sum
      tile.epilogue %sum at [%row, %column] width 16 : !sum {
      ^bb0(%x: f32):
        tile.store %x to %d : f32, !d
      }
    }
  }
}

// CASES

// Swizzled scales are copied with the operands, and staged before each MMA.
// CHECK-LABEL: tile.kernel
// CHECK: %[[A:.*]] = tile.buffer {{.*}}<3x128x16xf8E4M3FN, chunks>
// CHECK: %[[A_STAGED:.*]] = tile.buffer {{.*}}<1x128x16xf8E4M3FN, tensor>
// CHECK: %a_scale = tile.view {{.*}} swizzled per 1x16>
// CTAs that need the same scales copy a slice each. Both CTAs of a pair need all of the columns'.
// CHECK: %[[A_MAP:.*]] = tile.tensor_map %a_scale, %[[A]] multicast rows
// CHECK: %[[B:.*]] = tile.buffer {{.*}} chunks>
// CHECK: %[[B_STAGED:.*]] = tile.buffer {{.*}} tensor>
// CHECK: %[[B_MAP:.*]] = tile.tensor_map %b_scale, %[[B]] multicast all_columns
// CHECK: tile.copy %[[A_MAP]][%arg0,
// CHECK: tile.copy %[[B_MAP]][%arg1,
// CHECK-NEXT: tile.commit
// CHECK: tile.stage_scales %[[A]][{{.*}}] to %[[A_STAGED]]
// CHECK-NEXT: tile.stage_scales %[[B]][{{.*}}] to %[[B_STAGED]]
// CHECK-NEXT: tile.mma {{.*}} scales(%[[A_STAGED]], %[[B_STAGED]] : {{[^)]*}}) :
// CHECK-NOT: tile.role
smm.gemm @g lhs(f4E2M1FN, #nv_swizzled) rhs(f4E2M1FN, #nv_swizzled) n = 512 k = 512 -> bf16
    {arch = "sm_100a", lhs_site = "native", rhs_site = "native", schedule = "tile=128x128,cluster=4x2,pair=1,stages=3"}
!operand = !tile.view<f4E2M1FN, row_major>
!stage = !tile.buffer<3x128x256xf4E2M1FN, k_major>

// A warpgroup rearranges the scales of the side that is plain.
// CHECK-LABEL: tile.kernel
// CHECK: tile.tensor_map %a_scale
// CHECK-NOT: tile.tensor_map
// CHECK: tile.role "scales" warps 4
// CHECK: tile.acquire
// CHECK: tile.gather async %b_scale[%arg1, {{.*}} chunks>
// CHECK-NEXT: tile.commit %scales[{{.*}} after gathers to self
// Another warp waits for them, and tells the tensor core's thread.
// CHECK: tile.role "relay" warps 1
// CHECK: %[[LANDED:.*]] = tile.wait %scales
// CHECK-NEXT: tile.commit %operands[%[[LANDED]]] after writes to pair_leader
smm.gemm @g lhs(f8E4M3FN, #mx_swizzled) rhs(f8E4M3FN, #mx) n = 512 k = 512 -> bf16
    {arch = "sm_100a", lhs_site = "native", rhs_site = "native", schedule = "tile=128x128,cluster=4x2,pair=1,stages=3"}
!operand = !tile.view<f8E4M3FN, row_major>
!stage = !tile.buffer<3x128x128xf8E4M3FN, k_major>

// Where K ends inside an MMA, the padding of swizzled scales must not be copied.
// CHECK-LABEL: tile.kernel
// CHECK-NOT: tile.tensor_map %{{.}}_scale
// CHECK-COUNT-2: tile.gather
smm.gemm @g lhs(f4E2M1FN, #nv_swizzled) rhs(f4E2M1FN, #nv_swizzled) n = 512 k = 288 -> bf16
    {arch = "sm_100a", lhs_site = "native", rhs_site = "native", schedule = "tile=128x128,cluster=4x2,pair=1,stages=3"}
!operand = !tile.view<f4E2M1FN, row_major>
!stage = !tile.buffer<3x128x256xf4E2M1FN, k_major>

// K ends half way through block 4.
// CHECK-LABEL: tile.kernel
// CHECK: %[[LAST:.*]] = arith.cmpi eq, %arg4, %c4_i32
// CHECK: tile.mma {{.*}} short %[[LAST]] depth 64
smm.gemm @g lhs(f8E4M3FN, #mx_swizzled) rhs(f8E4M3FN, #mx_swizzled) n = 512 k = 576 -> bf16
    {arch = "sm_100a", lhs_site = "native", rhs_site = "native", schedule = "tile=128x128,cluster=4x2,pair=1,stages=3"}
!operand = !tile.view<f8E4M3FN, row_major>
!stage = !tile.buffer<3x128x128xf8E4M3FN, k_major>

// A K that varies may end half way through any block of FP4.
// CHECK-LABEL: tile.kernel
// CHECK: tile.size "k" by 128 times 128
// CHECK: tile.mma {{.*}} short %{{.*}} depth 128
smm.gemm @g lhs(f4E2M1FN, #nv_swizzled) rhs(f4E2M1FN, #nv_swizzled) n = 512 k = 512 -> bf16
    {arch = "sm_100a", lhs_site = "native", rhs_site = "native", varying_k, schedule = "tile=128x128,cluster=4x2,pair=1,stages=3"}
!operand = !tile.view<f4E2M1FN, row_major>
!stage = !tile.buffer<3x128x256xf4E2M1FN, k_major>

// Every other tile of 64 columns starts half way through a copied chunk.
// CHECK-LABEL: tile.kernel
// CHECK: %[[WITHIN:.*]] = arith.remui %arg1, %c128_i32
// CHECK: tile.mma {{.*}} shift %[[WITHIN]]
smm.gemm @g lhs(f8E4M3FN, #mx_swizzled) rhs(f8E4M3FN, #mx_swizzled) n = 512 k = 512 -> bf16
    {arch = "sm_100a", lhs_site = "native", rhs_site = "native", schedule = "tile=128x64,cluster=4x2,pair=1,stages=3"}
!operand = !tile.view<f8E4M3FN, row_major>
!stage = !tile.buffer<3x128x128xf8E4M3FN, k_major>

// The global scale is left to the epilogue.
// CHECK-LABEL: tile.kernel
// CHECK: tile.epilogue
// CHECK: tile.element %b_global_scale_tile
smm.gemm @g lhs(f4E2M1FN, #nv_swizzled) rhs(f4E2M1FN, #nv_global) n = 512 k = 512 -> bf16
    {arch = "sm_100a", lhs_site = "native", rhs_site = "native", schedule = "tile=128x128,cluster=4x2,pair=1,stages=3"}
!operand = !tile.view<f4E2M1FN, row_major>
!stage = !tile.buffer<3x128x256xf4E2M1FN, k_major>
