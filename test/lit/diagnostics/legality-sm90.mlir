// RUN: scalemm-opt %s --smm-place-scales=arch=sm_90a --verify-diagnostics

#mx = #smm.scaling<1x32, f8E8M0FNU>
#nv = #smm.scaling<1x16, f8E4M3FN>

// The nearest pair keeps the elements, and a scale for each row and block of K.
// expected-error @+1 {{e5m2:mx x e4m3:mx does not run on sm_90a: its tensor core has no block scaling, which needs sm_100a or sm_103a. The nearest pair that does is e5m2:1x128 x e4m3:1x128}}
smm.gemm @mxfp8 lhs(f8E5M2, #mx) rhs(f8E4M3FN, #mx) n = 512 k = 512 -> bf16

// expected-error @+1 {{The nearest pair that does is e4m3:1x128 x e4m3:1x128}}
smm.gemm @nvfp4 lhs(f4E2M1FN, #nv) rhs(f4E2M1FN, #nv) n = 512 k = 512 -> bf16
