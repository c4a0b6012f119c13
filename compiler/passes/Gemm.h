// Between smm.gemm and the plain C++ types.

#ifndef SCALEMM_COMPILER_PASSES_GEMM_H
#define SCALEMM_COMPILER_PASSES_GEMM_H

#include "compiler/schedule/Plan.h"
#include "dialects/smm/Smm.h"

namespace scalemm {

mlir::Type typeOf(mlir::MLIRContext *context, DataType type);
mlir::Type typeOf(mlir::MLIRContext *context, Element element);
smm::ScalingAttr scalingOf(mlir::MLIRContext *context, const Operand &operand);

/// A function is only named: the caller adds it to the module.
smm::GemmOp createGemm(mlir::OpBuilder &builder, const Problem &problem);

// These report a failure as a diagnostic on the op.
/// Without the function, which stays in the IR.
mlir::FailureOr<Problem> problemOf(smm::GemmOp gemm);
mlir::FailureOr<Arch> archOf(smm::GemmOp gemm);
mlir::FailureOr<Plan> planOf(smm::GemmOp gemm);

template <typename T>
mlir::FailureOr<T> orDiagnose(mlir::Operation *op, llvm::Expected<T> value) {
  if (!value)
    return op->emitError(llvm::toString(value.takeError()));
  return std::move(*value);
}

/// The values of a gemm's `step`.
constexpr llvm::StringLiteral fallbackStep = "fallback", foldedStep = "folded";

/// The gemm that a tile.kernel computes, or null.
smm::GemmOp gemmOf(mlir::Operation *kernel);

} // namespace scalemm

#endif // SCALEMM_COMPILER_PASSES_GEMM_H
