// Decoding of stored elements, with their scales, to bf16, f16 or e5m2. It is
// exact, but that INT4 times its scale is rounded once if it is to be a single
// term.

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

/// MXFP4 as e5m2.
namespace lookup {
constexpr int runsInBlock = 4;
/// The values are 2 to this power too large, which centres e5m2's range on the
/// scales that weights have.
constexpr int excess = 8;
/// The scale codes for 1, and for a table of e2m1's own values. Within `reach`
/// of the latter, every entry is a normal e5m2.
constexpr int unitCode = 127, plainCode = unitCode - excess, reach = 13;
} // namespace lookup

struct StoredRun {
  mlir::Type element;
  /// Null if there are no scales.
  mlir::Type scale;
  /// The elements, as i32. FP6 may also take 8 words: the low bits of word
  /// 2u + h then hold elements 8u + 2h and the next, and its high half those 4
  /// on.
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
/// For e5m2 it gives 4, in order.
llvm::SmallVector<ptx::Values, 2> decodeRuns(KernelBuilder &b,
                                             llvm::ArrayRef<StoredRun> runs,
                                             mlir::Type into, int terms = 1);

/// The code of an MX scale as two bf16.
Int widenE8M0(KernelBuilder &b, Int code);

/// Applies the swizzle of rows that are `width` bytes long. Only powers of two
/// have one.
Int swizzled(Int offset, int width);

/// Writes 8 rows of a swizzled panel. Four lanes share a row, and their word i
/// makes its chunk i. `row` is the lane's pick of the 8, by its index modulo 8.
void writeChunks(KernelBuilder &b, Int panel, Int row,
                 llvm::ArrayRef<mlir::Value> words);

} // namespace scalemm

#endif // SCALEMM_COMPILER_EMIT_DECODING_H
