// Decoding of stored elements, with their scales, to bf16 or f16. It is exact,
// but that INT4 times its scale is rounded once if it is to be a single term.

#ifndef SCALEMM_COMPILER_EMIT_DECODING_H
#define SCALEMM_COMPILER_EMIT_DECODING_H

#include "compiler/emit/Instructions.h"

namespace scalemm {

/// The elements of a row that one thread decodes.
constexpr int runElements = 32;
/// ldmatrix and stmatrix move this many rows of one chunk.
constexpr int matrixRows = 8;
constexpr int chunkBytes = 16;

/// An e4m3 scale of 448 leaves its decoded values this much too small.
constexpr float nvShortfall = 0x1p7F;

/// The runs of MXFP4 in a K block. As e5m2 they are 2 to this power too large,
/// which centres its range on the scales that weights have.
constexpr int runsInBlock = 4, lookupExcess = 8;

struct StoredRun {
  mlir::Type element;
  /// Null if there are no scales.
  mlir::Type scale;
  /// The elements, as i32.
  ptx::Values words = {};
  /// The bits of their scales and zero points, each for an equal share of the
  /// elements. An i16 has two of NV's.
  ptx::Values scales = {};
  ptx::Values zeros = {};
  /// The half to decode.
  int half = 0;

  StoredRun inHalf(int which) const {
    return {element, scale, words, scales, zeros, which};
  }
};

/// Gives 8 registers for each run's half, and then for each further term.
/// Register 4u + j holds elements 8u + j and 8u + j + 4, which is the cheapest
/// order for 4 bits. A sum over K does not mind as long as both operands agree.
llvm::SmallVector<ptx::Values, 2> decodeRuns(KernelBuilder &b,
                                             llvm::ArrayRef<StoredRun> runs,
                                             mlir::Type into, int terms = 1);

/// The code of an MX scale as two bf16.
Int widenE8M0(KernelBuilder &b, Int code);

/// Applies the swizzle of rows that are `width` bytes long.
Int swizzled(Int offset, int width);

/// Writes 8 rows of a swizzled panel. Four lanes share a row, and their word i
/// makes its chunk i. `row` is the lane's pick of the 8, by its index modulo 8.
void writeChunks(KernelBuilder &b, Int panel, Int row,
                 llvm::ArrayRef<mlir::Value> words);

} // namespace scalemm

#endif // SCALEMM_COMPILER_EMIT_DECODING_H
