// The steps of the lowering as MLIR passes, and their order.

#ifndef SCALEMM_COMPILER_PASSES_PIPELINE_H
#define SCALEMM_COMPILER_PASSES_PIPELINE_H

#include "compiler/Compiler.h"

namespace mlir {
class DialectRegistry;
class OpPassManager;
} // namespace mlir

namespace scalemm {

void registerDialects(mlir::DialectRegistry &registry);

/// Makes every pass known by name, and the pipelines that chain them.
void registerPasses();

/// Adds the passes that take a bare smm.gemm to `stage`. `launch`, if given, is
/// filled in on the way to Stage::Nvvm.
void addPasses(mlir::OpPassManager &manager, Target target, Stage stage,
               LaunchDescription *launch = nullptr);

} // namespace scalemm

#endif // SCALEMM_COMPILER_PASSES_PIPELINE_H
