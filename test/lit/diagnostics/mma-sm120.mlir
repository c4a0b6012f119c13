// MMAs that mma.sync does not have, and scales that no target takes.
// RUN: %each_case --tile-lower-mma --verify-diagnostics

!fp8 = !tile.buffer<1x128x128xf8E4M3FN, k_major>
!fp4 = !tile.buffer<1x128x256xf4E2M1FN, k_major>
!transposed = !tile.buffer<1x128x128xf8E4M3FN, mn_major>
!mx = !tile.buffer<1x64x4xf8E8M0FNU, plain>
!few = !tile.buffer<1x32x4xf8E8M0FNU, plain>
!staged = !tile.buffer<1x128x4xf8E8M0FNU, tensor>
!sum = !tile.fragment<64x16xf32 by 4x1>

tile.kernel @g on "sm_120f" {
  %fp8 = tile.buffer "fp8" : !fp8
  %fp4 = tile.buffer "fp4" : !fp4
  %transposed = tile.buffer "transposed" : !transposed
  %mx = tile.buffer "mx" : !mx
  %few = tile.buffer "few" : !few
  %staged = tile.buffer "staged" : !staged
  tile.role "math" warps 4 {
    %i = arith.constant 0 : i32
    %true = arith.constant true
    %sum = tile.fragment at 0, 0 : !sum
    // CASE
  }
}

// CASES

// expected-error @+1 {{is no mma.sync, which sums into a fragment with strips of 16 rows, and takes scales from tile.load}}
tile.mma %fp8[%i], %fp8[%i] at 0, 0 into %sum accumulate %true scales(%staged, %staged : !staged, !staged) : !fp8, !fp8 -> !sum

// expected-error @+1 {{but mma.sync takes bf16 or f16 only without scales, packed FP4 only with them, and FP8}}
tile.mma %fp4[%i], %fp4[%i] at 0, 0 into %sum accumulate %true : !fp4, !fp4 -> !sum

// expected-error @+1 {{mn_major>', but a tensor core takes k_major rows}}
tile.mma %fp8[%i], %transposed[%i] at 0, 0 into %sum accumulate %true : !fp8, !transposed -> !sum

%a = tile.load %mx[%i] for %sum along rows : !mx, !sum
// expected-error @+1 {{or a tile.load for this sum: along its rows, and then its columns}}
tile.mma %fp8[%i], %fp8[%i] at 0, 0 into %sum accumulate %true scales(%a, %a : !tile.vector, !tile.vector) : !fp8, !fp8 -> !sum

// expected-error @+1 {{must be plain or chunks, with 64 rows or more}}
%a = tile.load %few[%i] for %sum along rows : !few, !sum
%b = tile.load %few[%i] for %sum along columns : !few, !sum
tile.mma %fp8[%i], %fp8[%i] at 0, 0 into %sum accumulate %true scales(%a, %b : !tile.vector, !tile.vector) : !fp8, !fp8 -> !sum
