// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=smm-select-schedule' | FileCheck %s
// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=smm-select-schedule' | FileCheck %s

#row = #smm.scaling<row, f32>

// With no request, every field is chosen.
// CHECK-LABEL: @free
// CHECK-SAME: schedule = "tile={{[0-9]+x[0-9]+}},stages={{[0-9]+}},cluster={{[0-9]+x[0-9]+}},split={{[0-9]+}},pair={{[01]}},swap={{[01]}},group=
smm.gemm @free lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16

// A request is kept however poor it is, and may be loosely written.
// CHECK-LABEL: @requested
// CHECK-SAME: schedule = "tile=128x16,stages=2,cluster=1x2,split=1,pair=0,swap=1,group=3,prefetch=7
smm.gemm @requested lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 8192 k = 8192 -> bf16
    {schedule = "Prefetch=7, GROUP = 3, swap=1, pair=0, split=1, cluster=1X2, stages=2, tile=128x16,"}

// The MMA has at least 64 rows, so a small M goes along its columns.
// CHECK-LABEL: @decode
// CHECK-SAME: swap=1
smm.gemm @decode lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 8192 k = 8192 -> bf16
    {expected_m = 4}
