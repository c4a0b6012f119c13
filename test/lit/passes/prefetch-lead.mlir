// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=tile-prefetch-lead' | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=tile-prefetch-lead' | FileCheck %s

#row = #smm.scaling<row, f32>
#b1x128 = #smm.scaling<1x128, f32>

// Only hints come before the wait: a loop for each operand, and one for the
// scales that vary along K.
// CHECK-LABEL: tile.kernel @leads
// CHECK: tile.role "load"
// CHECK-NOT: tile.copy
// CHECK: scf.for
// CHECK: tile.prefetch
// CHECK: scf.for
// CHECK: tile.prefetch
// CHECK-NOT: tile.copy
// CHECK: tile.await_predecessor
// CHECK: tile.role "scales"
// CHECK: tile.gather "a_scale"{{.*}} hint
// CHECK-NOT: tile.gather
// CHECK: tile.await_predecessor
smm.gemm @leads lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #row) n = 512 k = 1024 -> bf16
    {schedule = "tile=128x64,stages=3,cluster=1x1,split=1,swap=0,prefetch=0,lead=3"}

// CHECK-LABEL: tile.kernel @waits
// CHECK-NOT: tile.prefetch
smm.gemm @waits lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #row) n = 512 k = 1024 -> bf16
    {schedule = "tile=128x64,stages=3,cluster=1x1,split=1,swap=0,prefetch=0,lead=0"}
