// A has 1x128 scales, and B row scales. A's vary along K, so each K block's
// product is promoted. B's do not, so they wait for the epilogue. M and K are
// given at launch.

!a = !tile.view<f8E4M3FN, row_major>
!a_tile = !tile.buffer<4x128x128xf8E4M3FN, k_major>
!b_tile = !tile.buffer<4x64x128xf8E4M3FN, k_major>
!blocks = !tile.view<f32, strided per 1x128>
!rows = !tile.view<f32, strided per 1x0>
!scales = !tile.buffer<4x128x1xf32, plain>
!sums = !tile.fragment<128x64xf32 by 8x1>
!d = !tile.view<bf16, row_major>
!d_rows = !tile.buffer<1x64x1xf32, plain>

tile.kernel @example on "sm_90a" {
  %c128 = arith.constant 128 : i32
  %false = arith.constant false
  %m = tile.size "m" : i32
  %n = arith.constant 501 : i32
  %k = tile.size "k" : i32
  %blocks = tile.size "k" by 128 : i32
  %work = tile.dense_work [%m, %n] tile [128, 64] blocks %blocks group 8

  %pa = tile.parameter pointer "a" : i64
  %la = tile.parameter row_stride "a" : i64
  %a = tile.view "a" %pa[%m, %k] strides [%la] : !a
  %pb = tile.parameter pointer "b" : i64
  %lb = tile.parameter row_stride "b" : i64
  %b = tile.view "b" %pb[%n, %k] strides [%lb] : !a
  %pas = tile.parameter pointer "a_scale" : i64
  %las = tile.parameter row_stride "a_scale" : i64
  %kas = tile.parameter column_stride "a_scale" : i64
  %a_scale = tile.view "a_scale" %pas[%m, %k] strides [%las, %kas] : !blocks
  %pbs = tile.parameter pointer "b_scale" : i64
  %lbs = tile.parameter row_stride "b_scale" : i64
  %b_scale = tile.view "b_scale" %pbs[%n, %k] strides [%lbs, %lbs] : !rows
  %pd = tile.parameter pointer "d" : i64
  %ld = tile.parameter row_stride "d" : i64
  %d = tile.view "d" %pd[%m, %n] strides [%ld] : !d

  %operands = tile.channel "operands" slots 4
  %a_tile = tile.buffer "a_tile" : !a_tile
  %b_tile = tile.buffer "b_tile" : !b_tile
  %a_scales = tile.buffer "a_scales" : !scales
  %a_map = tile.tensor_map %a, %a_tile : !a, !a_tile
  %b_map = tile.tensor_map %b, %b_tile : !a, !b_tile
  %vectors = tile.channel "vectors" slots 1
  %b_scales = tile.buffer "b_scales" : !d_rows

  tile.role "load" warps 1 elected {
    tile.for_each_tile %work {
    ^bb0(%row: i32, %column: i32, %first: i32, %last: i32):
      tile.await_predecessor
      tile.for_each_k %first to %last {
      ^bb0(%block: i32, %later: i1):
        %slot = tile.acquire %operands
        %at = arith.muli %block, %c128 : i32
        tile.copy %a_map[%row, %at] to %slot
        tile.copy %b_map[%column, %at] to %slot
        tile.commit %operands[%slot] after copies to self
      }
    }
  }
  tile.role "scales" warps 1 {
    tile.for_each_tile %work {
    ^bb0(%row: i32, %column: i32, %first: i32, %last: i32):
      tile.await_predecessor
      %once = tile.acquire %vectors
      tile.gather %b_scale[%column] to %b_scales[%once] : !rows, !d_rows
      tile.commit %vectors[%once] after warp to self
      tile.for_each_k %first to %last {
      ^bb0(%block: i32, %later: i1):
        %slot = tile.acquire %operands
        %at = arith.muli %block, %c128 : i32
        tile.gather async %a_scale[%row, %at] to %a_scales[%slot] : !blocks, !scales
        tile.commit %operands[%slot] after gathers to self
      }
    }
  }
  tile.role "math" warps 8 {
    tile.for_each_tile %work {
    ^bb0(%row: i32, %column: i32, %first: i32, %last: i32):
      tile.await_predecessor
      %total = tile.fragment at 0, 0 zeroed : !sums
      %partial = tile.fragment at 0, 0 : !sums
      tile.for_each_k %first to %last {
      ^bb0(%block: i32, %later: i1):
        %slot = tile.wait %operands
        tile.mma %a_tile[%slot], %b_tile[%slot] at 0, 0 into %partial accumulate %false : !a_tile, !b_tile -> !sums
        %scales = tile.load %a_scales[%slot] for %total along rows : !scales, !sums
        tile.await %partial : !sums
        tile.release %operands[%slot] after warp to self
        tile.promote %partial into %total by %scales : !sums
      }
      %slot = tile.wait %vectors
      tile.epilogue %total at [%row, %column] width 16 : !sums {
      ^bb0(%sum: f32):
        %scale = tile.element %b_scales[%slot] along columns : !d_rows
        %scaled = arith.mulf %sum, %scale : f32
        tile.store %scaled to %d : f32, !d
      }
      tile.release %vectors[%slot] after warp to self
    }
  }
}
