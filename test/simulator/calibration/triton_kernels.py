"""GEMMs for Triton to compile. It chooses every layout and descriptor."""

import triton
import triton.language as tl


@triton.jit
def load_rows(matrix, row, start, MN_MAJOR: tl.constexpr):
    return matrix.load([start, row]).T if MN_MAJOR else matrix.load([row, start])


@triton.jit
def plain_gemm(
    a,
    b,
    d,
    k,
    BLOCK_K: tl.constexpr,
    A_IN_REGISTERS: tl.constexpr,
    SPECIALISE: tl.constexpr,
    MN_MAJOR: tl.constexpr,
):
    rows: tl.constexpr = d.block_shape[0]
    columns: tl.constexpr = d.block_shape[1]
    row = tl.program_id(0) * rows
    column = tl.program_id(1) * columns
    total = tl.zeros((rows, columns), tl.float32)
    for start in tl.range(0, k, BLOCK_K, warp_specialize=SPECIALISE):
        left = load_rows(a, row, start, MN_MAJOR)
        if A_IN_REGISTERS:
            left = tl.abs(left)
        total = tl.dot(left, load_rows(b, column, start, MN_MAJOR).T, total)
    d.store([row, column], total)


@triton.jit
def load_scales(chunks, tile, step):
    high: tl.constexpr = chunks.block_shape[1]
    wide: tl.constexpr = chunks.block_shape[2]
    block = chunks.load([0, tile * high, step * wide, 0, 0])
    block = block.reshape(high, wide, 32, 4, 4).trans(0, 3, 2, 1, 4)
    return block.reshape(high * 128, wide * 4)


@triton.jit
def scaled_gemm(
    a,
    b,
    d,
    a_scales,
    b_scales,
    steps,
    A_TYPE: tl.constexpr,
    B_TYPE: tl.constexpr,
    MN_MAJOR: tl.constexpr,
):
    rows: tl.constexpr = d.block_shape[0]
    columns: tl.constexpr = d.block_shape[1]
    row = tl.program_id(0) * rows
    column = tl.program_id(1) * columns
    total = tl.zeros((rows, columns), tl.float32)
    for step in range(steps):
        left = load_rows(a, row, step * a.block_shape[0 if MN_MAJOR else 1], MN_MAJOR)
        right = load_rows(b, column, step * b.block_shape[0 if MN_MAJOR else 1], MN_MAJOR)
        left_scales = load_scales(a_scales, tl.program_id(0), step)
        right_scales = load_scales(b_scales, tl.program_id(1), step)
        total = tl.dot_scaled(left, left_scales, A_TYPE, right.T, right_scales, B_TYPE, total)
    d.store([row, column], total)
