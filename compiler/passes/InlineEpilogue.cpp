// Expects stores that yield the scaled sum. Leaves them yielding
// alpha * sum + beta * C + bias.

#include "compiler/passes/Epilogue.h"
#include "compiler/passes/Gemm.h"
#include "compiler/passes/Passes.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

void inlineEpilogue(KernelOp kernel, const Plan &plan) {
  Skeleton b(kernel, plan);
  Epilogue epilogue(b);
  epilogue.multiply(
      [&] { return b.parameter(ParameterKind::Scalar, Argument::Alpha); });
  if (std::optional<VectorInput> alpha = plan.alphaVector())
    epilogue.multiply(epilogue.stage(*alpha));

  if (plan.problem.c)
    epilogue.add([&] {
      // As in BLAS, a beta of zero must not let NaN in C through.
      Value beta = b.parameter(ParameterKind::Scalar, Argument::Beta);
      Value c = MatrixElementOp::create(
          b, b.getF32Type(), toString(Argument::C), b.isNonZero(beta),
          typeOf(b.getContext(), *plan.problem.c));
      return b.multiply(beta, c);
    });
  if (std::optional<VectorInput> bias = plan.biasVector())
    epilogue.add(epilogue.stage(*bias));
}

} // namespace scalemm
