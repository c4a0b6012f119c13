// Expects an epilogue that stores the scaled sum. Leaves it storing
// alpha * sum + beta * C + bias, through the activation or the gate and the
// user's function, and then times the result scale or quantised.

#include "compiler/emit/Activations.h"
#include "compiler/passes/Passes.h"
#include "compiler/passes/build/Function.h"
#include "compiler/passes/build/Gemm.h"
#include "compiler/passes/shape/Epilogue.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

/// Has every tensor along N give the tile its gate's and its up rows in turn.
static void pairRows(KernelOp kernel, const Plan &plan) {
  using enum Argument;
  const Side &side = plan.schedule.swap ? plan.rows : plan.columns;
  for (ViewOp view : kernel.getOps<ViewOp>()) {
    std::optional<Argument> argument = argumentOf(view);
    bool alongN =
        argument ? llvm::is_contained({B, BScale, BGlobalScale, BZero, Bias},
                                      *argument)
                 : side.route == Route::Expanded;
    if (alongN && view.getType().getBlockRows()) {
      view.setPairs(side.pairs);
      view.setAdjacent(plan.problem.gate.layout == GateLayout::Interleaved);
    }
  }
}

static void quantize(Skeleton &b, Epilogue &epilogue) {
  const Problem &problem = b.plan.problem;
  const Operand &output = *problem.quantizedOutput;
  Value scales = b.TileBuilder::scaleView(
      toString(Argument::DScale), {Argument::DScale}, Extent::of(Size::M),
      {outputColumns(problem)}, output, Storage::Strided);
  Epilogue::Term given = epilogue.stage(
      *llvm::find_if(epilogueInputs, [](const EpilogueInput &input) {
        return input.use == EpilogueInput::Use::OutputScale;
      }));
  ScaleOp own;
  epilogue.map([&](Value x) {
    ValueRange global;
    if (given)
      global = b.scale(ScaleRule::Given, given(), output.element).getResults();
    Value amax = AmaxOp::create(b, b.getF32Type(), x, scaleBlock(output).k);
    own = b.blockScale({.operand = output, .rounding = ScaleRounding::Rceil},
                       amax, global);
    return b.multiply(x, own.getMultiplier());
  });
  b.setInsertionPointToEnd(own->getBlock());
  b.store(own.getCode(), scales);
}

LogicalResult inlineEpilogue(KernelOp kernel, const Plan &plan) {
  using enum EpilogueInput::Use;
  Skeleton b(kernel, plan);
  Epilogue epilogue(b);
  epilogue.multiply(
      [&] { return b.parameter(ParameterKind::Scalar, Argument::Alpha); });
  epilogue.apply(Factor);
  if (plan.problem.c)
    epilogue.add([&] {
      Value view = b.resultView(Argument::C, b.type(*plan.problem.c));
      // As in BLAS, a beta of zero must not let NaN in C through.
      Value beta = b.parameter(ParameterKind::Scalar, Argument::Beta);
      Value c =
          MatrixElementOp::create(b, b.getF32Type(), view, b.isNonZero(beta));
      return b.multiply(beta, c);
    });
  epilogue.apply(Addend);
  if (isGated(plan.problem))
    pairRows(kernel, plan);
  else
    epilogue.map(
        [&](Value x) { return activate(b, plan.problem.activation, x); });

  Epilogue result(b, /*afterGate=*/true);
  LogicalResult inlined = success();
  if (smm::FunctionOp function = functionOf(gemmOf(kernel)))
    result.map([&](Value x) {
      FailureOr<Value> y = inlineFunction(b, function, x);
      inlined = y;
      return y.value_or(x);
    });
  result.apply(ResultFactor);
  if (plan.problem.quantizedOutput)
    quantize(b, result);
  return inlined;
}

} // namespace scalemm
