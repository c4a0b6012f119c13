// Valid MMAs that the target's tensor core does not have.
// RUN: %each_case --tile-lower-mma --verify-diagnostics

!fp8 = !tile.buffer<1x512x128xf8E4M3FN, k_major>
!fp4 = !tile.buffer<1x128x256xf4E2M1FN, k_major>
!bf16 = !tile.buffer<1x128x128xbf16, k_major>
!transposed = !tile.buffer<1x144x128xf8E4M3FN, mn_major>
!mx = !tile.buffer<1x128x4xf8E8M0FNU, tensor>
!sums = !tile.buffer<1x128x128xf32, tensor>
!half = !tile.buffer<1x64x128xf32, tensor>
!sum = !tile.fragment<64x128xf32 by 4x1>

tile.kernel @g on "sm_100a" {
  %fp8 = tile.buffer "fp8" : !fp8
  %fp4 = tile.buffer "fp4" : !fp4
  %bf16 = tile.buffer "bf16" : !bf16
  %transposed = tile.buffer "transposed" : !transposed
  %mx = tile.buffer "mx" : !mx
  %sums = tile.buffer "sums" : !sums
  %half = tile.buffer "half" : !half
  tile.role "math" warps 4 {
    %i = arith.constant 0 : i32
    %true = arith.constant true
    %sum = tile.fragment at 0, 0 : !sum
    // CASE
  }
}

// CASES

// expected-error @+1 {{is no tcgen05 MMA, which takes whole buffers and sums 128 rows of a multiple of 16 columns, up to 256, in tensor memory}}
tile.mma %fp8[%i], %fp8[%i] at 0, 0 into %sum accumulate %true : !fp8, !fp8 -> !sum

// expected-error @+1 {{is no tcgen05 MMA}}
tile.mma %fp8[%i], %fp8[%i] at 0, 0 into %half[%i] accumulate %true scales(%mx, %mx : !mx, !mx) : !fp8, !fp8 -> !half

// expected-error @+1 {{is no tcgen05 MMA}}
tile.mma %fp8[%i], %fp8[%i] at 128, 0 into %sums[%i] accumulate %true : !fp8, !fp8 -> !sums

// expected-error @+1 {{but tcgen05 takes bf16 or f16 only without scales, packed FP4 only with them, and FP8}}
tile.mma %fp4[%i], %fp4[%i] at 0, 0 into %sums[%i] accumulate %true : !fp4, !fp4 -> !sums

// expected-error @+1 {{xbf16, k_major>', but tcgen05 takes}}
tile.mma %bf16[%i], %bf16[%i] at 0, 0 into %sums[%i] accumulate %true scales(%mx, %mx : !mx, !mx) : !bf16, !bf16 -> !sums

// Its boxes have 16 rows.
// expected-error @+1 {{mn_major>', but a tensor core takes k_major rows of 128 bytes, with elements of one width; convert it first}}
tile.mma %fp8[%i], %transposed[%i] at 0, 0 into %sums[%i] accumulate %true : !fp8, !transposed -> !sums
