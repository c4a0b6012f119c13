// A quantiser's kernel while it is built.

#ifndef SCALEMM_COMPILER_QUANTIZE_FUNCTION_H
#define SCALEMM_COMPILER_QUANTIZE_FUNCTION_H

#include "compiler/emit/Instructions.h"
#include "compiler/quantize/Signature.h"

namespace scalemm::quant {

using mlir::Value;
using ptx::Values;
using Ints = llvm::SmallVector<Int>;

/// Creates a kernel in front of `op`, and inserts into it.
class Function : public KernelBuilder {
public:
  /// `residentCtas` of `mostThreads` must fit in an SM's registers.
  Function(mlir::Operation *op, llvm::StringRef name, int mostThreads,
           int residentCtas);

  /// An address or a stride, as an i64.
  Int get(Parameter parameter, bool transposed = false);
  /// An extent, as an i32.
  Int count(Parameter parameter) { return get(parameter).toWidth(32); }
  /// The start of shared memory.
  Int shared() { return (*this)(sharedStart); }

private:
  mlir::Block *entry;
  Value sharedStart;
};

} // namespace scalemm::quant

#endif // SCALEMM_COMPILER_QUANTIZE_FUNCTION_H
