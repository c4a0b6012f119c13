// RUN: scalemm-opt %s --smm-build-pipeline --verify-diagnostics

#row = #smm.scaling<row, f32>

// Each decision on a gemm needs those before it.
// expected-error @+1 {{has no arch or sites; run smm-place-scales first}}
smm.gemm @bare lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16

// expected-error @+1 {{has no schedule; run smm-select-schedule first}}
smm.gemm @placed lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {arch = "sm_90a", lhs_site = "epilogue", rhs_site = "epilogue"}

// expected-error @+1 {{is not oriented as its schedule asks; run smm-orient first}}
smm.gemm @scheduled lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {arch = "sm_90a", lhs_site = "epilogue", rhs_site = "epilogue", schedule = "swap=1"}

// Attributes that were edited by hand are checked again.
// expected-error @+1 {{has sites promote and epilogue, but sm_90a applies these scales at epilogue and epilogue; run smm-place-scales again}}
smm.gemm @stale lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {arch = "sm_90a", lhs_site = "promote", rhs_site = "epilogue", schedule = "swap=0"}

// expected-error @+1 {{unknown architecture 'sm_80'; expected one of sm_90a, sm_100a, sm_103a}}
smm.gemm @arch lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {arch = "sm_80", lhs_site = "epilogue", rhs_site = "epilogue", schedule = "swap=0"}

// expected-error @+1 {{stages is 99, but must be from 2 to 32}}
smm.gemm @illegal lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 512 k = 512 -> bf16
    {arch = "sm_90a", lhs_site = "epilogue", rhs_site = "epilogue", schedule = "stages=99"}
