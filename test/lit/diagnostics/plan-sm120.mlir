// RUN: scalemm-opt %s --smm-lower='arch=sm_120f through=smm-select-schedule' --verify-diagnostics

#row = #smm.scaling<row, f32>

// expected-error @+1 {{the tile has 192 rows, but sm_120f takes 64, 128 or 256}}
smm.gemm @rows lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16 {schedule = "tile=192x128"}

// expected-error @+1 {{cluster=2x1 shares operands by multicast, which sm_120f lacks; use cluster=1x1}}
smm.gemm @cluster lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16 {schedule = "cluster=2x1"}

// expected-error @+1 {{bytes of shared memory, but a CTA has 101376}}
smm.gemm @stages lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=7,split=1"}
