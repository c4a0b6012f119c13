// The rules of the ops that move data.
// RUN: %each_case --verify-diagnostics

!fp8 = !tile.view<f8E4M3FN, row_major>
!e5m2 = !tile.view<f8E5M2, row_major>
!fp4 = !tile.view<f4E2M1FN, row_major>
!transposed = !tile.view<f8E4M3FN, column_major>
!bf16 = !tile.view<bf16, row_major>
!f32 = !tile.view<f32, row_major>
!mx = !tile.view<f8E8M0FNU, row_major per 1x32>
!nv = !tile.view<f8E4M3FN, row_major per 1x16>
!swizzled = !tile.view<f8E8M0FNU, swizzled per 1x32>
!row = !tile.view<f32, strided per 1x0>
!blocks = !tile.view<f32, strided per 1x128>
!bias = !tile.view<bf16, strided per 1x0>
!flags = !tile.view<i32, row_major>
!stage = !tile.buffer<1x64x128xf8E4M3FN, k_major>
!decoded = !tile.buffer<1x64x128xbf16, k_major>
!batches = !tile.buffer<2x8x128xbf16, k_major>
!vector = !tile.buffer<1x64x1xf32, plain>
!words = !tile.buffer<1x64x4xf8E8M0FNU, plain>
!chunks = !tile.buffer<1x128x4xf8E8M0FNU, chunks>
!many = !tile.buffer<1x256x4xf8E8M0FNU, chunks>
!boxes = !tile.buffer<4x16x16xbf16, boxes>
!few = !tile.buffer<3x16x16xbf16, boxes>
!square = !tile.buffer<1x128x128xbf16, square>
!scratch = !tile.buffer<1x8x1xi32, plain>
!word = !tile.buffer<1x1x1xi32, plain>

tile.kernel @g on "sm_90a" {
  %i = arith.constant 256 : i32
  %p = arith.constant 0 : i64
  %f = arith.constant 0.0 : f32
  %true = arith.constant true
  %fp8 = tile.view "fp8" %p[%i, %i] strides [%p] : !fp8
  %e5m2 = tile.view "e5m2" %p[%i, %i] strides [%p] : !e5m2
  %fp4 = tile.view "fp4" %p[%i, %i] strides [%p] : !fp4
  %odd = arith.constant 30 : i32
  %transposed = tile.view "transposed" %p[%odd, %i] strides [%p] : !transposed
  %bf16 = tile.view "bf16" %p[%i, %i] strides [%p] : !bf16
  %f32 = tile.view "f32" %p[%i, %i] strides [%p] : !f32
  %mx = tile.view "mx" %p[%i, %i] strides [%p] : !mx
  %nv = tile.view "nv" %p[%i, %i] strides [%p] : !nv
  %swizzled = tile.view "swizzled" %p[%i, %i] strides [%p] : !swizzled
  %row = tile.view "row" %p[%i, %i] strides [%p, %p] : !row
  %blocks = tile.view "blocks" %p[%i, %i] strides [%p, %p] : !blocks
  %bias = tile.view "bias" %p[%i, %i] strides [%p, %p] : !bias
  %flags = tile.view "flags" %p[%i, %i] strides [%p] : !flags
  %stage = tile.buffer "stage" : !stage
  %decoded = tile.buffer "decoded" : !decoded
  %batches = tile.buffer "batches" : !batches
  %vector = tile.buffer "vector" : !vector
  %words = tile.buffer "words" : !words
  %chunks = tile.buffer "chunks" : !chunks
  %many = tile.buffer "many" : !many
  %boxes = tile.buffer "boxes" : !boxes
  %few = tile.buffer "few" : !few
  %square = tile.buffer "square" : !square
  %scratch = tile.buffer "scratch" : !scratch
  %word = tile.buffer "word" : !word
  %map = tile.tensor_map %bf16, %boxes : !bf16, !boxes
  tile.role "main" warps 4 {
    // CASE
  }
}

// CASES

// expected-error @+1 {{must be one that varies along a row, or has words, just if a column is given}}
tile.gather %row[%i, %i] to %vector[%i] : !row, !vector

// expected-error @+1 {{must be one that varies along a row, or has words, just if a column is given}}
tile.gather %blocks[%i] to %vector[%i] : !blocks, !vector

// expected-error @+1 {{the buffer is '!tile.buffer<4x16x16xbf16, boxes>', but must be one plain column of f32}}
tile.gather %blocks[%i, %i] to %boxes[%i] : !blocks, !boxes

// expected-error @+1 {{the buffer is '!tile.buffer<1x64x1xf32, plain>', but must be}}
tile.gather %bf16[%i, %i] to %vector[%i] : !bf16, !vector

// expected-error @+1 {{and 32 for async}}
tile.gather async %bias[%i] to %vector[%i] : !bias, !vector

// expected-error @+1 {{must be plain for a hint}}
tile.gather hint %mx[%i, %i] to %chunks[%i] : !mx, !chunks

// expected-error @+1 {{must be whole words of a row_major or swizzled view's scales}}
tile.gather %nv[%i, %i] to %words[%i] : !nv, !words

// expected-error @+1 {{must be whole words}}
tile.gather %fp8[%i, %i] to %stage[%i] : !fp8, !stage

// expected-error @+1 {{must be a square of 128x128 elements of 16 or 32 bits}}
tile.stage %bf16 to %boxes at [%i, %i] : !bf16, !boxes

// expected-error @+1 {{must be row_major with the buffer's element}}
tile.stage %f32 to %square at [%i, %i] : !f32, !square

// expected-error @+1 {{must be boxes of the view's elements, or chunks of its scales}}
tile.flush %boxes to %f32 at [%i, %i] : !boxes, !f32

// expected-error @+1 {{the map is another's, but must be that of this view and these boxes}}
tile.flush %few to %bf16 at [%i, %i] with %map : !few, !bf16

// expected-error @+1 {{must be chunks if there is no map}}
tile.flush %boxes to %bf16 at [%i, %i] : !boxes, !bf16

// expected-error @+1 {{must be row_major bytes, beside a swizzled view}}
tile.swizzle %fp8 to %e5m2 at [%i, %i] : !fp8, !e5m2

// expected-error @+1 {{the plain view is '!tile.view<bf16, row_major>', but must be row_major bytes}}
tile.swizzle %swizzled to %bf16 at [%i, %i] : !swizzled, !bf16

// expected-error @+1 {{must be one or two chunks}}
tile.clear %many : !many

// expected-error @+1 {{must be of 32 bits for an f32 or a max}}
tile.put %f to %mx[%i, %i] if %true : f32, !mx

// expected-error @+1 {{must be of 32 bits for an f32 or a max}}
tile.put max %i to %mx[%i, %i] if %true : i32, !mx

// expected-error @+1 {{the operand is '!tile.view<f4E2M1FN, row_major>', but must be row_major FP8, or elements with MX or NV scales}}
tile.expand %fp4 to %bf16 via %batches : !fp4, !bf16, !batches

// expected-error @+1 {{the operand is '!tile.view<f8E4M3FN, row_major>', but must be row_major FP8, or elements with MX or NV scales}}
tile.expand %fp8 by(%nv : !nv) to %bf16 via %batches : !fp8, !bf16, !batches

// expected-error @+1 {{the result is '!tile.view<f32, row_major>', but must be row_major bf16}}
tile.expand %fp4 by(%nv : !nv) to %f32 via %batches : !fp4, !f32, !batches

// expected-error @+1 {{must be FP8 in a multiple of 4 rows, if it is column_major}}
tile.expand %transposed to %bf16 via %batches : !transposed, !bf16, !batches

// expected-error @+1 {{must be k_major 8x128 bf16}}
tile.expand %fp4 by(%mx : !mx) to %bf16 via %decoded : !fp4, !bf16, !decoded

// expected-error @+1 {{the number of warps is 4, but must be 2}}
tile.expand %fp4 by(%mx : !mx) to %bf16 via %batches : !fp4, !bf16, !batches

// expected-error @+1 {{must be row_major FP4 with MX scales}}
%0 = tile.fold %fp4, %nv to %e5m2, %row after %i : !fp4, !nv -> !e5m2, !row

// expected-error @+1 {{the result is '!tile.view<f8E4M3FN, row_major>', but must be row_major e5m2}}
%0 = tile.fold %fp4, %mx to %fp8, %row after %i : !fp4, !mx -> !fp8, !row

// expected-error @+1 {{must be an f32 for each row}}
%0 = tile.fold %fp4, %mx to %e5m2, %blocks after %i : !fp4, !mx -> !e5m2, !blocks

// expected-error @+1 {{must be row_major words, 256 to a row}}
tile.flag %i in %bf16 via %scratch : !bf16, !scratch

// expected-error @+1 {{must be a plain word for each warp}}
tile.flag %i in %flags via %word : !flags, !word

// expected-error @+1 {{the kernel's ctas is unbounded or larger, but must be at most 256: each needs a flag}}
tile.flag %i in %flags via %scratch : !flags, !scratch
