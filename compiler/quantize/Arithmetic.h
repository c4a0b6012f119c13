// The rules of docs/quantize.md in a kernel. The order and the precision of
// every operation decide bytes.
//
// A largest magnitude is held as the bits of an f32: they keep the order, and
// put NaN above all else.

#ifndef SCALEMM_COMPILER_QUANTIZE_ARITHMETIC_H
#define SCALEMM_COMPILER_QUANTIZE_ARITHMETIC_H

#include "compiler/quantize/Instructions.h"
#include "compiler/quantize/Job.h"

namespace scalemm::quant {

/// The f32 values that `words` hold, in order.
Values widen(Function &b, DataType type, llvm::ArrayRef<Int> words);

Int largestMagnitude(Function &b, llvm::ArrayRef<Value> values);

/// Over the lanes whose indices differ only in the bits of `lanes`.
Int maxAcrossLanes(Function &b, Int value, int lanes);

/// Uses `reductionBytes` of shared memory at `scratch`, once.
Int maxInCta(Function &b, Int value, Int scratch);

struct KernelScale {
  /// The stored byte, or the bits of the stored f32.
  Int code;
  /// Takes a source value to an element.
  Value multiplier;
};

/// The scale that spans the tensor, as it is stored, from its largest
/// magnitude.
KernelScale tensorScaleFor(Function &b, const Quantization &job, Int amax);
/// The same, from its stored bits.
KernelScale givenScale(Function &b, Int bits);

/// `global` is null for an operand with no global scale.
KernelScale scaleFor(Function &b, const Quantization &job, Int amax,
                     const KernelScale *global = nullptr);

/// The elements of `values` times `multiplier`, packed into words.
Ints encodeElements(Function &b, Arch arch, Element element,
                    llvm::ArrayRef<Value> values, Value multiplier);

/// The first `count` elements that `words` hold.
Values decodeElements(Function &b, Element element, llvm::ArrayRef<Int> words,
                      int count);

Value decodeScale(Function &b, ScaleType type, Int code);

} // namespace scalemm::quant

#endif // SCALEMM_COMPILER_QUANTIZE_ARITHMETIC_H
