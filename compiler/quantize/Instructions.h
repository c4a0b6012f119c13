// The PTX instructions that only the quantisers use.

#ifndef SCALEMM_COMPILER_QUANTIZE_INSTRUCTIONS_H
#define SCALEMM_COMPILER_QUANTIZE_INSTRUCTIONS_H

#include "compiler/quantize/Function.h"

namespace scalemm::quant {

// Threads.
Int threadIndex(Function &b);
Int threadCount(Function &b);
Int ctaIndex(Function &b);
/// The value of the lane whose index differs in the bits of `mask`.
Int exchange(Function &b, Int value, int mask);

// Memory. Values are i32 words; one or two bytes take the low end of one.
/// Zeros where `condition` is false.
Ints loadIf(Function &b, Int condition, Int address, int bytes);
void storeIf(Function &b, Int condition, Int address, llvm::ArrayRef<Int> words,
             int bytes);
void storeSharedByteIf(Function &b, Int condition, Int address, Int value);
/// An atomic, unsigned maximum in global memory.
void raiseIf(Function &b, Int condition, Int address, Int value);
/// Fills 16 shared bytes: `bytes` from global memory, and then zeros.
void copyVectorAsync(Function &b, Int shared, Int global, Int bytes);
void awaitVectorCopies(Function &b);

// Arithmetic. None of it flushes subnormals or is fused.
Int bitsOf(Function &b, Value value);
Value floatOf(Function &b, Int bits);
/// NaN if either is.
Value maximum(Function &b, Value x, Value y);
Value divide(Function &b, Value x, Value y);
Int isNan(Function &b, Value x);
/// x * y + offset, clamped to [0, 1]. NaN gives 0.
Value fmaSaturating(Function &b, Value x, Value y, float offset);
/// `word` moved up by `count` bits, above the top `count` bits of `from`.
Int shiftIn(Function &b, Int word, Int from, int count);

// Conversions round to nearest even and saturate.
/// An i32 whose low byte has two E2M1. Not on SM90.
Int encodeFp4Pair(Function &b, Value low, Value high);
Int joinHalves(Function &b, Int low, Int high);

} // namespace scalemm::quant

#endif // SCALEMM_COMPILER_QUANTIZE_INSTRUCTIONS_H
