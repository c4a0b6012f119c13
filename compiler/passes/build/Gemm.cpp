#include "compiler/passes/build/Gemm.h"

#include "compiler/passes/build/Function.h"

using namespace mlir;

namespace scalemm {

FailureOr<Operand> operandOf(Operation *op, Type elementType,
                             smm::ScalingAttr attribute) {
  MLIRContext *context = op->getContext();
  std::optional<Element> element = elementOf(elementType);
  if (!element)
    return op->emitError() << "no target takes elements of " << elementType
                           << "; expected "
                           << llvm::map_to_vector(allElements(),
                                                  [](Element known) {
                                                    return mlirNameOf(known);
                                                  });
  Operand operand = {*element};
  operand.globalScale = attribute.getGlobal();
  if (attribute.getSwizzled())
    operand.scaleLayout = ScaleLayout::Swizzled;
  operand.zeroPoints = attribute.getZeros();
  operand.globalPerRow = attribute.getPerRow();
  if (isInteger(operand))
    operand.scaleType = findFormat(allDataTypes(), attribute.getScaleType())
                            .value_or(DataType::F32);
  for (Scaling scaling : allScalings()) {
    operand.scaling = scaling;
    if (scalingOf(context, operand) == attribute)
      return operand;
  }
  InFlightDiagnostic error = op->emitError() << "no target takes " << attribute
                                             << "; expected ";
  interleaveComma(allScalings(), error, [&](Scaling scaling) {
    error << scalingOf(context, {.scaling = scaling});
  });
  return error;
}

smm::ScalingAttr scalingOf(MLIRContext *context, const Operand &operand) {
  ScaleBlock block = scaleBlock(operand);
  Type type = operand.scaling == Scaling::None ? NoneType::get(context)
                                               : typeOf(context, block.type);
  return smm::ScalingAttr::get(context, block.rows, block.k, type,
                               operand.scaleLayout == ScaleLayout::Swizzled,
                               operand.globalScale, operand.zeroPoints,
                               operand.globalPerRow);
}

smm::GemmOp createGemm(OpBuilder &builder, const Problem &problem) {
  MLIRContext *context = builder.getContext();
  auto attributeOf = [&](std::optional<DataType> type) {
    return type ? TypeAttr::get(typeOf(context, *type)) : TypeAttr();
  };
  const std::optional<Operand> &quantized = problem.quantizedOutput;
  auto unlessNone = [&](auto value) {
    return int(value) ? builder.getStringAttr(toString(value)) : nullptr;
  };
  auto ofGate = [&](float Gate::*field) {
    float value = problem.gate.*field;
    return value != Gate().*field ? builder.getF32FloatAttr(value) : nullptr;
  };
  return smm::GemmOp::create(
      builder, builder.getUnknownLoc(), "scalemm_gemm",
      typeOf(context, problem.a.element), scalingOf(context, problem.a),
      typeOf(context, problem.b.element), scalingOf(context, problem.b),
      problem.n, problem.k,
      quantized ? typeOf(context, quantized->element)
                : typeOf(context, problem.output),
      attributeOf(problem.bias), attributeOf(problem.c), problem.deviceAlpha,
      problem.fastAccum,
      problem.expectedM ? builder.getI64IntegerAttr(problem.expectedM)
                        : nullptr,
      /*arch=*/nullptr, /*lhs_site=*/nullptr, /*rhs_site=*/nullptr,
      /*schedule=*/nullptr, /*transposed=*/false,
      problem.a.order == Order::MNMajor, problem.b.order == Order::MNMajor,
      unlessNone(problem.activation),
      problem.function ? FlatSymbolRefAttr::get(context, functionName)
                       : nullptr,
      problem.resultScale, /*step=*/nullptr, problem.varyingK,
      unlessNone(problem.grouping),
      problem.groups ? builder.getI64IntegerAttr(problem.groups) : nullptr,
      unlessNone(problem.gate.layout), ofGate(&Gate::limit),
      ofGate(&Gate::slope), ofGate(&Gate::offset),
      quantized ? scalingOf(context, *quantized) : nullptr);
}

FailureOr<Problem> problemOf(smm::GemmOp gemm) {
  FailureOr<Operand> a =
      operandOf(gemm, gemm.getLhsElement(), gemm.getLhsScaling());
  if (failed(a))
    return failure();
  FailureOr<Operand> b =
      operandOf(gemm, gemm.getRhsElement(), gemm.getRhsScaling());
  if (failed(b))
    return failure();
  a->order = gemm.getLhsMnMajor() ? Order::MNMajor : Order::KMajor;
  b->order = gemm.getRhsMnMajor() ? Order::MNMajor : Order::KMajor;
  if (gemm.getTransposed())
    std::swap(a, b);
  // The verifier admits no others.
  auto dataTypeOf = [](Type type) { return *findFormat(allDataTypes(), type); };
  Problem problem{.a = *a,
                  .b = *b,
                  .n = int64_t(gemm.getN()),
                  .k = int64_t(gemm.getK()),
                  .expectedM = int64_t(gemm.getExpectedM().value_or(0)),
                  .deviceAlpha = gemm.getDeviceAlpha(),
                  .fastAccum = gemm.getFastAccum(),
                  .resultScale = gemm.getResultScale(),
                  .varyingK = gemm.getVaryingK(),
                  .groups = int64_t(gemm.getGroups().value_or(0))};
  FailureOr<Activation> activation =
      orDiagnose(gemm, parseActivation(gemm.getActivation().value_or("none")));
  FailureOr<Grouping> grouping =
      orDiagnose(gemm, parseGrouping(gemm.getGrouping().value_or("none")));
  FailureOr<GateLayout> gate =
      orDiagnose(gemm, parseGateLayout(gemm.getGate().value_or("none")));
  if (failed(activation) || failed(grouping) || failed(gate))
    return failure();
  problem.activation = *activation;
  problem.grouping = *grouping;
  problem.gate.layout = *gate;
  for (auto [given, field] : {std::pair{gemm.getGateLimit(), &Gate::limit},
                              {gemm.getGateSlope(), &Gate::slope},
                              {gemm.getGateOffset(), &Gate::offset}})
    if (given)
      problem.gate.*field = given->convertToFloat();
  if (smm::ScalingAttr scaling = gemm.getOutputScalingAttr()) {
    problem.quantizedOutput = operandOf(gemm, gemm.getOutput(), scaling);
    if (!problem.quantizedOutput)
      return failure();
  } else {
    problem.output = dataTypeOf(gemm.getOutput());
  }
  if (gemm.getBias())
    problem.bias = dataTypeOf(*gemm.getBias());
  if (gemm.getC())
    problem.c = dataTypeOf(*gemm.getC());
  return problem;
}

smm::GemmOp gemmOf(tile::KernelOp kernel) {
  return SymbolTable::lookupNearestSymbolFrom<smm::GemmOp>(
      kernel, kernel.getEntryAttr());
}

FailureOr<Plan> planOf(tile::KernelOp kernel) {
  if (smm::GemmOp gemm = gemmOf(kernel))
    return planOf(gemm);
  return kernel.emitOpError()
         << "computes " << kernel.getEntryAttr()
         << ", but the module has no smm.gemm of that name";
}

void eraseGemmOf(tile::KernelOp kernel) {
  gemmOf(kernel).erase();
  // Functions may serve several gemms, so they go with the last.
  if (kernel->getBlock()->getOps<smm::GemmOp>().empty())
    for (auto function :
         llvm::to_vector(kernel->getBlock()->getOps<smm::FunctionOp>()))
      function.erase();
}

FailureOr<Arch> archOf(smm::GemmOp gemm) {
  if (!gemm.getArch() || !gemm.getLhsSite() || !gemm.getRhsSite())
    return gemm.emitOpError("has no arch or sites; run smm-place-scales first");
  return orDiagnose(gemm, parseArch(*gemm.getArch()));
}

FailureOr<Plan> planOf(smm::GemmOp gemm) {
  FailureOr<Arch> arch = archOf(gemm);
  if (failed(arch))
    return failure();
  if (!gemm.getSchedule())
    return gemm.emitOpError("has no schedule; run smm-select-schedule first");
  FailureOr<Problem> problem = problemOf(gemm);
  if (failed(problem))
    return failure();
  FailureOr<Placement> placement =
      orDiagnose(gemm, checkProblem(*problem, *arch));
  if (failed(placement))
    return failure();
  StringRef lhs = toString(gemm.getTransposed() ? placement->b : placement->a);
  StringRef rhs = toString(gemm.getTransposed() ? placement->a : placement->b);
  if (*gemm.getLhsSite() != lhs || *gemm.getRhsSite() != rhs)
    return gemm.emitOpError()
           << "has sites " << *gemm.getLhsSite() << " and "
           << *gemm.getRhsSite() << ", but " << toString(*arch)
           << " applies these scales at " << lhs << " and " << rhs
           << "; run smm-place-scales again";
  FailureOr<Schedule> schedule =
      orDiagnose(gemm, parseSchedule(*gemm.getSchedule()));
  if (failed(schedule))
    return failure();
  FailureOr<Plan> plan =
      orDiagnose(gemm, Plan::make(*problem, *arch, *placement, *schedule));
  if (succeeded(plan))
    plan->folded = gemm.getStep() == foldedStep;
  return plan;
}

} // namespace scalemm
