// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-lower-loops' | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-lower-loops' | FileCheck %s

#row = #smm.scaling<row, f32>

// Clusters take tiles in turn. M is a parameter, and N gives 8 tiles.
// CHECK-LABEL: tile.kernel @persistent
// CHECK: tile.role "math"
// CHECK: %[[M:.*]] = tile.parameter m
// CHECK: %[[UP:.*]] = arith.addi %[[M]], %c255_i32
// CHECK: %[[ROWS:.*]] = arith.divui %[[UP]], %c256_i32
// CHECK: %[[FIRST:.*]] = nvvm.read.ptx.sreg.clusterid.x
// CHECK: %[[STEP:.*]] = nvvm.read.ptx.sreg.nclusterid.x
// CHECK: %[[END:.*]] = arith.muli %[[ROWS]], %c8_i32
// CHECK: scf.for %{{.*}} = %[[FIRST]] to %[[END]] step %[[STEP]]
// CHECK-NOT: tile.for_each
smm.gemm @persistent lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 500 k = 512 -> bf16
    {schedule = "tile=128x64,stages=3,cluster=2x1,split=1,pair=0,swap=0"}

// Groups of 3 rows sweep the 8 columns, and every other one sweeps back.
// CHECK-LABEL: tile.kernel @order
// CHECK: tile.role "math"
// CHECK: scf.for %[[INDEX:.*]] = %
// CHECK: %[[GROUP:.*]] = arith.divui %[[INDEX]], %c24_i32
// CHECK: %[[BACKWARD:.*]] = arith.subi %c7_i32{{.*}}, %[[FORWARD:[0-9]+]]
// CHECK: arith.remui %[[GROUP]], %c2_i32
// CHECK: arith.select %{{.*}}, %[[FORWARD]], %[[BACKWARD]]
smm.gemm @order lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x64,stages=3,cluster=1x1,split=1,pair=0,swap=0,group=3"}

// A partial last block of K counts. The loop stays rolled.
// CHECK-LABEL: tile.kernel @ragged_k
// CHECK: tile.role "math"
// CHECK: scf.for %{{.*}} = %c0_i32{{.*}} to %c5_i32{{.*}} step %c1_i32
// CHECK-NEXT: nounroll
smm.gemm @ragged_k lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 528 -> bf16
    {fast_accum, schedule = "tile=128x128,stages=3,cluster=1x1,split=1,pair=0,swap=0,pingpong=0"}

// Splits share 7 blocks as evenly as they can, and each starts its own sum.
// CHECK-LABEL: tile.kernel @split
// CHECK: tile.role "math"
// CHECK: %[[BEFORE:.*]] = arith.muli %[[SPLIT:[0-9]+]], %c7_i32
// CHECK: %[[BEGIN:.*]] = arith.divui %[[BEFORE]], %c3_i32
// CHECK: %[[NEXT:.*]] = arith.addi %[[SPLIT]], %c1_i32
// CHECK: %[[THROUGH:.*]] = arith.muli %[[NEXT]], %c7_i32
// CHECK: %[[END:.*]] = arith.divui %[[THROUGH]], %c3_i32
// CHECK: scf.for %[[K:.*]] = %[[BEGIN]] to %[[END]]
// CHECK: arith.cmpi ne, %[[K]], %[[BEGIN]]
smm.gemm @split lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 896 -> bf16
    {fast_accum, schedule = "tile=128x16,stages=3,cluster=1x1,split=3,pair=0,swap=0"}

// There are more tiles if the cluster's next index is still in range.
// CHECK-LABEL: tile.kernel @more_tiles
// CHECK: tile.role "math"
// CHECK: scf.for %[[INDEX:.*]] = %{{.*}} to %[[END:.*]] step %[[STEP:[0-9]+]]
// CHECK: tile.receive
// CHECK-NEXT: %[[NEXT:.*]] = arith.addi %[[INDEX]], %[[STEP]]
// CHECK-NEXT: arith.cmpi ult, %[[NEXT]], %[[END]]
smm.gemm @more_tiles lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x16,stages=3,cluster=1x1,split=2,pair=0,swap=0"}
