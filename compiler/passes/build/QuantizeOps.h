// Between the quantisers' ops and the plain C++ types.

#ifndef SCALEMM_COMPILER_PASSES_BUILD_QUANTIZEOPS_H
#define SCALEMM_COMPILER_PASSES_BUILD_QUANTIZEOPS_H

#include "compiler/problem/Job.h"
#include "dialects/smm/Quantize.h"

namespace scalemm::quant {

void createOp(mlir::OpBuilder &builder, const Job &job);

/// Takes any op of Quantize.td. A failure is reported as a diagnostic on it.
mlir::FailureOr<Job> jobOf(mlir::Operation *op);

/// Which of its job's kernels the op stands for.
mlir::FailureOr<Step> stepOf(mlir::Operation *op, const Job &job);

} // namespace scalemm::quant

#endif // SCALEMM_COMPILER_PASSES_BUILD_QUANTIZEOPS_H
