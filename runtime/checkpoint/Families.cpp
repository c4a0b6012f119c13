#include "runtime/checkpoint/Families.h"

#include "compiler/problem/Formats.h"
#include "compiler/problem/Legality.h"
#include "runtime/Text.h"
#include "runtime/Try.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;

namespace scalemm::checkpoint {
namespace {

/// Fills in one layer. Each family is a method, given its elements' tensor.
class Reader {
public:
  Reader(const Shards &shards, StringRef name, StoredLayer &layer)
      : shards(shards), name(name), layer(layer) {}

  Error readOwn(StringRef tensor);
  Error readWeight(StringRef tensor);
  Error readPacked(StringRef tensor);
  Error readExperts(StringRef tensor);

private:
  Error mismatch(const Twine &tensor, const Twine &need) const;
  Expected<const StoredTensor *> require(const Twine &tensor) const;
  Error readElements(StringRef tensor, ArrayRef<Element> choices);
  Error readScales(const Twine &tensor, ArrayRef<Scaling> choices);
  Error readScalar(const Twine &tensor, const StoredTensor *&scalar) const;
  Error readGlobalScale(const Twine &tensor);
  Error readBias(const Twine &tensor);
  Error readRest(StringRef inputScale);

  const Shards &shards;
  StringRef name;
  StoredLayer &layer;
};

} // namespace

constexpr Element fp8Elements[] = {Element::E4M3, Element::E5M2};

static bool holdsFp4(const StoredTensor &tensor) {
  return tensor.dtype == "U8" || tensor.dtype == "F4";
}

Error Reader::mismatch(const Twine &tensor, const Twine &need) const {
  return makeError("{0} is {1}, but must be {2}", inQuotes(tensor.str()),
                   shards.find(tensor)->describe(), need.str());
}

Expected<const StoredTensor *> Reader::require(const Twine &tensor) const {
  if (const StoredTensor *found = shards.find(tensor))
    return found;
  return makeError("there is no {0}; if it is in another shard, give the index "
                   "or the folder",
                   inQuotes(tensor.str()));
}

Error Reader::readElements(StringRef tensor, ArrayRef<Element> choices) {
  const StoredTensor &data = *(layer.data = shards.find(tensor));
  // F4 has the same bytes as U8, and a shape that counts elements.
  bool nibbles = data.dtype == "F4";
  const Element *element = find_if(choices, [&](Element choice) {
    return nibbles ? choice == Element::E2M1 : data.dtype == dtypeOf(choice);
  });
  auto dtype = [](Element choice) { return dtypeOf(choice); };
  if (element == choices.end() || data.shape.size() != 2 ||
      (nibbles && data.shape[1] % 2))
    return mismatch(tensor, join(map_range(choices, dtype), " or ") +
                                (choices[0] == Element::E2M1
                                     ? " [N, K/2] or F4 [N, K], with K even"
                                     : " [N, K]"));
  if (std::max(data.shape[0], data.shape[1]) >= extentLimit)
    return mismatch(tensor, "below " + Twine(extentLimit) + " in each extent");
  layer.operand.element = *element;
  layer.n = data.shape[0];
  layer.k = nibbles ? data.shape[1] : data.shape[1] * 8 / elementBits(*element);
  return Error::success();
}

/// Takes the first scaling that fits. Where several do, they mean the same.
Error Reader::readScales(const Twine &tensor, ArrayRef<Scaling> choices) {
  SCALEMM_ASSIGN(layer.scales, require(tensor));
  const StoredTensor &scales = *layer.scales;
  ScaleType type = scaleBlock(choices[0]).type;
  bool wide = type == ScaleType::F32;
  std::string dtype = wide ? "F32, BF16 or F16" : dtypeOf(type);
  bool typed = wide ? scales.floatType().has_value()
                    : scales.dtype == dtype || scales.dtype == "U8";
  std::vector<std::string> shapes;
  for (Scaling scaling : choices) {
    ScaleShape shape = scaleShape(scaling, layer.n, layer.k);
    if (layer.operand.scaleLayout == ScaleLayout::Swizzled)
      shape = {1, swizzledBytes(shape)};
    // [1, 2] is not [2, 1]: that would take blocks of K for blocks of rows.
    bool fits = layer.operand.scaleLayout == ScaleLayout::Swizzled
                    ? scales.count() == shape.columns
                : scales.shape.size() == 2
                    ? scales.shape == std::vector{shape.rows, shape.columns}
                    : shape.columns == 1 && scales.hasShape(shape.rows, 1);
    if (typed && fits) {
      layer.operand.scaling = scaling;
      return Error::success();
    }
    shapes.push_back(formatv("[{0}, {1}]", shape.rows, shape.columns));
  }
  // As torch._scaled_mm takes them. With N = K they may be one for each column.
  if (typed && is_contained(choices, Scaling::Row) && layer.n != layer.k &&
      scales.shape == std::vector<int64_t>{1, layer.n}) {
    layer.operand.scaling = Scaling::Row;
    return Error::success();
  }
  return mismatch(tensor,
                  formatv("{0}, of shape {1}, for a {2} x {3} weight", dtype,
                          join(shapes, " or "), layer.n, layer.k));
}

Error Reader::readScalar(const Twine &tensor,
                         const StoredTensor *&scalar) const {
  scalar = shards.find(tensor);
  if (scalar && (!scalar->floatType() || scalar->count() != 1))
    return mismatch(tensor, "one F32, BF16 or F16 value");
  return Error::success();
}

Error Reader::readGlobalScale(const Twine &tensor) {
  SCALEMM_TRY(require(tensor).takeError());
  layer.operand.globalScale = true;
  return readScalar(tensor, layer.globalScale);
}

Error Reader::readBias(const Twine &tensor) {
  const StoredTensor *bias = layer.bias = shards.find(tensor);
  int64_t rows = layer.experts.value_or(1);
  if (bias && (!bias->floatType() || !bias->hasShape(rows, layer.n)))
    return mismatch(tensor,
                    formatv("F32, BF16 or F16 [{0}, {1}]; a weight that is "
                            "stored as [K, N] needs `quantize --transpose`",
                            rows, layer.n));
  return Error::success();
}

Error Reader::readRest(StringRef inputScale) {
  // Leaving one of these out would give a wrong product and no error.
  for (StringRef suffix :
       {".weight_zero_point", ".input_zero_point", ".weight_g_idx",
        ".pre_quant_scale", ".input_quantizer._pre_quant_scale"}) {
    const StoredTensor *extra = shards.find(name + suffix);
    if (extra && extra->bytes.find_first_not_of('\0') != StringRef::npos)
      return makeError("it has {0}, which scalemm cannot apply",
                       inQuotes((name + suffix).str()));
  }
  SCALEMM_TRY(readScalar(name + inputScale, layer.inputScale));
  return readBias(name + ".bias");
}

Error Reader::readOwn(StringRef tensor) {
  layer.family = "scalemm";
  SCALEMM_ASSIGN(Operand operand, shards.recordOf(tensor).read(tensor));
  layer.operand.scaleLayout = operand.scaleLayout;
  SCALEMM_TRY(readElements(tensor, operand.element));
  SCALEMM_TRY(readScales(tensor + "_scale", operand.scaling));
  if (operand.globalScale)
    SCALEMM_TRY(readGlobalScale(tensor + "_global_scale"));
  return readRest(".input_scale");
}

Error Reader::readWeight(StringRef tensor) {
  using enum Scaling;
  if (shards.find(tensor + "_global_scale"))
    return makeError("{0} multiplies in scalemm's files and divides in "
                     "compressed-tensors', and there is neither {1}NAME in the "
                     "metadata nor a tensor NAME{2} to tell; keep those when "
                     "copying tensors",
                     inQuotes((tensor + "_global_scale").str()), recipePrefix,
                     formatSuffix);
  if (shards.find(tensor + "_scale_inv")) {
    layer.family = "deepseek";
    SCALEMM_TRY(readElements(tensor, fp8Elements));
    SCALEMM_TRY(readScales(tensor + "_scale_inv", Block128x128));
  } else if (shards.find(tensor + "_scale_2") ||
             holdsFp4(*shards.find(tensor))) {
    layer.family = "modelopt-nvfp4";
    SCALEMM_TRY(readElements(tensor, Element::E2M1));
    SCALEMM_TRY(readScales(tensor + "_scale", NV));
    SCALEMM_TRY(readGlobalScale(tensor + "_scale_2"));
  } else {
    layer.family = "compressed-tensors-fp8";
    SCALEMM_TRY(readElements(tensor, fp8Elements));
    SCALEMM_TRY(readScales(tensor + "_scale", {Tensor, Row, Block128x128}));
  }
  return readRest(".input_scale");
}

Error Reader::readPacked(StringRef tensor) {
  layer.family = "compressed-tensors-nvfp4";
  layer.reciprocal = true;
  SCALEMM_TRY(readElements(tensor, Element::E2M1));
  SCALEMM_TRY(readScales(name + ".weight_scale", Scaling::NV));
  SCALEMM_TRY(readGlobalScale(name + ".weight_global_scale"));
  return readRest(".input_global_scale");
}

Error Reader::readExperts(StringRef tensor) {
  layer.family = "gpt-oss";
  layer.operand = {Element::E2M1, Scaling::MX};
  layer.data = shards.find(tensor);
  ArrayRef<int64_t> shape = layer.data->shape;
  int64_t block = scaleBlock(Scaling::MX).k;
  int64_t last = layer.data->dtype == "F4" ? block : block / 2;
  if (shape.size() != 4 || shape[3] != last || shape[1] >= extentLimit ||
      shape[2] >= extentLimit / block)
    return mismatch(tensor,
                    "U8 [experts, N, K/32, 16] or F4 [experts, N, K/32, 32]");
  layer.experts = shape[0];
  layer.n = shape[1];
  layer.k = shape[2] * block;
  std::string scales = tensor.drop_back(strlen("blocks")).str() + "scales";
  SCALEMM_ASSIGN(layer.scales, require(scales));
  if ((layer.scales->dtype != "U8" &&
       layer.scales->dtype != dtypeOf(ScaleType::E8M0)) ||
      ArrayRef(layer.scales->shape) != shape.drop_back())
    return mismatch(
        scales, formatv("U8 [{0}, {1}, {2}]", shape[0], shape[1], shape[2]));
  return readBias(name + "_bias");
}

StoredLayers findLayers(const Shards &shards) {
  StoredLayers layers;
  for (const auto &[tensor, stored] : shards.tensors) {
    StringRef name = tensor;
    Error (Reader::*read)(StringRef) = nullptr;
    if (shards.recordOf(tensor)) {
      name.consume_back(".weight");
      read = &Reader::readOwn;
    } else if (name.consume_back(".weight")) {
      if (StringRef(stored.dtype).starts_with("F8_") || holdsFp4(stored) ||
          shards.find(tensor + "_scale") || shards.find(tensor + "_scale_inv"))
        read = &Reader::readWeight;
    } else if (name.consume_back(".weight_packed")) {
      read = &Reader::readPacked;
    } else if (holdsFp4(stored) &&
               (name.consume_back(".blocks") || name.consume_back("_blocks"))) {
      name.consume_back("_weight");
      read = &Reader::readExperts;
    }
    if (!read)
      continue;
    auto [entry, isNew] = layers.try_emplace(name.str());
    StoredLayer &layer = entry->second;
    Reader reader(shards, name, layer);
    layer.refusal = toString(
        isNew ? (reader.*read)(tensor)
              : makeError("{0} is its second weight; rename one of them",
                          inQuotes(tensor)));
  }
  return layers;
}

static Expected<const StoredLayer *> lookUp(const StoredLayers &layers,
                                            StringRef name) {
  auto found = layers.find(name);
  for (StringRef suffix : {".weight", ".weight_packed", "_weight"})
    if (found == layers.end() && name.ends_with(suffix))
      found = layers.find(name.drop_back(suffix.size()));
  if (found != layers.end())
    return &found->second;
  if (layers.empty())
    return makeError("the checkpoint has no quantised layer; `scalemm "
                     "quantize` makes them");
  constexpr size_t compared = 200;
  auto nearest = std::ranges::min_element(layers, {}, [&](const auto &entry) {
    return name.take_back(compared).edit_distance(
        StringRef(entry.first).take_back(compared));
  });
  return makeError("there is no such quantised layer; the nearest name is {0}, "
                   "and `scalemm layers` lists them all",
                   inQuotes(nearest->first));
}

static Expected<std::string> multiplierOf(const StoredTensor *scalar,
                                          bool reciprocal, StringRef what) {
  if (!scalar)
    return "";
  std::string bytes = scalar->widened();
  float stored = 0;
  std::memcpy(&stored, bytes.data(), sizeof(stored));
  float value = reciprocal ? 1 / stored : stored;
  if (!(value > 0) || !std::isfinite(value))
    return makeError("its {0} is {1:e}, but must be positive and finite; was "
                     "the model calibrated?",
                     what, stored);
  std::memcpy(bytes.data(), &value, sizeof(value));
  return bytes;
}

static Error load(const StoredLayer &layer, std::optional<int64_t> expert,
                  LoadedLayer &loaded) {
  if (!layer.refusal.empty())
    return createStringError(Twine(layer.refusal));
  if (expert && !layer.experts)
    return makeError("it has no experts, but expert {0} was asked for",
                     *expert);
  if (layer.experts && (!expert || *expert < 0 || *expert >= *layer.experts))
    return makeError("it has {0} experts; choose one from 0 to {1}",
                     *layer.experts, *layer.experts - 1);
  auto share = [&](const StoredTensor &tensor) {
    size_t size = tensor.bytes.size() / layer.experts.value_or(1);
    return tensor.bytes.substr(size * expert.value_or(0), size);
  };
  loaded.operand = layer.operand;
  loaded.n = layer.n;
  loaded.k = layer.k;
  loaded.data = share(*layer.data);
  loaded.scales = layer.scales->floatType() ? layer.scales->widened()
                                            : share(*layer.scales).str();
  SCALEMM_ASSIGN(
      loaded.globalScale,
      multiplierOf(layer.globalScale, layer.reciprocal, "global scale"));
  SCALEMM_ASSIGN(
      loaded.inputScale,
      multiplierOf(layer.inputScale, layer.reciprocal, "input scale"));
  if (layer.bias) {
    loaded.bias = share(*layer.bias);
    loaded.biasType = layer.bias->floatType();
  }
  return Error::success();
}

Expected<LoadedLayer> loadLayer(const StoredLayers &layers, StringRef name,
                                std::optional<int64_t> expert) {
  LoadedLayer loaded;
  Expected<const StoredLayer *> layer = lookUp(layers, name);
  if (Error error = layer ? load(**layer, expert, loaded) : layer.takeError())
    return makeError("cannot load layer {0}: {1}", inQuotes(name),
                     toString(std::move(error)));
  return loaded;
}

} // namespace scalemm::checkpoint
