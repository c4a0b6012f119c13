// Expects stores that yield the scaled sum. Leaves them yielding
// alpha * sum + beta * C + bias, through the activation and the user's
// function, times the result scale.

#include "compiler/emit/Activations.h"
#include "compiler/passes/Epilogue.h"
#include "compiler/passes/Function.h"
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

  epilogue.map(
      [&](Value x) { return activate(b, plan.problem.activation, x); });
  if (smm::FunctionOp function = functionOf(gemmOf(kernel)))
    epilogue.map([&](Value x) { return inlineFunction(b, function, x); });
  if (std::optional<VectorInput> scale = plan.resultScaleVector()) {
    Epilogue::Term factor = epilogue.stage(*scale);
    epilogue.map([&](Value x) { return b.multiply(x, factor()); });
  }
}

} // namespace scalemm
