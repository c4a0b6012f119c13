// Between f32 values and the words that hold them in any stored type.

#ifndef SCALEMM_COMPILER_EMIT_ENCODING_H
#define SCALEMM_COMPILER_EMIT_ENCODING_H

#include "compiler/emit/Instructions.h"

namespace scalemm {

/// The fields of an f32, and the NaN that is stored.
constexpr int mantissaBits = 23;
constexpr uint32_t storedNan = 0x7FC00000;
constexpr int e8m0Nan = 0xFF;
/// 2^-127, the least e8m0, which is a subnormal f32.
constexpr uint32_t leastE8m0 = 1U << (mantissaBits - 1);

/// Rounds to nearest even. Types of up to 8 bits saturate, and those below 8
/// turn NaN into zero. The values make one byte, one element or whole words.
Ints encode(KernelBuilder &b, mlir::Type type,
            llvm::ArrayRef<mlir::Value> values);

/// The first `count` values that `words` hold.
ptx::Values decode(KernelBuilder &b, mlir::Type type, llvm::ArrayRef<Int> words,
                   int count);

} // namespace scalemm

#endif // SCALEMM_COMPILER_EMIT_ENCODING_H
