// RUN: scalemm-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{4x1 warps cannot hold 32x8 values: each holds a multiple of 16x8}}
!too_few_rows = !tile.fragment<32, 8 by 4, 1>

// -----
// expected-error @+1 {{1x2 warps cannot hold 16x24 values}}
!odd_columns = !tile.fragment<16, 24 by 1, 2>

// -----
// expected-error @+1 {{0x1 warps cannot hold 16x8 values}}
!no_warps = !tile.fragment<16, 8 by 0, 1>

// -----
tile.kernel @g after "none" {
  // expected-error @+1 {{region takes ('i32'), but must take ('i32', 'i32'): the first row and column}}
  tile.for_each_tile {
  ^bb0(%row: i32):
  }
}

// -----
tile.kernel @g after "none" {
  // expected-error @+1 {{region takes ('i32', 'i32'), but must take ('i32', 'i1'): the block, and whether one came before it}}
  tile.for_each_k {
  ^bb0(%k: i32, %later: i32):
  }
}

// -----
tile.kernel @g after "none" {
  %i = arith.constant 0 : i32
  %f = tile.fragment at 0, 0 : !tile.fragment<16, 8 by 1, 1>
  // expected-error @+1 {{region takes ('f32', 'f32'), but must take ('f32'): one sum}}
  tile.store %f at [%i, %i] : !tile.fragment<16, 8 by 1, 1> {
  ^bb0(%x: f32, %y: f32):
    tile.yield %x
  }
}

// -----
tile.kernel @g after "none" {
  // expected-error @+1 {{argument is 'e', but must be one of a, b, a_scale,}}
  %p = tile.parameter pointer "e" : i64
}

// -----
tile.kernel @g after "none" {
  // expected-error @+1 {{argument is 'A', but must be one of}}
  %map = tile.tensor_map "A" bits 8 extents [64, -1] strides [0] box [64, 8] swizzle 0
}

// -----
tile.kernel @g after "none" {
  // expected-error @+1 {{has 2 extents, 1 box extents and 1 strides, but needs a box extent for each dimension and a stride for all but the first}}
  %map = tile.tensor_map "a" bits 8 extents [64, -1] strides [0] box [64] swizzle 0
}

// -----
tile.kernel @g after "none" {
  // expected-error @+1 {{has 2 extents, 2 box extents and 2 strides}}
  %map = tile.tensor_map "a" bits 8 extents [64, -1] strides [1, 0] box [64, 8] swizzle 0
}

// -----
tile.kernel @g after "none" {
  // expected-error @+1 {{alignment is 24, but must be a power of two up to 1024}}
  %b = tile.buffer "a" slots 1 size 16 align 24
}

// -----
tile.kernel @g after "none" {
  // expected-error @+1 {{alignment is 2048, but must be}}
  %b = tile.buffer "a" slots 1 size 16 align 2048
}

// -----
tile.kernel @g after "none" {
  %c = tile.channel "c" slots 2
  %slot = tile.wait %c
  // expected-error @+1 {{slot must come from a tile.acquire on the same channel}}
  tile.commit %c[%slot] after warp to self
}

// -----
tile.kernel @g after "none" {
  %c = tile.channel "c" slots 2
  %d = tile.channel "d" slots 2
  %slot = tile.wait %d
  // expected-error @+1 {{slot must come from a tile.wait on the same channel}}
  tile.release %c[%slot] after warp to self
}

// -----
tile.kernel @g after "none" {
  %i = arith.constant 0 : i32
  %b = tile.buffer "a" slots 1 size 16 align 16
  %map = tile.tensor_map "a" bits 8 extents [64, -1] strides [0] box [64, 8] swizzle 0
  // expected-error @+1 {{has 1 coordinates, and needs a tile.tensor_map of that rank}}
  tile.copy %map[%i] to %b[%i]
}

// -----
tile.kernel @g after "none" {
  %i = arith.constant 0 : i32
  %map = arith.constant 0 : i64
  // expected-error @+1 {{has 2 coordinates, and needs a tile.tensor_map of that rank}}
  tile.prefetch %map[%i, %i]
}

// -----
tile.kernel @g after "none" {
  %f = tile.fragment at 0, 0 : !tile.fragment<16, 8 by 1, 1>
  %x = arith.constant 0.0 : f32
  // expected-error @+1 {{writes 2 values, but each thread holds 4}}
  tile.write(%x, %x) to %f : !tile.fragment<16, 8 by 1, 1>
}

// -----
tile.kernel @g after "none" {
  %i = arith.constant 0 : i32
  %t = arith.constant true
  %b = tile.buffer "a" slots 1 size 16 align 16
  // expected-error @+1 {{has 1 scale buffers and 1 position values, but needs two of each or none}}
  tile.mma %b, %b[%i] at 0, 0 into %b[%i] accumulate %t scales(%b) position(%i) : !tile.buffer
}

// -----
tile.kernel @g after "none" {
  %i = arith.constant 0 : i32
  %t = arith.constant true
  %b = tile.buffer "a" slots 1 size 16 align 16
  // expected-error @+1 {{has 2 scale buffers and 1 position values}}
  tile.mma %b, %b[%i] at 0, 0 into %b[%i] accumulate %t scales(%b, %b) position(%i) : !tile.buffer
}

// -----
tile.kernel @g after "none" {
  // expected-error @+1 {{overlap is 16, but must be less than the size, 16}}
  %b = tile.buffer "a" slots 2 size 16 align 16 overlap 16
}

// -----
tile.kernel @g after "none" {
  // expected-error @+1 {{stands outside any tile.for_each_tile}}
  %turn = tile.turn
}

// -----
tile.kernel @g after "none" {
  // expected-error @+1 {{stands outside any tile.for_each_tile}}
  %more = tile.more_tiles
}

// -----
tile.kernel @g after "none" {
  %i = arith.constant 0 : i32
  %b = tile.buffer "a" slots 1 size 16 align 16
  %rows = tile.read_rows %b[%i] at 0
  // expected-error @+1 {{must take half 0 or 1 of a tile.read_rows}}
  %registers:16 = tile.decode %rows half 2
}

// -----
tile.kernel @g after "none" {
  %i = arith.constant 0 : i32
  %t = arith.constant true
  %b = tile.buffer "a" slots 1 size 16 align 16
  // expected-error @+1 {{has 1 registers, but needs the 16 of a tile.decode}}
  tile.mma %b, %b[%i] registers(%i) at 0, 0 into %b[%i] accumulate %t : !tile.buffer
}

// -----
tile.kernel @g after "none" {
  // expected-error @+1 {{stands outside any tile.for_each_tile}}
  tile.take_turn
}

// -----
tile.kernel @g after "none" {
  // expected-error @+1 {{stands outside any tile.for_each_tile}}
  tile.pass_turn
}

// -----
tile.kernel @g after "none" {
  // expected-error @+1 {{has 8 warps, which do not make 3 equal teams}}
  tile.role "math" warps 8 teams 3 {
  }
}

// -----
tile.kernel @g after "none" {
  %i = arith.constant 0 : i32
  %map = arith.constant 0 : i64
  %sum = tile.fragment at 0, 0 : !tile.fragment<16, 8 by 1, 1>
  // expected-error @+1 {{has a map but no staging buffer to copy from}}
  tile.store %sum at[%i, %i] to %map : !tile.fragment<16, 8 by 1, 1> {
  ^bb0(%x: f32):
    tile.yield %x
  }
}
