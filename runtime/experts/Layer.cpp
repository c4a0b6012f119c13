#include "runtime/experts/Layer.h"

#include "compiler/problem/Hardware.h"
#include "compiler/problem/Legality.h"
#include "compiler/schedule/Layer.h"
#include "runtime/formats/Recipes.h"
#include "llvm/Support/MathExtras.h"

using llvm::Expected;
using llvm::StringRef;

namespace scalemm {
namespace {

/// From so many rows to an expert, the first product quantises its own result.
/// With fewer, it is quicker with the weights along the MMA's rows.
constexpr int64_t leastFusedRows = 4;

/// What the layer's kernels compute.
struct Steps {
  quant::Dispatch dispatch;
  Problem gateUp, down;
  /// Between the products, unless the first leaves its result ready.
  std::optional<Quantization> cast;
  quant::Combine combine;
};

Expected<Quantization> inputCastOf(const ExpertLayer &layer) {
  Element wide = layer.type == DataType::F16 ? Element::F16 : Element::BF16;
  Operand operand = layer.inputs.value_or(Operand{wide, Scaling::None});
  SCALEMM_ASSIGN(Quantization cast,
                 quant::inputCast(operand, quant::hasTensorScale(operand)));
  cast.source = layer.type;
  return cast;
}

Expected<Steps> stepsOf(const ExpertLayer &layer, Arch arch, int64_t rows) {
  if (layer.gate.layout == GateLayout::None)
    return makeError("the layer's gate has no layout, but gateUp holds both "
                     "projections; say whether as halves or interleaved");
  SCALEMM_TRY(checkExtent("the intermediate size", layer.intermediate));
  SCALEMM_ASSIGN(Quantization cast, inputCastOf(layer));
  auto weightsIf = [&](bool used) {
    return used ? std::optional(layer.weightType) : std::nullopt;
  };
  Problem shared = {.a = cast.operand,
                    .output = layer.type,
                    .grouping = Grouping::Routed,
                    .groups = layer.experts};
  shared.expectedM = roundedM(shared, rows);
  Steps steps = {{cast, layer.experts, layer.topK, layer.wideIds,
                  weightsIf(layer.weighsInput)},
                 shared,
                 shared,
                 std::nullopt,
                 {layer.type, layer.topK, weightsIf(!layer.weighsInput)}};
  Problem &first = steps.gateUp, &second = steps.down;
  first.b = layer.gateUp;
  first.n = 2 * layer.intermediate;
  first.k = second.n = layer.hidden;
  first.bias = layer.gateUpBias;
  first.activation = layer.activation;
  first.gate = layer.gate;
  second.b = layer.down;
  second.k = layer.intermediate;
  second.bias = layer.downBias;
  SCALEMM_TRY(quant::checkJob(steps.dispatch));
  SCALEMM_TRY(quant::checkJob(steps.combine));
  SCALEMM_ASSIGN(Placement placement,
                 withContext("gateUp", checkProblem(first, arch)));
  SCALEMM_TRY(withContext("down", checkProblem(second, arch).takeError()));
  if (isWide(cast.operand))
    return steps;

  Problem fused = first;
  fused.quantizedOutput = cast.operand;
  fused.output = Problem().output;
  if (!placement.decodes() &&
      shared.expectedM >= leastFusedRows * layer.experts &&
      !errorToBool(checkProblem(fused, arch).takeError()))
    first = fused;
  else
    steps.cast = cast;
  return steps;
}

/// An operand in the workspace.
struct Placed {
  void *data = nullptr;
  ScaleBuffer scales = {};
};

/// The workspace's parts, from `start`. None shrinks as tokens are added.
class Parts {
public:
  Parts(const Steps &steps, int64_t rows, void *start)
      : start(reinterpret_cast<uintptr_t>(start)) {
    const Operand &operand = steps.gateUp.a;
    int64_t hidden = steps.gateUp.k, intermediate = steps.down.k;
    offsets = take<int32_t>(steps.down.groups);
    rowOfSlot = take<int32_t>(rows);
    // The tokens' rows are spent by the time that their results are written.
    results = take<int16_t>(rows * hidden);
    tokens = {results, takeScales(operand, rows, hidden)};
    gated = take<int16_t>(rows * intermediate);
    middle = {isWide(operand) ? static_cast<void *>(gated)
                              : take<int8_t>(rows * intermediate),
              takeScales(operand, rows, intermediate)};
  }

  int32_t *offsets, *rowOfSlot;
  void *results, *gated;
  Placed tokens, middle;
  size_t bytes = 0;

private:
  template <typename T>
  T *take(int64_t count) {
    uintptr_t address = start + bytes;
    bytes += llvm::alignTo(count * sizeof(T), workspaceAlignment);
    return reinterpret_cast<T *>(address);
  }

  ScaleBuffer takeScales(const Operand &operand, int64_t rows, int64_t k) {
    if (isWide(operand))
      return {};
    ScaleShape shape = scaleShape(operand.scaling, rows, k);
    int size = byteSize(scaleBlock(operand).type);
    ScaleBuffer scales = {
        .data = take<int8_t>(shape.rows * shape.columns * size),
        .global = operand.globalScale ? take<float>(rows) : nullptr};
    // A tile's scales for one K block then share a few cache lines.
    if (operand.scaling == Scaling::Block1x128) {
      scales.rowStride = 1;
      scales.kStride = rows;
    }
    return scales;
  }

  uintptr_t start;
};

class Call {
public:
  Call(const Steps &steps, const ExpertArguments &arguments, void *workspace)
      : steps(steps), arguments(arguments), input(steps.gateUp.a),
        rows(arguments.tokens * steps.dispatch.topK),
        parts(steps, rows, workspace) {}

  llvm::Error check();
  llvm::Error launch(KernelSource &kernels, void *stream);

private:
  Arguments product(const ExpertWeights &weights, const Placed &from,
                    void *to) const;
  llvm::Error bindRouting();
  llvm::Error checkApartFrom(const Span &workspace, Bindings &bindings,
                             llvm::ArrayRef<Argument> given) const;

  const Steps &steps;
  const ExpertArguments &arguments;
  const Operand &input;
  int64_t rows;
  Parts parts;
  Arguments first, second;
  Bindings dispatch, combine;
};

Arguments Call::product(const ExpertWeights &weights, const Placed &from,
                        void *to) const {
  Scales scales = from.scales;
  if (weights.inputScale && input.globalScale)
    scales.global = weights.inputScale;
  else if (weights.inputScale)
    scales.data = weights.inputScale;
  return {.m = rows,
          .a = {from.data},
          .aScales = scales,
          .b = weights.data,
          .bScales = weights.scales,
          .d = {to},
          .bias = weights.bias,
          .offsets = parts.offsets};
}

llvm::Error Call::bindRouting() {
  using enum Argument;
  using hardware::vectorBytes;
  const quant::Dispatch &job = steps.dispatch;
  int64_t tokens = arguments.tokens, hidden = steps.gateUp.k;
  int idBytes = job.wideIds ? 8 : 4;
  int weightBytes =
      byteSize(job.weights ? *job.weights : *steps.combine.weights);
  auto matrix = [&](StringRef name, const void *data, int64_t height,
                    std::optional<int64_t> stride = std::nullopt) {
    return TensorView{name, data, height, hidden, 2, vectorBytes, stride};
  };
  auto list = [](StringRef name, const void *data, int64_t count, int unit) {
    return TensorView{name, data, 1, count, unit, unit};
  };
  if (arguments.x.groupStride || arguments.y.groupStride)
    return makeError(
        "x or y has a group stride, but is no stack; leave it out");
  TensorView y = matrix("y", arguments.y.data, tokens, arguments.y.rowStride);
  y.distinct = true;
  SCALEMM_ASSIGN(TensorView scales,
                 scaleView("scales", input, parts.tokens.scales, rows, hidden));
  const std::pair<Span &, TensorView> views[] = {
      {dispatch[Source],
       matrix("x", arguments.x.data, tokens, arguments.x.rowStride)},
      {dispatch[Ids], list("ids", arguments.ids, rows, idBytes)},
      {dispatch[Weight], list("weights", arguments.weights, rows, weightBytes)},
      {dispatch[StaticScale],
       list("gateUp.inputScale", arguments.gateUp.inputScale,
            job.cast.staticScale, sizeof(float))},
      {dispatch[Offsets],
       list("offsets", parts.offsets, job.experts, sizeof(int32_t))},
      {dispatch[Rows], list("rows", parts.rowOfSlot, rows, sizeof(int32_t))},
      {dispatch[A],
       {"tokens", parts.tokens.data, rows,
        hidden * elementBits(input.element) / 8, 1, 1}},
      {dispatch[AScale], scales},
      {dispatch[AGlobalScale],
       list("global scales", parts.tokens.scales.global,
            input.globalPerRow ? rows : 0, sizeof(float))},
      {combine[Source], matrix("results", parts.results, rows)},
      {combine[D], y}};
  for (const auto &[span, view] : views)
    SCALEMM_TRY(locate(view, span));
  combine[Rows] = dispatch[Rows];
  combine[Weight] = dispatch[Weight];
  dispatch.sizes = combine.sizes = {tokens, hidden};
  return llvm::Error::success();
}

llvm::Error Call::checkApartFrom(const Span &workspace, Bindings &bindings,
                                 llvm::ArrayRef<Argument> given) const {
  for (Argument argument : given) {
    SCALEMM_TRY(checkApart(workspace, bindings[argument]));
    if (argument != Argument::D && argument != Argument::Source)
      SCALEMM_TRY(
          checkApart(combine.spans[size_t(Argument::D)], bindings[argument]));
  }
  return llvm::Error::success();
}

llvm::Error Call::check() {
  using enum Argument;
  for (auto [name, weights] :
       {std::pair{"gateUp", &arguments.gateUp}, {"down", &arguments.down}})
    if (bool(weights->inputScale) != steps.dispatch.cast.staticScale)
      return makeError("{0}.inputScale is {1}, but the inputs are {2}; give it "
                       "just for e4m3:tensor, e5m2:tensor, or nv with one "
                       "global scale",
                       name, weights->inputScale ? "given" : "null",
                       inFull(input));
  bool fused = steps.gateUp.quantizedOutput.has_value();
  first = product(arguments.gateUp, parts.tokens,
                  fused ? parts.middle.data : parts.gated);
  second = product(arguments.down, parts.middle, parts.results);
  if (fused) {
    first.dScales = parts.middle.scales;
    first.dScales.global = const_cast<float *>(arguments.down.inputScale);
  }

  Span workspace;
  SCALEMM_TRY(
      locateWorkspace({parts.offsets, parts.bytes}, parts.bytes, workspace));
  SCALEMM_TRY(bindRouting());
  SCALEMM_TRY(
      checkApartFrom(workspace, dispatch, {Source, Ids, Weight, StaticScale}));
  SCALEMM_TRY(checkApartFrom(workspace, combine, {D}));
  for (auto [name, problem, given] :
       {std::tuple{"gateUp", &steps.gateUp, &first},
        {"down", &steps.down, &second}}) {
    Bindings bindings;
    SCALEMM_TRY(withContext(name, bindArguments(*problem, *given, bindings)));
    SCALEMM_TRY(withContext(
        name, checkApartFrom(workspace, bindings,
                             {B, BScale, BGlobalScale, BZero, Bias})));
  }
  return llvm::Error::success();
}

llvm::Error Call::launch(KernelSource &kernels, void *stream) {
  SCALEMM_ASSIGN(const quant::Kernels *scatter, kernels.find(steps.dispatch));
  SCALEMM_ASSIGN(const Launcher *gateUp, kernels.find(steps.gateUp));
  SCALEMM_ASSIGN(const Launcher *down, kernels.find(steps.down));
  SCALEMM_ASSIGN(const quant::Kernels *sum, kernels.find(steps.combine));
  SCALEMM_TRY(scatter->enqueue(dispatch, stream));
  SCALEMM_TRY(withContext("gateUp", gateUp->launch(first, stream)));
  if (steps.cast) {
    SCALEMM_ASSIGN(const quant::Kernels *cast, kernels.find(*steps.cast));
    SCALEMM_TRY(cast->launch<Quantization>(
        QuantizeArguments{.rows = rows,
                          .columns = steps.down.k,
                          .source = {parts.gated},
                          .data = {parts.middle.data},
                          .scales = parts.middle.scales,
                          .staticScale = arguments.down.inputScale},
        stream));
  }
  SCALEMM_TRY(withContext("down", down->launch(second, stream)));
  return sum->enqueue(combine, stream);
}

/// The slots of so many tokens.
Expected<int64_t> rowsOf(const ExpertLayer &layer, int64_t tokens) {
  SCALEMM_TRY(checkExtent("the number of tokens", tokens));
  int64_t rows = tokens * std::clamp<int64_t>(layer.topK, 0, quant::mostSlots);
  SCALEMM_TRY(checkExtent("tokens times topK", rows));
  return rows;
}

} // namespace

Expected<size_t> expertWorkspace(const ExpertLayer &layer, Arch arch,
                                 int64_t tokens) {
  SCALEMM_ASSIGN(int64_t rows, rowsOf(layer, tokens));
  SCALEMM_ASSIGN(Steps steps, stepsOf(layer, arch, rows));
  return Parts(steps, rows, nullptr).bytes;
}

llvm::Error launchExperts(const ExpertLayer &layer,
                          const ExpertArguments &arguments, Arch arch,
                          KernelSource &kernels, void *stream) {
  SCALEMM_ASSIGN(int64_t rows, rowsOf(layer, arguments.tokens));
  SCALEMM_TRY(checkExtent("expectedRows", arguments.expectedRows));
  SCALEMM_ASSIGN(
      Steps steps,
      stepsOf(layer, arch,
              arguments.expectedRows ? arguments.expectedRows : rows));
  if (rows == 0)
    return llvm::Error::success();
  size_t needed = Parts(steps, rows, nullptr).bytes;
  Span given;
  SCALEMM_TRY(locateWorkspace(arguments.workspace, needed, given));
  std::shared_ptr<void> borrowed;
  if (!arguments.workspace.data) {
    SCALEMM_ASSIGN(const quant::Kernels *any, kernels.find(steps.combine));
    SCALEMM_TRY(
        withContext("taking a workspace, as none was given",
                    any->device().borrow(needed, stream).moveInto(borrowed)));
  }
  Call call(steps, arguments,
            borrowed ? borrowed.get() : arguments.workspace.data);
  SCALEMM_TRY(call.check());
  return call.launch(kernels, stream);
}

} // namespace scalemm
