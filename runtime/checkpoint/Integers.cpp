// INT4 layers: GPTQ's, AWQ's, compressed-tensors', ModelOpt's and our own.

#include "compiler/problem/Legality.h"
#include "runtime/checkpoint/Reader.h"
#include "runtime/formats/Scheme.h"
#include "runtime/support/Parallel.h"
#include "runtime/support/Text.h"
#include "runtime/support/Try.h"
#include "llvm/Support/Endian.h"

#include <numeric>

using namespace llvm;

namespace scalemm::checkpoint {
namespace {

using Packing = StoredLayer::Packing;
using Shape = std::vector<int64_t>;

constexpr int64_t perWord = 8;

int64_t wordsFor(int64_t nibbles) { return divideCeilSigned(nibbles, perWord); }

uint32_t wordAt(const StoredTensor &matrix, int64_t row, int64_t column) {
  return support::endian::read32le(matrix.bytes.data() +
                                   4 * (row * matrix.shape.back() + column));
}

uint8_t nibbleOf(uint32_t word, int64_t index, Packing packing) {
  // AWQ has the even ones first.
  int64_t place = packing == Packing::Awq ? index % 2 * 4 + index % perWord / 2
                                          : index % perWord;
  return word >> 4 * place & 15;
}

bool hasGroupsFirst(Packing packing) {
  return packing == Packing::Gptq || packing == Packing::Awq;
}

/// Finds N, K and the packing. The zero points' and scales' shapes then show
/// whether the elements have 4 bits.
Error readExtents(Reader &reader) {
  StoredLayer &layer = reader.layer;
  const Shape &shape = layer.data->shape;
  if (reader.recorded) {
    if (layer.data->dtype != "U8")
      return reader.mismatch(reader.match.tensor, "U8 [N, K/2]");
    std::tie(layer.n, layer.k) = std::pair(shape[0], 2 * shape[1]);
  } else if (layer.data->dtype == "U8") {
    layer.packing = Packing::ModelOpt;
    std::tie(layer.n, layer.k) = std::pair(2 * shape[0], shape[1]);
  } else if (!reader.match.family->has(Family::Integers)) {
    layer.packing = Packing::CompressedTensors;
    std::string name = reader.match.prefix + "weight_shape";
    SCALEMM_ASSIGN(const StoredTensor *extents, reader.require(name));
    if (extents->count() != 2 ||
        !is_contained({"I32", "I64"}, StringRef(extents->dtype)))
      return reader.mismatch(name, "two integers");
    layer.n = shape[0];
    layer.k = support::endian::read32le(extents->bytes.data() +
                                        extents->bytes.size() / 2);
    if (wordsFor(layer.k) != shape[1])
      return reader.mismatch(reader.match.tensor,
                             formatv("[{0}, {1}], for 4 bits and K = {2}",
                                     layer.n, wordsFor(layer.k), layer.k));
  } else {
    layer.n = layer.scales->shape.back();
    bool gptq = reader.declared.method != "awq" &&
                (reader.declared.method == "gptq" || shape[1] == layer.n);
    layer.packing = gptq ? Packing::Gptq : Packing::Awq;
    layer.k = gptq ? shape[0] * perWord : shape[0];
    if (shape[1] != (gptq ? layer.n : wordsFor(layer.n)))
      return reader.mismatch(
          reader.match.tensor,
          formatv("GPTQ's [K/8, N] or AWQ's [K, N/8], with 4 bits and N = {0}",
                  layer.n));
  }
  if (layer.k % 2 || layer.k >= extentLimit)
    return makeError("its K is {0}, but must be even and below {1}", layer.k,
                     extentLimit);
  return Error::success();
}

Error readGroups(Reader &reader) {
  StoredLayer &layer = reader.layer;
  const StoredTensor &scales = *layer.scales;
  int64_t groups = scales.count() / std::max<int64_t>(layer.n, 1);
  // The last group may be short, which only a declared size can tell.
  int64_t size = reader.recorded ? scaleBlock(reader.recorded->scaling).k
                                 : reader.declared.block.value_or(Block()).k;
  if (!reader.recorded && groups > 0 &&
      (!size || divideCeilSigned(layer.k, size) != groups))
    size = groups == 1 ? 0 : layer.k % groups ? -1 : layer.k / groups;
  layer.grid = {{1, std::max<int64_t>(size, 0)}};
  ScaleShape wanted = layer.grid.shape(layer.n, layer.k);
  bool fits = hasGroupsFirst(layer.packing)
                  ? scales.hasShape(wanted.columns, layer.n)
                  : scales.hasShape(layer.n, wanted.columns);
  if (!fits || !scales.floatType())
    return reader.mismatch(
        reader.scaleName(),
        formatv("BF16, F16 or F32, with one for each of {0} rows and each "
                "group of its {1} columns",
                layer.n, layer.k));
  const Operand *kind = find_if(integerKinds(), [&](const Operand &candidate) {
    int64_t own = scaleBlock(candidate.scaling).k;
    return own ? size && size % own == 0 : !size;
  });
  if (kind == integerKinds().end())
    return makeError("its groups have {0} elements, but must have a multiple "
                     "of 32 or be whole rows",
                     size);
  layer.operand = *kind;
  layer.operand.scaleType = *scales.floatType();
  return Error::success();
}

Error readZeroPoints(Reader &reader) {
  StoredLayer &layer = reader.layer;
  bool own = layer.packing == Packing::Own;
  std::string name = own ? reader.match.tensor.str() + "_zero"
                         : reader.match.prefix + (hasGroupsFirst(layer.packing)
                                                      ? "qzeros"
                                                      : "weight_zero_point");
  layer.zeroCoding = layer.packing == Packing::Gptq ? reader.declared.zeroCoding
                                                    : ZeroCoding::Plain;
  bool needed = own ? reader.recorded->zeroPoints
                    : hasGroupsFirst(layer.packing) ||
                          reader.declared.zeroCoding ||
                          reader.shards.lost.contains(name);
  if (!needed && (own || !reader.shards.find(name)))
    return Error::success();
  SCALEMM_ASSIGN(layer.zeroPoints, reader.require(name));
  layer.operand.zeroPoints = true;

  const StoredTensor &zeros = *layer.zeroPoints;
  int64_t groups = layer.grid.shape(layer.n, layer.k).columns;
  // compressed-tensors once left them unpacked, and signed.
  if (own || (zeros.dtype == "I8" && !hasGroupsFirst(layer.packing)))
    return zeros.dtype == (own ? "U8" : "I8") && zeros.hasShape(layer.n, groups)
               ? Error::success()
               : reader.mismatch(
                     name, formatv("bytes of [{0}, {1}]", layer.n, groups));
  Shape shape = {wordsFor(layer.n), groups};
  if (hasGroupsFirst(layer.packing))
    std::swap(shape[0], shape[1]);
  if (zeros.dtype != "I32" || zeros.shape != shape)
    return reader.mismatch(name, formatv("I32 [{0}, {1}], as for 4 bits, which "
                                         "are all that scalemm loads",
                                         shape[0], shape[1]));
  return Error::success();
}

/// With no config, only a symmetric layer tells GPTQ's two versions apart.
Expected<ZeroCoding> codingOf(const StoredLayer &layer) {
  if (layer.zeroCoding)
    return *layer.zeroCoding;
  for (auto [byte, coding] :
       {std::pair{'\x77', ZeroCoding::LessOne}, {'\x88', ZeroCoding::Plain}})
    if (layer.zeroPoints->bytes.ltrim(byte).empty())
      return coding;
  return makeError("its zero points may be gptq's, which are stored less one, "
                   "or gptq_v2's; keep its config.json beside it, which tells");
}

uint8_t zeroPointAt(const StoredLayer &layer, ZeroCoding coding, int64_t row,
                    int64_t group, int64_t groups) {
  const StoredTensor &zeros = *layer.zeroPoints;
  if (zeros.dtype != "I32")
    return zeros.bytes[row * groups + group] +
           (zeros.dtype == "I8" ? usualZeroPoint : 0);
  uint32_t word = hasGroupsFirst(layer.packing)
                      ? wordAt(zeros, group, row / perWord)
                      : wordAt(zeros, row / perWord, group);
  if (coding == ZeroCoding::WordsLessOne)
    word += 0x11111111;
  return (nibbleOf(word, row, layer.packing) +
          (coding == ZeroCoding::LessOne)) %
         16;
}

/// Gives each of the operand's groups the stored one that covers it.
Error loadGroups(const StoredLayer &layer, LoadedLayer &loaded) {
  ZeroCoding coding = ZeroCoding::Plain;
  if (layer.zeroPoints) {
    SCALEMM_ASSIGN(coding, codingOf(layer));
  }
  int64_t stored = layer.grid.shape(layer.n, layer.k).columns;
  int64_t groups = scaleShape(layer.operand.scaling, layer.n, layer.k).columns;
  int64_t width = scaleBlock(layer.operand.scaling).k;
  int64_t size = byteSize(layer.operand.scaleType);
  for (int64_t row = 0; row < layer.n; ++row)
    for (int64_t i = 0; i < groups; ++i) {
      int64_t group = width ? i * width / layer.grid.block.k : 0;
      int64_t at = hasGroupsFirst(layer.packing) ? group * layer.n + row
                                                 : row * stored + group;
      loaded.scales += layer.scales->bytes.substr(at * size, size);
      if (layer.zeroPoints)
        loaded.zeroPoints +=
            static_cast<char>(zeroPointAt(layer, coding, row, group, stored));
    }
  SCALEMM_TRY(quant::checkZeroPoints(loaded.zeroPoints));
  if (coding == ZeroCoding::LessOne &&
      StringRef(loaded.zeroPoints).contains('\0'))
    loaded.warnings.emplace_back(
        "a layer has zero points of 0, beside which AutoGPTQ and auto-round "
        "can write wrong ones; if its results are poor, quantise it again with "
        "GPTQModel");
  if (layer.packing != Packing::Own &&
      StringRef(loaded.zeroPoints).ltrim(usualZeroPoint).empty()) {
    loaded.zeroPoints.clear();
    loaded.operand.zeroPoints = false;
  }
  return Error::success();
}

/// The stored columns, sorted by group. Empty if they already are.
Expected<std::vector<int32_t>> loadOrder(const StoredLayer &layer) {
  std::vector<int32_t> stored(layer.order ? layer.k : 0), order(stored.size());
  for (auto [i, value] : enumerate(stored))
    value = static_cast<int32_t>(wordAt(*layer.order, 0, i));
  std::iota(order.begin(), order.end(), 0);
  if (layer.packing == Packing::Own) {
    order = stored;
    sort(stored);
  } else if (!all_of(stored, [](int32_t group) { return group == -1; })) {
    sort(order, [&](int32_t x, int32_t y) {
      return std::pair(stored[x], x) < std::pair(stored[y], y);
    });
    sort(stored);
  } else {
    return std::vector<int32_t>();
  }
  int64_t size = layer.packing == Packing::Own ? 1 : layer.grid.block.k;
  for (auto [i, group] : enumerate(stored))
    if (int64_t expected = size ? i / size : 0; group != expected)
      return makeError(
          "its order of columns, once sorted, has {0} in place {1}, "
          "but equal groups need {2}",
          group, i, expected);
  if (is_sorted(order))
    order.clear();
  return order;
}

std::string loadElements(const StoredLayer &layer, ArrayRef<int32_t> order) {
  const StoredTensor &data = *layer.data;
  auto nibbleAt = [&](int64_t row, int64_t place) {
    int64_t k = order.empty() ? place : order[place];
    // Two rows share a byte, in two's complement.
    if (layer.packing == Packing::ModelOpt)
      return nibbleOf(uint8_t(data.bytes[row / 2 * layer.k + k]) ^ 0x88,
                      row % 2, layer.packing);
    if (layer.packing == Packing::Awq)
      return nibbleOf(wordAt(data, k, row / perWord), row, layer.packing);
    return nibbleOf(layer.packing == Packing::Gptq
                        ? wordAt(data, k / perWord, row)
                        : wordAt(data, row, k / perWord),
                    k, layer.packing);
  };
  // A band's words share cache lines, whichever way they are stored.
  constexpr int64_t band = 16;
  std::string bytes(layer.n * layer.k / 2, '\0');
  forEachInParallel(divideCeilSigned(layer.n, band), [&](int64_t index) {
    int64_t end = std::min((index + 1) * band, layer.n);
    for (int64_t first = 0; first < layer.k; first += 128)
      for (int64_t row = index * band; row < end; ++row)
        for (int64_t k = first; k < std::min(first + 128, layer.k); k += 2)
          bytes[(row * layer.k + k) / 2] =
              static_cast<char>(nibbleAt(row, k) | nibbleAt(row, k + 1) << 4);
  });
  return bytes;
}

} // namespace

Error Reader::readIntegers() {
  SCALEMM_ASSIGN(layer.scales, require(scaleName()));
  for (const std::string &name : {match.tensor.str(), scaleName()})
    if (const StoredTensor &matrix = *shards.find(name);
        matrix.shape.size() != 2 || matrix.bytes.empty() ||
        std::max(matrix.shape[0], matrix.shape[1]) >= extentLimit)
      return mismatch(name, "a matrix with at least one element");
  SCALEMM_TRY(readExtents(*this));
  SCALEMM_TRY(readGroups(*this));
  SCALEMM_TRY(readZeroPoints(*this));

  constexpr std::pair<StringLiteral, StringLiteral> names[] = {
      {"scalemm", "input_order"},
      {"gptq", "g_idx"},
      {"awq", "g_idx"},
      {"compressed-tensors-int4", "weight_g_idx"},
      {"modelopt-int4", "g_idx"}};
  auto [family, part] = names[static_cast<int>(layer.packing)];
  layer.family = family;
  std::string name = match.prefix + part.str();
  if (shards.lost.contains(name))
    return require(name).takeError();
  layer.order = shards.find(name);
  if (layer.order &&
      (layer.order->dtype != "I32" || layer.order->shape != Shape{layer.k}))
    return mismatch(name, formatv("I32 [{0}]", layer.k));
  return Error::success();
}

Error loadIntegers(const StoredLayer &layer, LoadedLayer &loaded) {
  SCALEMM_TRY(loadGroups(layer, loaded));
  SCALEMM_ASSIGN(loaded.inputOrder, loadOrder(layer));
  if (layer.packing != Packing::Own) {
    loaded.rearranged =
        std::make_shared<std::string>(loadElements(layer, loaded.inputOrder));
    loaded.data = *loaded.rearranged;
  }
  return Error::success();
}

} // namespace scalemm::checkpoint
