// The passes that take the quantisers' ops to functions.

#ifndef SCALEMM_COMPILER_QUANTIZE_PASSES_H
#define SCALEMM_COMPILER_QUANTIZE_PASSES_H

#include "scalemm/Problem.h"

#include <memory>

namespace mlir {
class Pass;
} // namespace mlir

namespace scalemm::quant {

/// Replaces each smm.quantize with one for each of its steps, named NAME_STEP.
std::unique_ptr<mlir::Pass> createSplitPass();

/// Expects steps. Leaves an llvm.func for each of the three ops, ready for
/// tile-convert-to-nvvm.
std::unique_ptr<mlir::Pass> createLowerPass(Arch arch);

} // namespace scalemm::quant

#endif // SCALEMM_COMPILER_QUANTIZE_PASSES_H
