#include "compiler/quantize/Ops.h"

#include "compiler/passes/Gemm.h"
#include "compiler/problem/Legality.h"
#include "mlir/IR/Builders.h"

using namespace mlir;

namespace scalemm::quant {
namespace {

Type elementType(Builder b, const Operand &operand) {
  Type types[] = {b.getType<Float8E4M3FNType>(), b.getType<Float8E5M2Type>(),
                  b.getType<Float4E2M1FNType>()};
  return types[static_cast<int>(operand.element)];
}

smm::ScalingAttr scalingAttribute(Builder b, const Operand &operand) {
  Type types[] = {b.getF32Type(), b.getType<Float8E8M0FNUType>(),
                  b.getType<Float8E4M3FNType>()};
  auto [rows, k, type] = scaleBlock(operand.scaling);
  return b.getAttr<smm::ScalingAttr>(
      rows, k, types[static_cast<int>(type)],
      operand.scaleLayout == ScaleLayout::Swizzled, operand.globalScale);
}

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
  Builder b(op);
  smm::ScalingAttr scaling = op.getScaling();
  for (const Operand &kind : operandKinds()) {
    operand = kind;
    operand.globalScale = scaling.getGlobal();
    if (scaling.getSwizzled())
      operand.scaleLayout = ScaleLayout::Swizzled;
    if (elementType(b, operand) == op.getElement() &&
        scalingAttribute(b, operand) == scaling)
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
  Location nowhere = b.getUnknownLoc();
  if (const auto *swizzle = std::get_if<Swizzle>(&job)) {
    smm::SwizzleOp::create(b, nowhere, entryOf(Step::Swizzle),
                           swizzle->inverse);
  } else if (const auto *inverse = std::get_if<Dequantization>(&job)) {
    smm::DequantizeOp::create(b, nowhere, entryOf(Step::Dequantize),
                              elementType(b, inverse->operand),
                              scalingAttribute(b, inverse->operand),
                              typeOf(b.getContext(), inverse->output));
  } else {
    const auto &cast = std::get<Quantization>(job);
    smm::QuantizeOp::create(
        b, nowhere, "scalemm", typeOf(b.getContext(), cast.source),
        elementType(b, cast.operand), scalingAttribute(b, cast.operand),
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
