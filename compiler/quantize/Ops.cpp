#include "compiler/quantize/Ops.h"

#include "compiler/passes/Gemm.h"
#include "compiler/problem/Legality.h"
#include "mlir/IR/Builders.h"

using namespace mlir;

namespace scalemm::quant {
namespace {

/// The fields that both directions have. `wide` is the side with no scales.
template <typename Op>
LogicalResult readTypes(Op op, Type wide, Operand &operand, DataType &type) {
  constexpr DataType types[] = {DataType::BF16, DataType::F16, DataType::F32};
  const auto *found = llvm::find_if(types, [&](DataType known) {
    return typeOf(op.getContext(), known) == wide;
  });
  if (found == std::end(types))
    return op.emitOpError()
           << "converts " << wide << ", but takes only bf16, f16 and f32";
  type = *found;
  MLIRContext *context = op.getContext();
  smm::ScalingAttr scaling = op.getScaling();
  for (const Operand &kind : operandKinds()) {
    operand = kind;
    operand.globalScale = scaling.getGlobal();
    if (scaling.getSwizzled())
      operand.scaleLayout = ScaleLayout::Swizzled;
    if (typeOf(context, operand.element) == op.getElement() &&
        scalingOf(context, operand) == scaling)
      return success();
  }
  return op.emitOpError() << "has " << op.getElement() << " with " << scaling
                          << ", which no GEMM takes; `scalemm pairs` lists "
                             "the operands";
}

FailureOr<Job> read(smm::QuantizeOp op) {
  Quantization job = {.squareBlocks = op.getSquareBlocks(),
                      .powerOfTwo = op.getPowerOfTwo(),
                      .staticScale = op.getStaticScale()};
  auto axes = orDiagnose(op, parseAxes(op.getAxes().value_or("rows")));
  auto rounding =
      orDiagnose(op, parseRounding(op.getRounding().value_or("floor")));
  if (failed(axes) || failed(rounding) ||
      failed(readTypes(op, op.getSource(), job.operand, job.source)))
    return failure();
  job.axes = *axes;
  job.rounding = *rounding;
  return Job(job);
}

FailureOr<Job> read(Operation *op) {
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
  if (const auto *swizzle = std::get_if<Swizzle>(&job)) {
    smm::SwizzleOp::create(b, nowhere, entryOf(Step::Swizzle),
                           swizzle->inverse);
  } else if (const auto *inverse = std::get_if<Dequantization>(&job)) {
    smm::DequantizeOp::create(b, nowhere, entryOf(Step::Dequantize),
                              typeOf(context, inverse->operand.element),
                              scalingOf(context, inverse->operand),
                              typeOf(context, inverse->output));
  } else {
    const auto &cast = std::get<Quantization>(job);
    smm::QuantizeOp::create(
        b, nowhere, "scalemm", typeOf(context, cast.source),
        typeOf(context, cast.operand.element), scalingOf(context, cast.operand),
        b.getStringAttr(toString(cast.axes)),
        b.getStringAttr(toString(cast.rounding)), cast.squareBlocks,
        cast.powerOfTwo, cast.staticScale, /*step=*/nullptr);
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

} // namespace scalemm::quant
