// The rules of the types, and of whole kernels.
// RUN: %each_case --verify-diagnostics

// CASE

// CASES

// expected-error @+1 {{the element is 'f64', but must have 4, 6, 8, 16 or 32 bits, and 8 if it is swizzled}}
!bad = !tile.view<f64, row_major>

// expected-error @+1 {{the element is 'f32', but must have}}
!bad = !tile.view<f32, swizzled per 1x32>

// expected-error @+1 {{a buffer needs positive extents, at most 2^24 elements, and 4, 6, 8, 16 or 32 bits for each}}
!bad = !tile.buffer<0x8x8xf32, plain>

// expected-error @+1 {{a buffer needs}}
!bad = !tile.buffer<2x4096x4096xf32, plain>

// expected-error @+1 {{a buffer needs}}
!bad = !tile.buffer<1x8x8xi1, plain>

// expected-error @+1 {{a buffer of 'f6E2M3FN' must be k_major or padded, with 128 columns}}
!bad = !tile.buffer<1x64x128xf6E2M3FN, mn_major>

// expected-error @+1 {{a buffer needs}}
!bad = !tile.buffer<1x8x1xf32, plain per 0>

// expected-error @+1 {{overlap is 16, but must be 0, or in tensor memory less than the 16 columns}}
!bad = !tile.buffer<2x128x16xf32, tensor overlap 16>

// expected-error @+1 {{overlap is 8, but must be 0}}
!bad = !tile.buffer<2x128x16xf32, plain overlap 8>

// expected-error @+1 {{64x4 of 'f8E8M0FNU' do not make chunks of 128x4 bytes}}
!bad = !tile.buffer<1x64x4xf8E8M0FNU, chunks>

// expected-error @+1 {{128x4 of 'f32' do not make chunks}}
!bad = !tile.buffer<1x128x4xf32, chunks>

// expected-error @+1 {{4x1 warps cannot hold 48x8 of 'f32': each holds a multiple of 16x8 of f32, bf16, f16 or e5m2}}
!bad = !tile.fragment<48x8xf32 by 4x1>

// expected-error @+1 {{1x2 warps cannot hold 16x24}}
!bad = !tile.fragment<16x24xf32 by 1x2>

// expected-error @+1 {{0x1 warps cannot hold 16x8}}
!bad = !tile.fragment<16x8xf32 by 0x1>

// expected-error @+1 {{cannot hold 16x8 of 'i32'}}
!bad = !tile.fragment<16x8xi32 by 1x1>

// expected-error @+1 {{expected 3 extents of at most 8192}}
!bad = !tile.buffer<8x8xf32, plain>

// expected-error @+1 {{expected 2 extents of at most 8192}}
!bad = !tile.fragment<16384x8xf32 by 1x1>

// expected-error @+1 {{layout is 'tiled', but must be one of plain, k_major,}}
!bad = !tile.buffer<1x8x8xf32, tiled>

// expected-error @+1 {{it stands in a tile.kernel}}
tile.await_predecessor

// expected-error @+1 {{the number of warps is 0, but must be from 1 to 32}}
tile.kernel @g on "sm_90a" {
}

// expected-error @+1 {{the number of warps is 36, but must be from 1 to 32}}
tile.kernel @g on "sm_90a" {
  tile.role "main" warps 33 {}
}

// expected-error @+1 {{the cluster's height is 1, but must be even for a pair}}
tile.kernel @g on "sm_90a" cluster [1, 2, 1] pair {
  tile.role "main" warps 4 {}
}

// expected-error @+1 {{the trade of registers is one-sided, but must be both `registers` and `leaving`, or neither}}
tile.kernel @g on "sm_90a" registers 232 {
  tile.role "main" warps 4 {}
}

// expected-error @+1 {{the number of lists of work is 2, but must be 0 or 1}}
tile.kernel @g on "sm_90a" {
  %i = tile.size "m" : i32
  %work = tile.dense_work [%i, %i] tile [64, 64] blocks %i group 1
  %more = tile.grid_work [%i, %i] tile [64, 64]
  tile.role "main" warps 4 {}
}

tile.kernel @g on "sm_90a" {
  %partials = tile.buffer "partials" : !tile.buffer<1x64x8xf32, plain>
  tile.role "main" warps 4 {
    %i = tile.warp
    %sum = tile.fragment at 0, 0 : !tile.fragment<64x8xf32 by 4x1>
    // expected-error @+1 {{the cluster's split is 1, but must be at least 2}}
    tile.send %partials[%i] from %sum : !tile.buffer<1x64x8xf32, plain>, !tile.fragment<64x8xf32 by 4x1>
  }
}
