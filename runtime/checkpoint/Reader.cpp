#include "runtime/checkpoint/Reader.h"

#include "compiler/problem/Legality.h"
#include "runtime/support/Text.h"
#include "runtime/support/Try.h"

using namespace llvm;

namespace scalemm::checkpoint {

using enum Family::Trait;

constexpr const char *loadable =
    "scalemm loads FP8, FP4, and packed FP6 and INT4 weights only, so "
    "quantise the original model to one of those";

std::string Reader::scaleName() const {
  return (match.stem() + match.family->scale).str();
}

std::string Reader::globalScaleName() const {
  return (match.stem() + match.family->globalScale).str();
}

Error Reader::mismatch(const Twine &tensor, const Twine &need) const {
  return makeError("{0} is {1}, but must be {2}", inQuotes(tensor.str()),
                   shards.find(tensor)->describe(), need.str());
}

Expected<const StoredTensor *> Reader::require(const Twine &tensor) const {
  if (const StoredTensor *found = shards.find(tensor))
    return found;
  if (std::string loss = shards.describeLoss(tensor.str()); !loss.empty())
    return makeError("{0}", loss);
  if (!shards.gap.empty())
    return makeError("there is no {0}, and {1}; download that shard",
                     inQuotes(tensor.str()), shards.gap);
  return makeError("there is no {0}; if it is in another shard, give the index "
                   "or the folder",
                   inQuotes(tensor.str()));
}

/// Models stack experts as [experts, N, K] or as [experts, K, N], under the
/// same names. But gate_up_proj is 2I x H and down_proj H x I, which tells.
Error Reader::orientExperts(PackedUnit unit) {
  // A dtype that is not known lets any extent through.
  auto extent = [](int64_t value) { return std::min(value, extentLimit); };
  auto elementsIn = [&](int64_t width) {
    return extent(width) * unit.elements / unit.bytes;
  };
  ArrayRef<int64_t> own = layer.data->shape;
  bool isDown = match.tensor.contains("down_proj");
  auto [head, tail] =
      match.tensor.rsplit(isDown ? "down_proj" : "gate_up_proj");
  const StoredTensor *twin =
      shards.find(head + (isDown ? "gate_up_proj" : "down_proj") + tail);
  auto fits = [&](bool transposed) {
    auto rows = [&](ArrayRef<int64_t> shape) {
      return extent(shape[transposed ? 2 : 1]);
    };
    auto k = [&](ArrayRef<int64_t> shape) {
      return elementsIn(shape[transposed ? 1 : 2]);
    };
    if (twin && twin->shape.size() == 3 && twin->dtype == layer.data->dtype) {
      ArrayRef<int64_t> up = isDown ? twin->shape : layer.data->shape;
      ArrayRef<int64_t> down = isDown ? layer.data->shape : twin->shape;
      return k(up) == rows(down) && rows(up) == 2 * k(down);
    }
    return (isDown ? rows(own) : k(own)) == hiddenSize;
  };
  if (fits(false) != fits(true)) {
    layer.transposed = fits(true);
    return Error::success();
  }
  // A wrong guess about another shape fails on the input's K.
  if (own[1] == own[2] || elementsIn(own[1]) == own[2] ||
      own[1] == elementsIn(own[2]))
    return makeError("{0} may be [experts, N, K] or [experts, K, N]; keep "
                     "gate_up_proj and down_proj together, whose shapes tell",
                     inQuotes(match.tensor));
  layer.transposed = match.family->has(Transposed);
  layer.warnings.push_back(formatv(
      "{0} is taken as [experts, {1}], but no other shape confirms that",
      inQuotes(match.tensor), layer.transposed ? "K, N" : "N, K"));
  return Error::success();
}

Error Reader::readElements() {
  const StoredTensor &data = *layer.data;
  const Family &family = *match.family;
  const StoredTensor *scales = shards.find(scaleName());
  bool wideScales = scales && scales->floatType();
  Element &element = layer.operand.element;
  Element stated =
      recorded ? recorded->element : declared.element.value_or(Element::E2M1);
  int statedBits = elementBits(stated);
  // No tool has a dtype for FP6, and older ComfyUI files have FP8 as bytes.
  if (data.dtype == "U8" &&
      (statedBits == 6 || (statedBits == 8 && !recorded && wideScales)))
    element = stated;
  else if (data.dtype == "U8" || data.dtype == "F4" ||
           (data.dtype == "I8" && family.has(SignedBytes) && !wideScales))
    element = Element::E2M1;
  else if (data.dtype == dtypeOf(Element::E5M2))
    element = Element::E5M2;
  else if (data.dtype == dtypeOf(Element::E4M3))
    element = Element::E4M3;
  else if (family.has(Integers) || StringRef(data.dtype).starts_with("I"))
    return makeError("{0} is {1}, which holds integers; {2}",
                     inQuotes(match.tensor), data.describe(), loadable);
  else
    return mismatch(match.tensor, "F8_E4M3 or F8_E5M2 [N, K], U8 [N, K/2] or "
                                  "F4 [N, K]");
  if (recorded && element != recorded->element)
    return mismatch(match.tensor, dtypeOf(recorded->element));

  // F4 has the same bytes as U8, and a shape that counts elements.
  PackedUnit unit(data.dtype == "F4" ? 8 : elementBits(element));
  std::vector<int64_t> shape = data.shape;
  if (any_of(shape, [](int64_t extent) { return extent >= extentLimit; }))
    return mismatch(match.tensor,
                    "below " + Twine(extentLimit) + " in each extent");
  if (family.has(Blocked)) {
    if (element != Element::E2M1 || shape.size() != 4 ||
        shape[3] * unit.elements != 32 || shape[2] >= extentLimit / 32)
      return mismatch(match.tensor,
                      "U8 [experts, N, K/32, 16] or F4 [experts, N, K/32, 32]");
    shape = {shape[0], shape[1], shape[2] * shape[3]};
  }
  // A convolution's weight may have three dimensions too.
  bool stacked = shape.size() == 3 && !recorded &&
                 (family.has(Blocked) || family.has(Stacked) ||
                  match.tensor.contains("expert"));
  if (shape.size() != 2U + stacked || (data.dtype == "F4" && shape.back() % 2))
    return mismatch(match.tensor, element == Element::E2M1
                                      ? "U8 [N, K/2] or F4 [N, K], with K even"
                                      : dtypeOf(element) + " [N, " +
                                            unit.describeWidth() + "]");
  if (stacked)
    layer.experts = shape[0];
  if (stacked && !family.has(Blocked))
    SCALEMM_TRY(orientExperts(unit));
  if (layer.transposed && data.dtype == "F4")
    return mismatch(match.tensor, "[experts, N, K], as it is packed along K");
  layer.n = shape[stacked + layer.transposed];
  int64_t width = shape[stacked + !layer.transposed];
  if (width % unit.bytes)
    return mismatch(match.tensor,
                    formatv("U8 [N, {0}], for {1}", unit.describeWidth(),
                            toString(element)));
  layer.k = width / unit.bytes * unit.elements;
  if (data.bytes.empty() && !recorded)
    return mismatch(match.tensor, "of at least one element");
  return Error::success();
}

Error Reader::readScalar(const Twine &tensor,
                         const StoredTensor *&scalar) const {
  scalar = shards.find(tensor);
  if (scalar && (!scalar->floatType() ||
                 (scalar->count() != 1 &&
                  !scalar->hasShape(layer.experts.value_or(1), 1))))
    return mismatch(tensor,
                    Twine("one F32, BF16 or F16 value") +
                        (layer.experts ? ", or one for each expert" : ""));
  return Error::success();
}

Error Reader::readGlobalScale() {
  std::string name = globalScaleName();
  if (layer.operand.scaling != Scaling::NV)
    return Error::success();
  if (recorded ? !recorded->globalScale
               : match.family->has(OneLevel) && !shards.find(name) &&
                     !shards.lost.contains(name)) {
    if (shards.find(name))
      layer.warnings.push_back(
          inQuotes(name) +
          " is not applied, since the recipe has no global scale");
    return Error::success();
  }
  SCALEMM_TRY(require(name).takeError());
  layer.operand.globalScale = true;
  return readScalar(name, layer.globalScale);
}

Error Reader::readInputScale() {
  for (StringRef part : match.family->inputScales) {
    if (part.empty() || layer.inputScale)
      continue;
    StringRef start = part.starts_with("_") ? match.stem() : match.prefix;
    SCALEMM_TRY(readScalar(start + part, layer.inputScale));
  }
  Input &input = layer.input = declared.input;
  if (!layer.inputScale && input.isStatic == true)
    layer.warnings.emplace_back(
        "the checkpoint declares static input scales, but a layer has none; "
        "its inputs are measured instead");
  // ModelOpt's blocks of 32 go with FP8 inputs, and those of 16 with NVFP4.
  bool isUnclear = !input.format && layer.operand.scaling == Scaling::NV &&
                   !layer.grid.matches(Scaling::NV);
  bool fitsFormat = !input.format || input.format->globalScale ||
                    input.format->scaling == Scaling::Tensor;
  if (layer.inputScale &&
      (input.isStatic == false || isUnclear || !fitsFormat)) {
    layer.warnings.emplace_back(
        "a layer's input scale is not applied, since the checkpoint declares "
        "no static input that scalemm has");
    layer.inputScale = nullptr;
  }
  return Error::success();
}

Error Reader::readBias() {
  std::string name = match.prefix + "bias";
  // PyTorch names a bias as its weight: in_proj_bias, or bias_ih_l0. That is
  // only a convention, so the shape has to bear it out.
  constexpr StringLiteral word = "weight";
  size_t at = match.layer.find(word, moduleOf(match.layer).size());
  if (at != std::string::npos && !shards.find(name)) {
    std::string twin =
        std::string(match.layer).replace(at, word.size(), "bias");
    const StoredTensor *bias = shards.find(twin);
    if (bias && bias->floatType() && bias->hasShape(1, layer.n))
      name = twin;
    else if (shards.lost.contains(twin))
      layer.warnings.push_back(shards.describeLoss(twin));
  }
  const StoredTensor *bias = layer.bias = shards.find(name);
  int64_t rows = layer.experts.value_or(1);
  if (bias && (!bias->floatType() || !bias->hasShape(rows, layer.n)))
    return mismatch(name,
                    formatv("F32, BF16 or F16 [{0}, {1}]; a weight that is "
                            "stored as [K, N] needs `quantize --transpose`",
                            rows, layer.n));
  return Error::success();
}

Error Reader::read() {
  const Family &family = *match.family;
  layer.data = shards.find(match.tensor);
  layer.method = declared.method;
  layer.reciprocal = family.has(Divisors);
  append_range(layer.warnings, declared.warnings);
  if (!declared.foreignType.empty())
    return makeError("{0} declares it as {1}; {2}", declared.method,
                     inQuotes(declared.foreignType), loadable);
  if (!declared.refusal.empty())
    return createStringError(Twine(declared.refusal));
  bool packed = layer.data->dtype == "I32" &&
                (family.has(Integers) || family.weight == ".weight_packed");
  packed |= layer.data->dtype == "U8" && declared.method == "modelopt" &&
            declared.element == Element::Int4;
  if (recorded ? isInteger(*recorded) : packed) {
    SCALEMM_TRY(readIntegers());
    SCALEMM_TRY(readInputScale());
    return readBias();
  }
  if (declared.element == Element::Int4)
    return makeError("{0} declares it as int4, but {1} is {2}, and not packed "
                     "in I32",
                     declared.method, inQuotes(match.tensor),
                     layer.data->describe());
  SCALEMM_TRY(readElements());
  SCALEMM_TRY(readScales());
  StringRef variant = layer.operand.scaling == Scaling::MX   ? family.mxName
                      : layer.operand.scaling == Scaling::NV ? family.nvName
                                                             : "";
  if (declared.method == "comfyui")
    variant = declared.method;
  layer.family = variant.empty() ? family.name : variant;
  SCALEMM_TRY(readGlobalScale());
  SCALEMM_TRY(readInputScale());
  return readBias();
}

} // namespace scalemm::checkpoint
