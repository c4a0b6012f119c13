#ifndef SCALEMM_COMPILER_EMIT_ACTIVATIONS_H
#define SCALEMM_COMPILER_EMIT_ACTIVATIONS_H

#include "compiler/emit/KernelBuilder.h"
#include "scalemm/Problem.h"

namespace scalemm {

/// Within 1e-6 of |x| of the true value. NaN stays NaN.
mlir::Value activate(KernelBuilder &b, Activation activation, mlir::Value x);

mlir::Value applyGate(KernelBuilder &b, Activation activation, const Gate &gate,
                      mlir::Value g, mlir::Value u);

} // namespace scalemm

#endif // SCALEMM_COMPILER_EMIT_ACTIVATIONS_H
