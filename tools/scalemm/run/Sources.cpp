#include "tools/scalemm/run/Sources.h"

#include "compiler/problem/Legality.h"
#include "runtime/quantize/Host.h"
#include "tools/scalemm/common/Options.h"
#include "tools/scalemm/common/Terminal.h"

using llvm::Error;
using llvm::Expected;

namespace scalemm::cli {

/// What the layer makes of activations that it may leave `asTheyAre`, or not.
static std::string inputOf(const checkpoint::LoadedLayer &layer,
                           std::optional<Operand> asTheyAre = std::nullopt,
                           bool scaled = false) {
  Operand usual = quant::usualInput(layer.operand, !layer.inputScale.empty());
  if (scaled && layer.operand.scaling == Scaling::Tensor)
    usual.scaling = Scaling::Tensor;
  Operand input = scaled ? usual : layer.input.value_or(usual);
  return toString(isWide(input) ? asTheyAre.value_or(usual) : input);
}

Error RunSources::open(const RunOptions &options) {
  if (!options.checkpoint)
    return Error::success();
  std::optional<checkpoint::Layout> layout;
  SCALEMM_TRY(
      parseOption("--layout", options.layout, checkpoint::parseLayout, layout));
  SCALEMM_ASSIGN(shards, checkpoint::Shards::open(*options.checkpoint));
  SCALEMM_ASSIGN(checkpoint::LoadedLayer loaded,
                 checkpoint::loadLayer(checkpoint::findLayers(shards, layout),
                                       options.layer.value_or(""),
                                       options.expert));
  llvm::for_each(loaded.warnings, warnOnce);
  layer = std::move(loaded);
  return Error::success();
}

Expected<Problem> RunSources::parse(GemmOptions options,
                                    const StoredTensors &tensors) const {
  if (!layer)
    return parseGemmOptions(options);
  std::string kind = toString(layer->operand);
  options.b = options.b.value_or(kind);
  std::optional<Operand> asItIs;
  if (auto a = tensors.find("a");
      a != tensors.end() && a->second.floatType() && !options.scaleLayout)
    asItIs = quant::asOperand(*a->second.floatType());
  options.a =
      options.a.value_or(inputOf(*layer, asItIs, tensors.contains("a_scale")));
  SCALEMM_ASSIGN(Problem problem, parseGemmOptions(options));
  if (toString(problem.b) != kind)
    return makeError("--b is {0}, but the layer is {1}; leave --b out",
                     toString(problem.b), kind);
  // The layout is that of `a` alone, to be refused if it can have none.
  problem.a.scaleLayout =
      std::max(problem.a.scaleLayout, problem.b.scaleLayout);
  problem.b = layer->operand;
  return problem;
}

void RunSources::add(StoredTensors &tensors, const std::string &name,
                     const Operand &operand, int64_t rows, int64_t k,
                     Parts parts) {
  ScaleShape shape = scaleShape(operand.scaling, rows, k);
  if (operand.scaleLayout == ScaleLayout::Swizzled)
    shape = {1, swizzledBytes(shape)};
  tensors[name] = {"U8", {rows, quant::dataBytes(operand, 1, k)}, parts.data};
  tensors[name + "_scale"] = {
      hasNarrowScales(operand) ? "U8" : dtypeOf(operand.scaleType),
      {shape.rows, shape.columns},
      parts.scales};
  if (operand.globalScale)
    tensors[name + "_global_scale"] = {
        "F32", {operand.globalPerRow ? rows : 1}, parts.globalScale};
  if (operand.zeroPoints)
    tensors[name + "_zero"] = {
        "U8", {shape.rows, shape.columns}, parts.zeroPoints};
}

Error RunSources::addLayer(StoredTensors &tensors) const {
  auto taken = [](llvm::StringRef name) {
    return makeError("it has a tensor {0}, but that comes from the layer; "
                     "remove it, or leave --checkpoint out",
                     name);
  };
  for (llvm::StringRef name : {"b", "b_scale", "b_global_scale", "b_zero"})
    if (tensors.contains(name))
      return taken(name);
  add(tensors, "b", layer->operand, layer->n, layer->k,
      {layer->data, layer->scales, layer->globalScale, layer->zeroPoints});
  if (!layer->biasType)
    return Error::success();
  StoredTensor bias = {dtypeOf(*layer->biasType), {layer->n}, layer->bias};
  // A copy of the layer's own contradicts nothing.
  const auto &[entry, isNew] = tensors.try_emplace("bias", bias);
  if (!isNew &&
      (!entry->second.floatType() || entry->second.widened() != bias.widened()))
    return taken("bias");
  return Error::success();
}

/// For a layer whose columns are in act-order.
Error RunSources::reorderA(StoredTensors &tensors, const Operand &operand) {
  StoredTensor &a = tensors["a"];
  size_t size = a.floatType() ? byteSize(*a.floatType()) : 1;
  if (!a.floatType() &&
      (scaleBlock(operand.scaling).k || operand.order == Order::MNMajor))
    return makeError(
        "the layer reorders a's columns, so a must be unquantised, "
        "or K-major with tensor or row scales");
  // Another shape gets a better complaint later.
  if (a.shape.size() != 2 || a.shape[1] != layer->k)
    return Error::success();
  for (size_t row = 0; row < a.bytes.size(); row += layer->k * size)
    for (int32_t column : layer->inputOrder)
      aReordered += a.bytes.substr(row + column * size, size);
  a.bytes = aReordered;
  return Error::success();
}

Error RunSources::quantizeA(StoredTensors &tensors, Operand operand) {
  const StoredTensor &a = tensors["a"];
  if (a.shape.size() != 2 || a.shape[0] >= extentLimit)
    return makeError("a is {0}, but must be [M, K], with M below {1}",
                     a.describe(), extentLimit);
  if (tensors.contains("a_global_scale"))
    return makeError("a is {0}, and so gets its scales here, but there is an "
                     "a_global_scale; remove it",
                     a.describe());
  auto b = tensors.find("b");
  bool cutsK = tensors.contains("offsets") && b != tensors.end() &&
               b->second.shape.size() == 2;
  if (cutsK &&
      (operand.scaling == Scaling::NV || !scaleBlock(operand.scaling).k))
    return makeError("a is {0} and offsets cuts K, so each group needs {1} "
                     "scales of its own; quantise each, and give a_scale",
                     a.describe(), toString(operand));
  int64_t m = a.shape[0], k = a.shape[1];
  if (k != 0)
    SCALEMM_TRY(
        checkProblem({.a = operand, .b = operand, .n = 1, .k = k}, Arch::Sm100a)
            .takeError());
  operand.globalScale = operand.scaling == Scaling::NV;
  std::optional<float> staticScale;
  if (layer && !layer->inputScale.empty()) {
    std::string calibrated = inputOf(*layer);
    if (toString(operand) == calibrated)
      std::memcpy(&staticScale.emplace(), layer->inputScale.data(),
                  sizeof(float));
    else
      note("warning: the layer's static input scale is for " + calibrated +
           ", and is not used");
  }
  operand.globalPerRow = operand.globalScale && !staticScale;
  note("quantising a to " + toString(operand) +
       (staticScale ? ", with the layer's static scale" : ""));
  quant::Quantized result = quant::quantizeOnHost(
      {a.bytes, *a.floatType(), m, k}, {.operand = operand,
                                        .rounding = ScaleRounding::Rceil,
                                        .staticScale = staticScale});
  aData = std::move(result.data);
  aScales = std::move(result.scales);
  aGlobalScale = std::move(result.globalScale);
  add(tensors, "a", operand, m, k, {aData, aScales, aGlobalScale});
  return Error::success();
}

Error RunSources::complete(StoredTensors &tensors, const Operand &a) {
  if (layer)
    SCALEMM_TRY(addLayer(tensors));
  auto found = tensors.find("a");
  if (found == tensors.end())
    return Error::success();
  if (layer && !layer->inputOrder.empty())
    SCALEMM_TRY(reorderA(tensors, a));
  if (found->second.floatType() && !tensors.contains("a_scale") && !isWide(a))
    return quantizeA(tensors, a);
  if (layer && !layer->inputScale.empty())
    note(llvm::formatv("a {0}, so the layer's static input scale is not used",
                       isWide(a) ? "is read as it is"
                                 : "comes with its own scales"));
  return Error::success();
}

} // namespace scalemm::cli
