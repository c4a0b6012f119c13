// Exact decoding of FP8 and FP4 elements, with their one-byte scales, to bf16.

#ifndef SCALEMM_COMPILER_EMIT_DECODING_H
#define SCALEMM_COMPILER_EMIT_DECODING_H

#include "compiler/emit/Instructions.h"
#include "compiler/schedule/Plan.h"

namespace scalemm {

/// The consecutive elements of a row that one thread decodes.
constexpr int runElements = 32;

struct StoredRun {
  /// The elements, as i32.
  ptx::Values words;
  /// Their scales: an i8 for MX, an i16 for NV, and otherwise null.
  mlir::Value scales;
  /// The half to decode.
  int half = 0;

  StoredRun inHalf(int which) const { return {words, scales, which}; }
};

/// Gives 8 registers for each run's half. Register 4u + j holds elements
/// 8u + j and 8u + j + 4, which is the cheapest order for FP4. A sum over K
/// does not mind as long as both operands agree.
llvm::SmallVector<ptx::Values, 2> decodeRuns(KernelBuilder &b, const Side &side,
                                             llvm::ArrayRef<StoredRun> runs);

/// The power of two by which `decodeRuns` leaves this side's values too small.
float decodingShortfall(const Side &side);

} // namespace scalemm

#endif // SCALEMM_COMPILER_EMIT_DECODING_H
