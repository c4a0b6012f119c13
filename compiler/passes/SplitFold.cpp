// Expects a scheduled smm.gemm. Where its schedule folds, leaves two: the same
// product by decoding, whose kernel also does the folding, and then the product
// of the folded operands. At run time only one of them multiplies.

#include "compiler/passes/Gemm.h"
#include "compiler/passes/Passes.h"

using namespace mlir;

namespace scalemm {

LogicalResult splitFold(smm::GemmOp gemm, int multiprocessors) {
  FailureOr<Plan> plan = planOf(gemm);
  if (failed(plan))
    return failure();
  if (!plan->schedule.fold)
    return success();

  auto fallback = cast<smm::GemmOp>(OpBuilder(gemm).clone(*gemm));
  fallback.setSymName((gemm.getSymName() + "_" + fallbackStep).str());
  fallback.setStep(fallbackStep);
  fallback.setSchedule(StringRef("fold=0,expand=0,lead=0"));

  MLIRContext *context = gemm.getContext();
  const Operand &folded = plan->problem.a;
  gemm.setLhsElement(typeOf(context, folded.element));
  gemm.setRhsElement(typeOf(context, folded.element));
  gemm.setLhsScalingAttr(scalingOf(context, folded));
  gemm.setRhsScalingAttr(scalingOf(context, folded));
  gemm.setFastAccum(plan->problem.fastAccum);
  gemm.setStep(foldedStep);
  plan->schedule.fold = false;
  gemm.setSchedule(toString(plan->schedule));
  return success(succeeded(selectSchedule(fallback, multiprocessors)) &&
                 succeeded(placeScales(gemm, plan->arch)));
}

} // namespace scalemm
