// The rules of the ops between operands and sums.
// RUN: %each_case --verify-diagnostics

!stage = !tile.buffer<1x64x128xf8E4M3FN, k_major>
!short = !tile.buffer<1x64x64xf8E4M3FN, k_major>
!long = !tile.buffer<1x64x256xf8E4M3FN, k_major>
!tall = !tile.buffer<1x512x128xf8E4M3FN, k_major>
!thin = !tile.buffer<1x8x128xf8E4M3FN, k_major>
!packed = !tile.buffer<1x64x128xf4E2M1FN, k_major>
!padded = !tile.buffer<1x64x128xf6E3M2FN, padded>
!turned = !tile.buffer<1x64x128xf8E4M3FN, mn_major>
!decoded = !tile.buffer<1x64x128xbf16, k_major>
!halves = !tile.buffer<1x64x128xf16, k_major>
!terms = !tile.buffer<1x64x256xbf16, k_major>
!int4 = !tile.buffer<1x64x128xi4, k_major>
!groups = !tile.buffer<1x64x2xbf16, plain>
!vector = !tile.buffer<1x64x1xf32, plain>
!words = !tile.buffer<1x64x4xf8E8M0FNU, plain>
!nv_words = !tile.buffer<1x64x8xf8E4M3FN, plain>
!chunks = !tile.buffer<1x128x4xf8E8M0FNU, chunks>
!many = !tile.buffer<1x256x4xf8E8M0FNU, chunks>
!staged = !tile.buffer<1x128x4xf8E8M0FNU, tensor>
!sums = !tile.buffer<1x128x32xf32, tensor>
!boxes = !tile.buffer<4x16x16xbf16, boxes>
!sum = !tile.fragment<64x32xf32 by 4x1>
!narrow = !tile.fragment<64x8xf32 by 4x1>
!half = !tile.fragment<64x64xbf16 by 4x1>

tile.kernel @g on "sm_90a" cluster [1, 1, 2] {
  %i = arith.constant 256 : i32
  %f = arith.constant 0.0 : f32
  %true = arith.constant true
  %stage = tile.buffer "stage" : !stage
  %short = tile.buffer "short" : !short
  %long = tile.buffer "long" : !long
  %tall = tile.buffer "tall" : !tall
  %thin = tile.buffer "thin" : !thin
  %packed = tile.buffer "packed" : !packed
  %padded = tile.buffer "padded" : !padded
  %turned = tile.buffer "turned" : !turned
  %decoded = tile.buffer "decoded" : !decoded
  %halves = tile.buffer "halves" : !halves
  %terms = tile.buffer "terms" : !terms
  %int4 = tile.buffer "int4" : !int4
  %groups = tile.buffer "groups" : !groups
  %vector = tile.buffer "vector" : !vector
  %words = tile.buffer "words" : !words
  %nv_words = tile.buffer "nv_words" : !nv_words
  %chunks = tile.buffer "chunks" : !chunks
  %many = tile.buffer "many" : !many
  %staged = tile.buffer "staged" : !staged
  %sums = tile.buffer "sums" : !sums
  %boxes = tile.buffer "boxes" : !boxes
  tile.role "main" warps 4 {
    %sum = tile.fragment at 0, 0 : !sum
    // CASE
  }
}

// CASES

// expected-error @+1 {{the number of values is 2, but must be 16}}
tile.write(%f, %f) to %sum : !sum

// expected-error @+1 {{must be 128 columns of FP8, FP6, FP4, i4, bf16 or f16}}
tile.convert %short[%i] to %decoded[%i] : !short, !decoded

// expected-error @+1 {{must be FP8 if it has no scales}}
tile.convert %packed[%i] to %decoded[%i] : !packed, !decoded

// expected-error @+1 {{must be k_major, if it has 6 bits}}
tile.convert %padded[%i] by(%words : !words) to %decoded[%i] : !padded, !decoded

// expected-error @+1 {{must be plain MX or NV scales of the stage}}
tile.convert %stage[%i] by(%nv_words : !nv_words) to %decoded[%i] : !stage, !decoded

// expected-error @+1 {{must be plain MX or NV scales of the stage}}
tile.convert %tall[%i] by(%words : !words) to %decoded[%i] : !tall, !decoded

// expected-error @+1 {{must be k_major in the stage's shape: 16 bits, or an mn_major stage's elements}}
tile.convert %stage[%i] to %thin[%i] : !stage, !thin

// expected-error @+1 {{must be k_major in the stage's shape}}
tile.convert %turned[%i] to %tall[%i] : !turned, !tall

// expected-error @+1 {{the group is 16, but must be 0, 32, 64 or 128}}
tile.convert %int4[%i] by(%groups : !groups) group 16 to %decoded[%i] : !int4, !decoded

// expected-error @+1 {{must be plain words of bf16, f16 or f32 for the stage's groups}}
tile.convert %int4[%i] by(%groups : !groups) group 32 to %decoded[%i] : !int4, !decoded

// A word holds two K blocks' scales, and nothing says which block this is.
// expected-error @+1 {{must be plain words of bf16, f16 or f32 for the stage's groups}}
tile.convert %int4[%i] by(%groups : !groups) group 128 to %decoded[%i] : !int4, !decoded

// expected-error @+1 {{must be plain words of i8 for the groups of an i4 stage}}
tile.convert %int4[%i] zeros(%groups : !groups) group 64 to %decoded[%i] : !int4, !decoded

// expected-error @+1 {{must be bf16, which has MX's range}}
tile.convert %stage[%i] by(%words : !words) to %halves[%i] : !stage, !halves

// expected-error @+1 {{must be exact: the stage's elements, or several terms}}
tile.convert %halves[%i] to %decoded[%i] : !halves, !decoded

// expected-error @+1 {{must be one term, or up to three of bf16 from f16 or scaled i4}}
tile.convert %stage[%i] to %terms[%i] : !stage, !terms

// expected-error @+1 {{must be k_major and not in_order, if it has 16 bits}}
tile.convert %halves[%i] in_order to %halves[%i] : !halves, !halves

// expected-error @+1 {{must be FP8 if it has no scales}}
%0 = tile.read_rows %packed[%i] at 0 : !packed

// expected-error @+1 {{the stage is '!tile.buffer<1x64x128xf8E4M3FN, mn_major>', but must be k_major}}
%0 = tile.read_rows %turned[%i] at 0 : !turned

%rows = tile.read_rows %stage[%i] at 0 : !stage
// expected-error @+1 {{the half is 2, but must be 0 or 1, of a tile.read_rows}}
%0 = tile.decode %rows half 2 : !half

%rows = tile.load %vector[%i] for %sum along rows : !vector, !sum
// expected-error @+1 {{of a tile.read_rows}}
%0 = tile.decode %rows half 0 : !half

%rows = tile.read_rows %stage[%i] at 0 : !stage
// expected-error @+1 {{must be 16x64 bf16, f16 or e5m2 in each warp}}
%0 = tile.decode %rows half 0 : !sum

// expected-error @+1 {{must be one slot of the same chunks, in tensor memory}}
tile.stage_scales %many[%i] to %staged : !many, !staged

// expected-error @+1 {{must be a slot of an operand, or a tile.decode}}
tile.mma %stage, %stage[%i] at 0, 0 into %sum accumulate %true : !stage, !stage -> !sum

// expected-error @+1 {{must be a slot of an operand, or a tile.decode}}
tile.mma %sum, %stage[%i] at 0, 0 into %sum accumulate %true : !sum, !stage -> !sum

// expected-error @+1 {{rhs is '!tile.buffer<4x16x16xbf16, boxes>', but must be k_major, padded or mn_major}}
tile.mma %stage[%i], %boxes[%i] at 0, 0 into %sum accumulate %true : !stage, !boxes -> !sum

// expected-error @+1 {{must be a fragment, or a slot of f32 in tensor memory}}
tile.mma %stage[%i], %stage[%i] at 0, 0 into %vector[%i] accumulate %true : !stage, !stage -> !vector

// expected-error @+1 {{must be 192 columns or more}}
tile.mma %stage[%i], %stage[%i] at 0, 0 k 64 into %sum accumulate %true : !stage, !stage -> !sum

// expected-error @+1 {{lhs is '!tile.buffer<1x64x128xf8E4M3FN, k_major>', but must be 128 rows or more}}
tile.mma %stage[%i], %stage[%i] at 64, 0 into %sum accumulate %true : !stage, !stage -> !sum

// expected-error @+1 {{rhs is '!tile.buffer<1x8x128xf8E4M3FN, k_major>', but must be 32 rows or more}}
tile.mma %stage[%i], %thin[%i] at 0, 0 into %sum accumulate %true : !stage, !thin -> !sum

// expected-error @+1 {{the number of scale buffers is 1, but must be 0 or 2}}
tile.mma %stage[%i], %stage[%i] at 0, 0 into %sum accumulate %true scales(%staged : !staged) : !stage, !stage -> !sum

// expected-error @+1 {{must be the block's MX or NV scales, in tensor memory}}
tile.mma %stage[%i], %stage[%i] at 0, 0 into %sum accumulate %true scales(%staged, %chunks : !staged, !chunks) : !stage, !stage -> !sum

// expected-error @+1 {{must be the block's MX or NV scales}}
tile.mma %long[%i], %long[%i] at 0, 0 into %sum accumulate %true scales(%staged, %staged : !staged, !staged) : !long, !long -> !sum

// expected-error @+1 {{must be tensor memory in the shape of a fragment by 4xN}}
tile.fetch %sums[%i] into %sum : !sums, !sum

// expected-error @+1 {{must be a plain tile of f32 for each follower}}
tile.send %vector[%i] from %sum : !vector, !sum

// expected-error @+1 {{must be a plain tile of f32 for each follower}}
tile.receive %sums[%i] into %sum : !sums, !sum

// expected-error @+1 {{must be one plain column of f32}}
%0 = tile.load %words[%i] for %sum along rows : !words, !sum

%rows = tile.read_rows %stage[%i] at 0 : !stage
// expected-error @+1 {{a scale is from elsewhere, but must be a tile.load for such a fragment}}
tile.promote %sum into %sum by %rows : !sum

%rows = tile.load %vector[%i] for %sum along rows : !vector, !sum
%other = tile.fragment at 0, 0 : !narrow
// expected-error @+1 {{must be a tile.load for such a fragment}}
tile.promote %other into %other by %rows : !narrow

// expected-error @+1 {{must be k_major FP4, with 128 columns and 128 rows or more}}
%fits = tile.fits %packed[%i] by %words at 64 : !packed, !words

// expected-error @+1 {{must be plain MX scales of the stage}}
tile.rescale %packed[%i] by %nv_words at 0 run %i into %sum : !packed, !nv_words, !sum

%rows = tile.read_rows %packed[%i] by(%nv_words : !nv_words) at 0 : !packed
// expected-error @+1 {{must be MXFP4, and not in_order, to become e5m2}}
%half = tile.decode %rows half 0 : !tile.fragment<64x64xf8E5M2 by 4x1>

%rows = tile.read_rows %packed[%i] by(%words : !words) at 0 : !packed
// expected-error @+1 {{must be e5m2 for only one run}}
%half = tile.decode %rows half 0 only %i : !half

// expected-error @+1 {{must be a positive multiple of 8}}
tile.pair %sum into %sum along columns every 4 : !sum -> !sum {
^bb0(%g: f32, %u: f32):
  tile.yield %g
}
