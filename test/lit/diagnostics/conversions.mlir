// RUN: scalemm-opt %s --smm-lower='arch=sm_90a through=smm-select-schedule' \
// RUN:   --split-input-file --verify-diagnostics

#row = #smm.scaling<row, f32>
// expected-error @+1 {{expand=1 needs sm_90a or sm_120f, K-major operands, mx or nv scales and none that are promoted}}
smm.gemm @fp8 lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16 {schedule = "expand=1"}

// -----
#mx = #smm.scaling<1x32, f8E8M0FNU>
// expected-error @+1 {{the tile is 128x64, but expand=1 takes at most 192 rows and at least 96 columns}}
smm.gemm @narrow lhs(f8E4M3FN, #mx) rhs(f8E4M3FN, #mx) n = 512 k = 512 -> bf16
    {schedule = "expand=1,tile=128x64"}

// expected-error @+1 {{B has 8193 rows, but a workspace holds 8192; use swap=1}}
smm.gemm @wide lhs(f8E4M3FN, #mx) rhs(f8E4M3FN, #mx) n = 8193 k = 8192 -> bf16
    {schedule = "expand=1,tile=128x128,swap=0"}

// expected-error @+1 {{the tile takes 8 rows of a, but an MN-major operand is copied in multiples of 16}}
smm.gemm @thin lhs(f8E4M3FN, #mx) mn_major rhs(f8E4M3FN, #mx) n = 512 k = 512 -> bf16
    {schedule = "tile=128x8,swap=1"}

// expected-error @+1 {{K is 262272, which leaves a workspace no room for a tile}}
smm.gemm @deep lhs(f8E4M3FN, #mx) rhs(f8E4M3FN, #mx) n = 512 k = 262272 -> bf16
    {schedule = "expand=1,tile=128x128"}
