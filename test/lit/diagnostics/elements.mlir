// Views whose elements no thread can convert.
// RUN: %each_case --tile-lower-stores --verify-diagnostics

!bytes = !tile.view<i8, row_major>
!unknown = !tile.view<f8E4M3FNUZ, row_major>
!exponents = !tile.view<f8E8M0FNU, row_major>
!fp4 = !tile.view<f4E2M1FN, row_major>
!fp6 = !tile.view<f6E2M3FN, row_major>
!transposed = !tile.view<f4E2M1FN, column_major>
!sum = !tile.fragment<64x16xf32 by 4x1>

tile.kernel @g on "sm_90a" {
  %p = tile.parameter pointer "d" : i64
  %m = tile.size "m" : i32
  %bytes = tile.view "bytes" %p[%m, %m] strides [%p] : !bytes
  %unknown = tile.view "unknown" %p[%m, %m] strides [%p] : !unknown
  %exponents = tile.view "exponents" %p[%m, %m] strides [%p] : !exponents
  %fp4 = tile.view "fp4" %p[%m, %m] strides [%p] : !fp4
  %fp6 = tile.view "fp6" %p[%m, %m] strides [%p] : !fp6
  %transposed = tile.view "transposed" %p[%m, %m] strides [%p] : !transposed
  tile.role "math" warps 4 {
    %sum = tile.fragment at 0, 0 : !sum
    tile.epilogue %sum at [%m, %m] width 16 : !sum {
    ^bb0(%x: f32):
      // CASE
    }
  }
}

// CASES

// expected-error @+1 {{cannot convert the elements of '!tile.view<i8, row_major>'; expected f32, bf16, f16, FP8, or whole rows of FP4 or FP6}}
%y = tile.matrix_element %bytes : !bytes

// expected-error @+1 {{cannot convert the elements of '!tile.view<f8E4M3FNUZ,}}
tile.store %x to %unknown : f32, !unknown

// E8M0 can be read, but only tile.scale makes it.
// expected-error @+2 {{cannot convert the elements of '!tile.view<f8E8M0FNU,}}
%y = tile.matrix_element %exponents : !exponents
tile.store %y to %exponents : f32, !exponents

// expected-error @+1 {{cannot convert the elements of '!tile.view<f4E2M1FN, row_major>'}}
%y = tile.matrix_element %fp4 : !fp4

// expected-error @+1 {{cannot convert the elements of '!tile.view<f4E2M1FN, column_major>'}}
tile.store %x to %transposed : f32, !transposed

// An epilogue's pairs of FP6 are no whole bytes.
// expected-error @+1 {{cannot convert the elements of '!tile.view<f6E2M3FN, row_major>'}}
tile.store %x to %fp6 : f32, !fp6
