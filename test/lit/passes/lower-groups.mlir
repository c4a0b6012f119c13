// RUN: %each_case --tile-lower-groups | FileCheck %s --implicit-check-not='tile.{{sort|index_at}}'

!words = !tile.view<i32, row_major>
!d = !tile.view<bf16, row_major>
!table = !tile.buffer<3x40x1xi32, plain>
!counts = !tile.buffer<1x4x2xi32, plain>

tile.kernel @g on "sm_90a" {
  %m = tile.size "m" : i32
  %one = arith.constant 1 : i32
  %p = tile.parameter pointer "offsets" : i64
  %words = tile.view "words" %p[%m, %one] strides [%p] : !words
  %d = tile.view "d" %p[%m, %m] strides [%p] : !d
  %table = tile.buffer "table" : !table
  %counts = tile.buffer "counts" : !counts
  // CASE
}

// CASES

// The table is built after the previous kernel has ended, and D is cleared once all warps have it.
// CHECK-LABEL: tile.kernel
// CHECK: griddepcontrol{{.}}wait
// CHECK-COUNT-2: ld.relaxed.gpu
// CHECK: shfl.sync.idx
// CHECK: {{bar.sync|nvvm.barrier}}
// CHECK: st.global
// CHECK: tile.role
%cuts = tile.cuts ends %words of %m in %table along rows clearing(%d : !d) : !words, !table
%work = tile.dense_work [%m, %m] tile [64, 64] blocks %m group 1 batch 40 cut %cuts
tile.role "main" warps 4 {}

// Settled offsets need no wait.
// CHECK-LABEL: tile.kernel
// CHECK-NOT: griddepcontrol
// CHECK: ld.relaxed.gpu
// CHECK-NOT: st.global
// CHECK: tile.role
%cuts = tile.cuts ends %words of %m in %table along rows settled : !words, !table
%work = tile.dense_work [%m, %m] tile [64, 64] blocks %m group 1 batch 40 cut %cuts
tile.role "main" warps 4 {}

// Runs of ids are found with maxima, which no order of the threads changes.
// CHECK-LABEL: tile.kernel
// CHECK: red.shared.max.u32
%cuts = tile.cuts ids %words of %m in %table along rows : !words, !table
%work = tile.dense_work [%m, %m] tile [64, 64] blocks %m group 1 batch 40 cut %cuts
tile.role "main" warps 4 {}

// A sort counts, and then places, with no atomic.
// CHECK-LABEL: tile.kernel
// CHECK-NOT: {{(red|atom)\.}}
// CHECK: redux.sync.add
// CHECK: vote.sync.ballot
// CHECK-NOT: {{(red|atom)\.}}
// CHECK: ld.relaxed.gpu
tile.role "main" warps 4 {
  tile.sort %words for %m to %words, %words via %counts : !words -> !words, !words, !counts
  %row = tile.index_at %words[%m] : !words
}
