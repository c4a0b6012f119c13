// Between the quantisers' ops and the plain C++ types.

#ifndef SCALEMM_COMPILER_QUANTIZE_OPS_H
#define SCALEMM_COMPILER_QUANTIZE_OPS_H

#include "compiler/quantize/Job.h"
#include "dialects/smm/Quantize.h"

namespace scalemm::quant {

/// Its name makes the lowered kernels those of `entryOf`.
void createOp(mlir::OpBuilder &builder, const Job &job);

/// Takes one of the three ops. A failure is reported as a diagnostic on it.
mlir::FailureOr<Job> jobOf(mlir::Operation *op);

} // namespace scalemm::quant

#endif // SCALEMM_COMPILER_QUANTIZE_OPS_H
