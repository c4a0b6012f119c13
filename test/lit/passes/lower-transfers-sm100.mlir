// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-lower-transfers' | FileCheck %s

#row = #smm.scaling<row, f32>
#mx = #smm.scaling<1x32, f8E8M0FNU>
#mx_swizzled = #smm.scaling<1x32, f8E8M0FNU, swizzled>

// Both CTAs of a pair signal the leader's barrier.
// CHECK-LABEL: tile.kernel @pair
// CHECK: tile.role "load"
// CHECK: nvvm.mapa
// CHECK-COUNT-2: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}}<cta_2>
smm.gemm @pair lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x32,stages=3,cluster=2x1,split=1,pair=1,swap=0"}

// Rows of 16 plain scales are read a word at a time.
// CHECK-LABEL: tile.kernel @words
// CHECK: tile.role "scales"
// CHECK-NOT: -> i8
// CHECK: llvm.load {{.*}} !llvm.ptr<1> -> i32
smm.gemm @words lhs(f8E4M3FN, #mx) rhs(f8E4M3FN, #mx_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x64,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// Rows of 17 are not aligned, and their last word holds one scale.
// CHECK-LABEL: tile.kernel @bytes
// CHECK: tile.role "scales"
// CHECK-COUNT-4: llvm.load {{.*}} !llvm.ptr<1> -> i8
// CHECK: arith.andi %{{.*}}, %c255_i32
smm.gemm @bytes lhs(f8E4M3FN, #mx) rhs(f8E4M3FN, #mx_swizzled) n = 512 k = 544 -> bf16
    {schedule = "tile=128x64,stages=3,cluster=1x1,split=1,pair=0,swap=0"}

// The columns' scales go to all four CTAs, where B goes to every other one.
// CHECK-LABEL: tile.kernel @scale_multicast
// CHECK: %[[HALVES:.*]] = arith.shli %c5_i32
// CHECK-NEXT: %[[B_MASK:.*]] = arith.trunci %[[HALVES]]
// CHECK: box[%{{[0-9]+}}, %{{[0-9]+}}] multicast_mask = %[[B_MASK]]
// CHECK: %[[ALL:.*]] = arith.shli %c15_i32
// CHECK-NEXT: %[[SCALE_MASK:.*]] = arith.trunci %[[ALL]]
// CHECK: box[%{{.*}}, %{{.*}}, %{{.*}}] multicast_mask = %[[SCALE_MASK]]
smm.gemm @scale_multicast lhs(f8E4M3FN, #mx_swizzled) rhs(f8E4M3FN, #mx_swizzled) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=3,cluster=4x1,split=1,pair=1,swap=0"}
