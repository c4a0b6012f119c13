// The rules of the ops that cut a kernel's work into groups.
// RUN: %each_case --verify-diagnostics

!words = !tile.view<i32, row_major>
!d = !tile.view<bf16, row_major>
!table = !tile.buffer<3x40x1xi32, plain>
!counts = !tile.buffer<1x4x2xi32, plain>
!boxes = !tile.buffer<4x16x16xbf16, boxes>

tile.kernel @g on "sm_90a" {
  %m = tile.size "m" : i32
  %p = tile.parameter pointer "offsets" : i64
  %words = tile.view "words" %p[%m, %m] strides [%p] : !words
  %d = tile.view "d" %p[%m, %m] strides [%p] : !d
  %table = tile.buffer "table" : !table
  %counts = tile.buffer "counts" : !counts
  %boxes = tile.buffer "boxes" : !boxes
  %map = tile.tensor_map %d, %boxes clip rows : !d, !boxes
  // CASE
  tile.role "last" warps 1 {}
}

// CASES

// expected-error @+1 {{must be row_major i32}}
%cuts = tile.cuts ends %d of %m in %table along rows : !d, !table

// expected-error @+1 {{must be either along an axis, or of K with a depth}}
%cuts = tile.cuts ends %words of %m in %table : !words, !table

// expected-error @+1 {{must be three slots of a plain word for each product}}
%cuts = tile.cuts ends %words of %m in %table along rows : !words, !table
%work = tile.dense_work [%m, %m] tile [64, 64] blocks %m group 1 batch 41 cut %cuts

// expected-error @+1 {{must be 0, but for ends along an axis that are not settled}}
%cuts = tile.cuts counts %words of %m in %table along rows clearing(%d : !d) : !words, !table
%work = tile.dense_work [%m, %m] tile [64, 64] blocks %m group 1 batch 40 cut %cuts

// expected-error @+1 {{must be a divisor of half of a constant number of stored rows}}
%paired = tile.view "b" %p[%m, %m] strides [%p] pairs 8 : !d

tile.role "main" warps 1 {
  // expected-error @+1 {{the stride is missing}}
  %part = tile.window %d at %m : !d
}

tile.role "main" warps 1 {
  %part = tile.window %d along rows [%m, %m] : !d
  // expected-error @+1 {{the whole is a window}}
  %less = tile.window %part along rows [%m, %m] : !d
}

tile.role "main" warps 1 {
  // expected-error @+1 {{clip no other axis}}
  %part = tile.window %map along columns [%m, %m] : !tile.map
}

tile.role "main" warps 1 {
  // expected-error @+1 {{stands in no tile.for_each_tile}}
  %index, %first, %count = tile.group
}

tile.role "main" warps 1 {
  // expected-error @+1 {{needs all of the CTA's warps}}
  tile.sort %words for %m to %words, %words via %counts : !words -> !words, !words, !counts
}

tile.role "main" warps 1 {
  // expected-error @+1 {{must be row_major i32}}
  %row = tile.index_at %d[%m] : !d
}
