// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-overlap-mmas' | FileCheck %s

#row = #smm.scaling<row, f32>

// Two partial sums fit, so K blocks go in pairs, and an odd one follows.
// CHECK-LABEL: tile.kernel @pairs
// CHECK: tile.role "math"
// CHECK: scf.for
// CHECK: tile.mma {{.*}} into %[[FIRST:[0-9]+]]
// CHECK: tile.mma {{.*}} into %[[SECOND:[0-9]+]]
// CHECK-NEXT: tile.await %[[FIRST]] pending 1
// CHECK-NEXT: tile.release
// CHECK-NEXT: tile.promote %[[FIRST]]
// CHECK-NEXT: tile.peek
// CHECK-NEXT: tile.await %[[SECOND]] :
// CHECK-NEXT: tile.release
// CHECK-NEXT: tile.promote %[[SECOND]]
// CHECK-NEXT: }
// CHECK: tile.mma {{.*}} into %[[FIRST]]
// CHECK: tile.store
smm.gemm @pairs lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 640 -> bf16
    {schedule = "tile=128x128,stages=4,cluster=1x1,split=1,swap=0"}

// With no registers for that, the next barrier is tested while the MMA runs.
// CHECK-LABEL: tile.kernel @peeks
// CHECK: tile.role "math"
// CHECK: tile.for_each_k
// CHECK-COUNT-2: tile.mma
// CHECK-NEXT: tile.peek
// CHECK-NEXT: tile.await
smm.gemm @peeks lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=3,cluster=1x1,split=1,swap=0"}

// A team always has an MMA in flight, and frees each slot in the next block.
// CHECK-LABEL: tile.kernel @in_flight
// CHECK: scf.for
// CHECK: tile.mma
// CHECK-NEXT: tile.await_earlier
// CHECK-NEXT: scf.if
// CHECK-NEXT: tile.release {{.*}} previous after warp
// CHECK: %[[LAST:.*]] = tile.wait
// CHECK: tile.await %
// CHECK-NEXT: tile.release %{{[0-9]+}}[%[[LAST]]] after warp
smm.gemm @in_flight lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {fast_accum, schedule = "tile=64x128,stages=4,cluster=1x1,swap=0,pingpong=1"}
