#include "compiler/quantize/Passes.h"

#include "compiler/passes/Gemm.h"
#include "compiler/passes/Pipeline.h"
#include "compiler/quantize/Kernels.h"
#include "compiler/quantize/Ops.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace scalemm::quant {
namespace {

struct SplitPass : PassWrapper<SplitPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SplitPass)
  StringRef getArgument() const override { return "smm-split-quantize"; }
  StringRef getDescription() const override {
    return "Give each kernel of a quantiser an op of its own";
  }

  void runOnOperation() override {
    for (auto op : llvm::to_vector(getOperation().getOps<smm::QuantizeOp>())) {
      FailureOr<Job> job = jobOf(op);
      if (failed(job))
        signalPassFailure();
      if (failed(job) || op.getStep())
        continue;
      OpBuilder builder(op);
      for (Step step : stepsOf(*job)) {
        auto part = cast<smm::QuantizeOp>(builder.clone(*op));
        part.setSymName((op.getSymName() + "_" + toString(step)).str());
        part.setStep(toString(step));
      }
      op.erase();
    }
  }
};

FailureOr<Step> stepOf(Operation *op, const Job &job) {
  SmallVector<Step, 4> steps = stepsOf(job);
  auto quantize = dyn_cast<smm::QuantizeOp>(op);
  if (!quantize)
    return steps.front();
  std::optional<StringRef> name = quantize.getStep();
  if (!name)
    return op->emitOpError("has no step; run smm-split-quantize first");
  for (Step step : steps)
    if (toString(step) == *name)
      return step;
  InFlightDiagnostic error = op->emitOpError() << "has step '" << *name
                                               << "', but its steps are ";
  llvm::interleaveComma(steps, error,
                        [&](Step step) { error << toString(step); });
  return error;
}

void emit(const KernelSite &site, const Job &job, Step step) {
  switch (step) {
  case Step::Clear:
    return emitClear(site, std::get<Quantization>(job));
  case Step::Measure:
    return emitMeasure(site, std::get<Quantization>(job));
  case Step::Cast:
    return emitCast(site, std::get<Quantization>(job));
  case Step::Finish:
    return emitFinish(site, std::get<Quantization>(job));
  case Step::CastRows:
    return emitCastRows(site, std::get<Quantization>(job));
  case Step::Dequantize:
    return emitDequantize(site, std::get<Dequantization>(job));
  case Step::Swizzle:
    return emitSwizzle(site, std::get<Swizzle>(job));
  }
}

struct LowerPass : PassWrapper<LowerPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerPass)
  explicit LowerPass(Arch target) { arch = toString(target).str(); }
  LowerPass(const LowerPass &other) : PassWrapper(other) {}
  StringRef getArgument() const override { return "smm-lower-quantize"; }
  StringRef getDescription() const override {
    return "Turn quantising, dequantising and swizzling into functions";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }

  LogicalResult lower(Operation *op) {
    FailureOr<Arch> target = orDiagnose(op, parseArch(arch));
    FailureOr<Job> job = jobOf(op);
    if (failed(target) || failed(job))
      return failure();
    FailureOr<Step> step = stepOf(op, *job);
    if (failed(step))
      return failure();
    emit({op, SymbolTable::getSymbolName(op), *target}, *job, *step);
    op->erase();
    return success();
  }

  void runOnOperation() override {
    for (Operation &op : llvm::make_early_inc_range(*getOperation().getBody()))
      if (isa<smm::QuantizeOp, smm::DequantizeOp, smm::SwizzleOp>(op) &&
          failed(lower(&op)))
        signalPassFailure();
  }

  Option<std::string> arch{*this, "arch", llvm::cl::desc("The target")};
};

} // namespace

std::unique_ptr<Pass> createSplitPass() {
  return std::make_unique<SplitPass>();
}

std::unique_ptr<Pass> createLowerPass(Arch arch) {
  return std::make_unique<LowerPass>(arch);
}

} // namespace scalemm::quant
