// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=smm-select-schedule' --verify-diagnostics

#row = #smm.scaling<row, f32>
#b1x128 = #smm.scaling<1x128, f32>
#mx = #smm.scaling<1x32, f8E8M0FNU>

// expected-error @+1 {{the tile has 256 rows, but sm_100a takes 64 or 128 (pair=1 makes 256 of two CTAs)}}
smm.gemm @rows lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=256x128,stages=2,cluster=1x1,split=1,pair=0,swap=0"}

// expected-error @+1 {{the tile has 40 columns, but needs a multiple of 16 up to 256}}
smm.gemm @columns lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x40,stages=2,cluster=1x1,split=1,pair=0,swap=0"}

// expected-error @+1 {{the tile has 64 rows, but needs 128 with mx or nv scales on both sides}}
smm.gemm @native_rows lhs(f8E4M3FN, #mx) rhs(f8E4M3FN, #mx) n = 512 k = 512 -> bf16
    {schedule = "tile=64x96,stages=2,cluster=1x1,split=1,pair=0,swap=0"}

// expected-error @+1 {{cluster=4x4 with split=2 makes 32 CTAs, but sm_100a takes 1 to 16}}
smm.gemm @cluster lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=2,cluster=4x4,split=2,pair=0,swap=0"}

// expected-error @+1 {{an even number of cluster rows, but has sm_100a and 1}}
smm.gemm @pair lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128x128,stages=2,cluster=1x2,split=1,pair=1,swap=0"}

// Promotion holds a total and a partial sum.
// expected-error @+1 {{the accumulators of a 128x256 tile do not fit in registers}}
smm.gemm @registers lhs(f8E4M3FN, #b1x128) rhs(f8E4M3FN, #b1x128) n = 512 k = 512 -> bf16
    {schedule = "tile=128x256,stages=2,cluster=1x1,split=1,pair=0,swap=0"}

// expected-error @+1 {{the tile has 64 rows, but needs 128 with pair=1}}
smm.gemm @half_pair lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row)
    n = 512 k = 512 -> bf16 {schedule = "tile=64x128,cluster=2x1,pair=1"}
