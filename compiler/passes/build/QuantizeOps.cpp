#include "compiler/passes/build/QuantizeOps.h"

#include "compiler/passes/Passes.h"
#include "compiler/passes/build/Gemm.h"
#include "mlir/IR/Builders.h"

using namespace mlir;

namespace scalemm::quant {
namespace {

LogicalResult readType(Operation *op, Type wide, DataType &type) {
  std::optional<DataType> found = findFormat(allDataTypes(), wide);
  if (!found)
    return op->emitOpError()
           << "converts " << wide << ", but takes only bf16, f16 and f32";
  type = *found;
  return success();
}

template <typename Op>
LogicalResult readWeights(Op op, std::optional<DataType> &type) {
  return op.getWeights() ? readType(op, *op.getWeights(), type.emplace())
                         : success();
}

/// The fields that both directions have. `wide` is the side with no scales.
template <typename Op>
LogicalResult readTypes(Op op, Type wide, Operand &operand, DataType &type) {
  if (failed(readType(op, wide, type)))
    return failure();
  FailureOr<Operand> read = operandOf(op, op.getElement(), op.getScaling());
  operand = read.value_or(operand);
  return read;
}

FailureOr<Job> read(smm::QuantizeOp op) {
  Quantization job = {.squareBlocks = op.getSquareBlocks(),
                      .powerOfTwo = op.getPowerOfTwo(),
                      .staticScale = op.getStaticScale()};
  auto axes = orDiagnose(op, parseAxes(op.getAxes().value_or("rows")));
  auto rounding =
      orDiagnose(op, parseRounding(op.getRounding().value_or("floor")));
  auto prologue =
      orDiagnose(op, parsePrologue(op.getPrologue().value_or("none")));
  auto activation =
      orDiagnose(op, parseActivation(op.getActivation().value_or("none")));
  if (failed(axes) || failed(rounding) || failed(prologue) ||
      failed(activation) ||
      failed(readTypes(op, op.getSource(), job.operand, job.source)))
    return failure();
  job.axes = *axes;
  job.rounding = *rounding;
  job.prologue = *prologue;
  job.activation = *activation;
  return Job(job);
}

FailureOr<Job> read(smm::DispatchOp op) {
  Dispatch job = {{.staticScale = op.getStaticScale()},
                  int64_t(op.getExperts()),
                  int64_t(op.getTopK()),
                  op.getWideIds(),
                  std::nullopt};
  auto rounding =
      orDiagnose(op, parseRounding(op.getRounding().value_or("floor")));
  if (failed(rounding) || failed(readWeights(op, job.weights)) ||
      failed(readTypes(op, op.getSource(), job.cast.operand, job.cast.source)))
    return failure();
  job.cast.rounding = *rounding;
  return Job(job);
}

FailureOr<Job> read(smm::CombineOp op) {
  Combine job = {DataType::BF16, int64_t(op.getTopK()), std::nullopt};
  if (failed(readType(op, op.getSource(), job.type)) ||
      failed(readWeights(op, job.weights)))
    return failure();
  return Job(job);
}

FailureOr<Job> read(Operation *op) {
  if (auto dispatch = dyn_cast<smm::DispatchOp>(op))
    return read(dispatch);
  if (auto combine = dyn_cast<smm::CombineOp>(op))
    return read(combine);
  if (auto quantize = dyn_cast<smm::QuantizeOp>(op))
    return read(quantize);
  if (auto swizzle = dyn_cast<smm::SwizzleOp>(op))
    return Job(Swizzle{swizzle.getInverse()});
  auto dequantize = cast<smm::DequantizeOp>(op);
  Dequantization job;
  if (failed(readTypes(dequantize, dequantize.getOutput(), job.operand,
                       job.output)))
    return failure();
  return Job(job);
}

} // namespace

void createOp(OpBuilder &b, const Job &job) {
  MLIRContext *context = b.getContext();
  Location nowhere = b.getUnknownLoc();
  auto weightsOf = [&](std::optional<DataType> type) {
    return type ? TypeAttr::get(typeOf(context, *type)) : TypeAttr();
  };
  if (const auto *dispatch = std::get_if<Dispatch>(&job)) {
    const Quantization &cast = dispatch->cast;
    smm::DispatchOp::create(
        b, nowhere, "scalemm_dispatch", typeOf(context, cast.source),
        typeOf(context, cast.operand.element), scalingOf(context, cast.operand),
        dispatch->experts, dispatch->topK, weightsOf(dispatch->weights),
        dispatch->wideIds, b.getStringAttr(toString(cast.rounding)),
        cast.staticScale);
  } else if (const auto *combine = std::get_if<Combine>(&job)) {
    smm::CombineOp::create(b, nowhere, "scalemm_combine",
                           typeOf(context, combine->type), combine->topK,
                           weightsOf(combine->weights));
  } else if (const auto *swizzle = std::get_if<Swizzle>(&job)) {
    smm::SwizzleOp::create(b, nowhere, "scalemm_swizzle", swizzle->inverse);
  } else if (const auto *inverse = std::get_if<Dequantization>(&job)) {
    smm::DequantizeOp::create(b, nowhere, "scalemm_dequantize",
                              typeOf(context, inverse->operand.element),
                              scalingOf(context, inverse->operand),
                              typeOf(context, inverse->output));
  } else {
    const auto &cast = std::get<Quantization>(job);
    // So that a profile tells the fused kernels from the others.
    std::string name = "scalemm";
    if (cast.prologue != Prologue::None)
      name += "_" + toString(cast.prologue).str();
    auto unlessNone = [&](auto value) {
      return int(value) ? b.getStringAttr(toString(value)) : nullptr;
    };
    smm::QuantizeOp::create(
        b, nowhere, name, typeOf(context, cast.source),
        typeOf(context, cast.operand.element), scalingOf(context, cast.operand),
        b.getStringAttr(toString(cast.axes)),
        b.getStringAttr(toString(cast.rounding)), cast.squareBlocks,
        cast.powerOfTwo, cast.staticScale, unlessNone(cast.prologue),
        unlessNone(cast.activation), /*step=*/nullptr);
  }
}

FailureOr<Job> jobOf(Operation *op) {
  // A misspelt option would otherwise be dropped without a word.
  for (NamedAttribute given : op->getDiscardableAttrs())
    if (!given.getName().strref().contains('.'))
      return op->emitOpError() << "has unknown attribute " << given.getName();
  FailureOr<Job> job = read(op);
  if (failed(job))
    return failure();
  if (llvm::Error error = checkJob(*job))
    return op->emitError(llvm::toString(std::move(error)));
  return job;
}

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
  return op->emitOpError() << "has step '" << *name << "', but its steps are "
                           << llvm::map_to_vector(steps, [](Step step) {
                                return toString(step);
                              });
}

} // namespace scalemm::quant

LogicalResult scalemm::splitQuantize(smm::QuantizeOp op) {
  using namespace quant;
  FailureOr<Job> job = jobOf(op);
  if (failed(job) || op.getStep())
    return job;
  OpBuilder builder(op);
  for (Step step : stepsOf(*job)) {
    auto part = cast<smm::QuantizeOp>(builder.clone(*op));
    part.setSymName((op.getSymName() + "_" + toString(step)).str());
    part.setStep(toString(step));
  }
  op.erase();
  return success();
}
