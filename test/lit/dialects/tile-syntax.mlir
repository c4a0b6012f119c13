// Every op prints exactly as it is written here, and survives the generic form.
// RUN: grep -vE '^(//|$)' %s > %t.written
// RUN: scalemm-opt %s --verify-roundtrip --no-implicit-module | grep . > %t.printed
// RUN: diff %t.written %t.printed

tile.kernel @g after "none" attributes {shared_bytes = 64 : i32} {
  %0 = tile.channel "operands" slots 3 remote {offset = 16 : i32}
  %1 = tile.tensor_map "a" bits 8 extents [512, -1] strides [0] box [128, 64] swizzle 128
  %2 = tile.buffer "a" slots 3 size 8192 align 1024
  %3 = tile.buffer "bias" slots 1 size 32 align 16 along columns by 1
  %4 = tile.buffer "accumulators" tensor slots 2 size 128 align 16 overlap 32
  tile.role "load" warps 1 elected only pair_leader {
    tile.for_each_tile {
    ^bb0(%arg0: i32, %arg1: i32):
      tile.await_predecessor
      tile.for_each_k {
      ^bb0(%arg2: i32, %arg3: i1):
        %5 = tile.acquire %0
        %6 = tile.address %0 : !tile.channel
        tile.prefetch %1[%arg2, %arg0] multicast all_columns
        tile.copy %1[%arg2, %arg0] to %2[%5] multicast rows signal %6 {offset = 512 : i32}
        tile.gather "bias"[%arg1] to %3[%5] {block_rows = 1 : i32, dense, element = bf16}
        tile.gather "b_scale"[%arg1, %arg2] to %3[%5] {block_rows = 128 : i32, element = f32}
        tile.gather_chunks[%arg1, %arg2] to %2[%5]
        tile.stage_scales %2[%5] to %4
        tile.mma %2, %2[%5] at 0, 0 into %4[%5] accumulate %arg3 scales(%4, %4) position(%arg2, %arg1) : !tile.buffer
        tile.commit %0[%5] after copies to pair_leader
        %7 = tile.more_tiles
        %8 = tile.turn
      }
    }
  }
  tile.role "math" warps 1 {
    %5 = tile.warp
    %6 = tile.parameter scalar "alpha" : f32
    %true = arith.constant true
    %7 = tile.fragment at 0, 8 zeroed : !tile.fragment<16, 8 by 1, 1>
    %8 = tile.wait %0
    tile.mma %2, %2[%8] at 0, 8 into %7 accumulate %true : !tile.fragment<16, 8 by 1, 1>
    tile.await %7 : !tile.fragment<16, 8 by 1, 1>
    tile.fetch %4[%8] into %7 : !tile.fragment<16, 8 by 1, 1>
    tile.fetch rest of %4[%8] into %7 : !tile.fragment<16, 8 by 1, 1>
    %9 = tile.load %3[%8] for %7 : !tile.fragment<16, 8 by 1, 1>
    tile.promote %7 into %7 by %9, %9 : !tile.fragment<16, 8 by 1, 1>
    %10:4 = tile.read %7 : !tile.fragment<16, 8 by 1, 1>
    tile.write(%10#3, %10#2, %10#1, %6) to %7 : !tile.fragment<16, 8 by 1, 1>
    tile.send %7 to %2[%8] signal %5 : !tile.fragment<16, 8 by 1, 1>
    tile.receive %2[%8] into %7 : !tile.fragment<16, 8 by 1, 1>
    tile.store %7 at[%5, %5] to %1 via %2 : !tile.fragment<16, 8 by 1, 1> {
    ^bb0(%arg0: f32):
      %11 = tile.element %3[%8]
      %12 = tile.matrix_element "c" if %true {element = f16}
      tile.yield %12
    }
    tile.release %0[%8] after mma to sharers
  }
}
