// RUN: scalemm-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{expected 'tensor', 'row' or a block ROWSxK of two positive extents, as in 1x128}}
#one_extent = #smm.scaling<128, f32>

// -----
// expected-error @+1 {{expected 'tensor', 'row' or a block ROWSxK}}
#empty_block = #smm.scaling<1x0, f32>

// -----
// expected-error @+1 {{unknown scaling option 'padded'; expected 'swizzled', 'global', 'per_row' or 'zeros'}}
#option = #smm.scaling<1x32, f8E8M0FNU, padded>

// -----
// expected-error @+1 {{scale type is 'f64', but must be f32, bf16, f16, f8E8M0FNU or f8E4M3FN}}
#scale_type = #smm.scaling<row, f64>

// -----
// expected-error @+1 {{'f32' scales cannot be swizzled, because that layout is made of one-byte scales}}
#swizzled = #smm.scaling<1x128, f32, swizzled>

// -----
#row = #smm.scaling<row, f32>
// expected-error @+1 {{lhs element type is 'f32', but must be i4 or a float of at most 16 bits}}
smm.gemm @g lhs(f32, #row) rhs(f8E4M3FN, #row) n = 64 k = 64 -> bf16

// -----
#row = #smm.scaling<row, f32>
// expected-error @+1 {{rhs element type is 'i8', but must be}}
smm.gemm @g lhs(f8E4M3FN, #row) rhs(i8, #row) n = 64 k = 64 -> bf16

// -----
#row = #smm.scaling<row, f32>
// expected-error @+1 {{rhs_site is 'prologue', but must be epilogue, promote, native, operand or none}}
smm.gemm @g lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 64 k = 64 -> bf16 {rhs_site = "prologue"}

// -----
#row = #smm.scaling<row, f32>
// expected-error @+1 {{output type is 'f4E2M1FN', but must be bf16, f16, f32, f8E4M3FN or f8E5M2}}
smm.gemm @g lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 64 k = 64 -> f4E2M1FN

// -----
#row = #smm.scaling<row, f32>
// expected-error @+1 {{bias type is 'f64', but must be}}
smm.gemm @g lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 64 k = 64 bias(f64) -> bf16

// -----
#row = #smm.scaling<row, f32>
// expected-error @+1 {{c type is 'i32', but must be}}
smm.gemm @g lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 64 k = 64 c(i32) -> bf16

// -----
#row = #smm.scaling<row, f32>
// expected-error @+1 {{n is 0, but must be positive: an empty product needs no kernel}}
smm.gemm @g lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 0 k = 64 -> bf16

// -----
#row = #smm.scaling<row, f32>
// expected-error @+1 {{k is -16, but must be positive}}
smm.gemm @g lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 64 k = -16 -> bf16

// -----
#row = #smm.scaling<row, f32>
// expected-error @+1 {{expected_m is 0, but must be positive}}
smm.gemm @g lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 64 k = 64 -> bf16 {expected_m = 0}

// -----
#row = #smm.scaling<row, f32>
// expected-error @+1 {{has unknown attribute "fast_acum"; expected device_alpha, expected_m, fast_accum, gate_limit, gate_offset, gate_slope, result_scale, schedule or varying_k}}
smm.gemm @g lhs(f8E4M3FN, #row) rhs(f8E4M3FN, #row) n = 64 k = 64 -> bf16 {fast_acum}

// -----
// expected-error @+1 {{step is 'first', but must be fallback or folded}}
smm.gemm @g lhs(f8E4M3FN, #smm.scaling<row, f32>) rhs(f8E4M3FN, #smm.scaling<row, f32>)
    n = 64 k = 64 -> bf16 {step = "first"}
