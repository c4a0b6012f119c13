// One emitter for each step. Each puts a function named `name` before `op`.

#ifndef SCALEMM_COMPILER_QUANTIZE_KERNELS_H
#define SCALEMM_COMPILER_QUANTIZE_KERNELS_H

#include "compiler/quantize/Job.h"

namespace mlir {
class Operation;
} // namespace mlir

namespace scalemm::quant {

struct KernelSite {
  mlir::Operation *op;
  llvm::StringRef name;
  Arch arch;
};

void emitClear(const KernelSite &site, const Quantization &job);
void emitMeasure(const KernelSite &site, const Quantization &job);
void emitCast(const KernelSite &site, const Quantization &job);
void emitFinish(const KernelSite &site, const Quantization &job);
void emitCastRows(const KernelSite &site, const Quantization &job);
void emitDequantize(const KernelSite &site, const Dequantization &job);
void emitSwizzle(const KernelSite &site, Swizzle job);

} // namespace scalemm::quant

#endif // SCALEMM_COMPILER_QUANTIZE_KERNELS_H
