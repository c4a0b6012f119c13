// RUN: scalemm-opt %s --smm-lower='arch=sm_100a through=smm-select-schedule' --verify-diagnostics

#row = #smm.scaling<row, f32>

// expected-error @+1 {{unknown schedule field 'warps'; expected one of tile, stages, cluster,}}
smm.gemm @unknown lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "warps=4"}

// expected-error @+1 {{the schedule gives 'stages' twice; keep one}}
smm.gemm @twice lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "stages=3,stages=4"}

// expected-error @+1 {{schedule field 'tile' is '128', but must be ROWSxCOLUMNS}}
smm.gemm @one_extent lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "tile=128"}

// expected-error @+1 {{schedule field 'swap' is '2', but must be 0 or 1}}
smm.gemm @flag lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "swap=2"}

// expected-error @+1 {{schedule field 'stages' is '-3', but must be a whole number}}
smm.gemm @negative lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {schedule = "stages=-3"}
