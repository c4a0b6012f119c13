// The rules on where ops stand, and on declarations.
// RUN: %each_case --verify-diagnostics

!fp8 = !tile.view<f8E4M3FN, row_major>
!e5m2 = !tile.view<f8E5M2, row_major>
!nv = !tile.view<f8E4M3FN, row_major per 1x16>
!swizzled = !tile.view<f8E8M0FNU, swizzled per 1x32>
!row = !tile.view<f32, strided per 1x0>
!flags = !tile.view<i32, row_major>
!stage = !tile.buffer<1x64x128xf8E4M3FN, k_major>
!long = !tile.buffer<1x64x384xf8E4M3FN, k_major>
!tall = !tile.buffer<1x512x128xf8E4M3FN, k_major>
!turned = !tile.buffer<1x64x128xf8E4M3FN, mn_major>
!words = !tile.buffer<1x64x4xf8E8M0FNU, plain>

tile.kernel @g on "sm_90a" {
  %i = arith.constant 256 : i32
  %p = arith.constant 0 : i64
  %true = arith.constant true
  %fp8 = tile.view "fp8" %p[%i, %i] strides [%p] : !fp8
  %e5m2 = tile.view "e5m2" %p[%i, %i] strides [%p] : !e5m2
  %nv = tile.view "nv" %p[%i, %i] strides [%p] : !nv
  %swizzled = tile.view "swizzled" %p[%i, %i] strides [%p] : !swizzled
  %stage = tile.buffer "stage" : !stage
  %long = tile.buffer "long" : !long
  %tall = tile.buffer "tall" : !tall
  %turned = tile.buffer "turned" : !turned
  %words = tile.buffer "words" : !words
  // CASE
}

// CASES

// expected-error @+1 {{must stand in a tile.role}}
tile.await_predecessor
tile.role "main" warps 4 {}

tile.role "main" warps 4 {}
// expected-error @+1 {{must come before the kernel's roles}}
%late = arith.constant 0 : i32

tile.role "main" warps 4 {
  // expected-error @+1 {{expects parent op 'tile.kernel'}}
  %ring = tile.channel "ring" slots 2
}

%ring = tile.channel "ring" slots 2
// expected-error @+1 {{takes a '!tile.channel', which only passes between tile ops}}
%either = arith.select %true, %ring, %ring : !tile.channel
tile.role "main" warps 4 {}

tile.role "other" warps 4 {}
tile.role "main" warps 4 {
  // expected-error @+1 {{needs all of the CTA's warps in its role}}
  tile.sync
}

tile.role "main" warps 4 {
  // expected-error @+1 {{asks about the current tile, but stands in no tile.for_each_tile over a tile.dense_work}}
  %turn = tile.turn
}

tile.role "main" warps 4 {
  // expected-error @+1 {{asks about the current tile}}
  %more = tile.more_tiles
}

tile.role "main" warps 4 {
  // expected-error @+1 {{asks about the current tile}}
  tile.take_turn
}

%work = tile.grid_work [%i, %i] tile [64, 64]
tile.role "main" warps 4 {
  tile.for_each_tile %work {
  ^bb0(%top: i32, %left: i32, %first: i32, %last: i32):
    // expected-error @+1 {{asks about the current tile}}
    tile.pass_turn
  }
}

// expected-error @+1 {{the number of warps is 8, but must be a positive multiple of its 3 teams}}
tile.role "main" warps 8 teams 3 {}

%work = tile.dense_work [%i, %i] tile [64, 64] blocks %i group 1
tile.role "main" warps 4 {
  // expected-error @+1 {{region takes ('i32'), but must take ('i32', 'i32', 'i32', 'i32'): the tile's origin and its range of K}}
  tile.for_each_tile %work {
  ^bb0(%top: i32):
  }
}

tile.role "main" warps 4 {
  // expected-error @+1 {{region takes ('i32', 'i32'), but must take ('i32', 'i1'): the block, and whether one came before it}}
  tile.for_each_k %i to %i {
  ^bb0(%block: i32, %later: i32):
  }
}

%ring = tile.channel "ring" slots 2
tile.role "main" warps 4 {
  %slot = tile.wait %ring
  // expected-error @+1 {{slot must come from a tile.acquire on the same channel}}
  tile.commit %ring[%slot] after warp to self
}

%ring = tile.channel "ring" slots 2
%other = tile.channel "other" slots 3
tile.role "main" warps 4 {
  %slot = tile.wait %other
  // expected-error @+1 {{slot must come from a tile.wait on the same channel}}
  tile.release %ring[%slot] after warp to self
}

// expected-error @+1 {{the name is e, but must be one of a, b, a_scale,}}
%0 = tile.parameter pointer "e" : i64
tile.role "main" warps 4 {}

// expected-error @+1 {{the name is a, but must be one of alpha, beta}}
%0 = tile.parameter scalar "a" : f32
tile.role "main" warps 4 {}

// expected-error @+1 {{the result is 'f32', but must be f32 for a scalar, and otherwise i64}}
%0 = tile.parameter pointer "a" : f32
tile.role "main" warps 4 {}

// expected-error @+1 {{the name is n, but must be one of one, m, k,}}
%0 = tile.size "n" : i32
tile.role "main" warps 4 {}

// expected-error @+1 {{the number of strides is 1, but must be 2}}
%0 = tile.view "scales" %p[%i, %i] strides [%p] : !row
tile.role "main" warps 4 {}

// expected-error @+1 {{the buffer is '!tile.buffer<1x64x128xf8E4M3FN, mn_major>', but must be of the view's element, in a layout that keeps its order}}
%0 = tile.tensor_map %fp8, %turned : !fp8, !turned
tile.role "main" warps 4 {}

// expected-error @+1 {{must be of the view's element}}
%0 = tile.tensor_map %e5m2, %stage : !e5m2, !stage
tile.role "main" warps 4 {}

// expected-error @+1 {{must be of the view's element}}
%0 = tile.tensor_map %nv, %stage : !nv, !stage
tile.role "main" warps 4 {}

// expected-error @+1 {{must be of the view's element}}
%0 = tile.tensor_map %swizzled, %words : !swizzled, !words
tile.role "main" warps 4 {}

// expected-error @+1 {{must be at most 256 rows of 128 bytes}}
%0 = tile.tensor_map %fp8, %long : !fp8, !long
tile.role "main" warps 4 {}

// expected-error @+1 {{must be at most 256 rows of 128 bytes}}
%0 = tile.tensor_map %fp8, %tall : !fp8, !tall
tile.role "main" warps 4 {}

// expected-error @+1 {{must be row_major words, 256 to a row}}
tile.require any %fp8 : !fp8
tile.role "main" warps 4 {}

%m = tile.size "m" : i32
%0 = tile.view "flags" %p[%i, %m] strides [%p] : !flags
// expected-error @+1 {{must be row_major words, 256 to a row}}
tile.require none %0 : !flags
tile.role "main" warps 4 {}
