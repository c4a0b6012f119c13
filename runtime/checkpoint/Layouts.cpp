// Tells apart the layouts that share names, dtypes and shapes.
//
// A block's scale follows its largest element. So of two blocks in a row, the
// one with the larger scale tends to have the smaller codes, and only the right
// reading of the scales shows that.

#include "runtime/checkpoint/Reader.h"
#include "runtime/formats/NumberFormat.h"
#include "runtime/support/Text.h"
#include "runtime/support/Try.h"

#include <cmath>

using namespace llvm;

namespace scalemm::checkpoint {
namespace {

/// Compares the two readings over groups of four neighbouring blocks.
class Evidence {
public:
  /// Stops once there is enough.
  void add(const StoredLayer &layer, int64_t expert);
  /// In standard errors: positive for plain scales, negative for swizzled ones.
  double score() const {
    return (std::abs(plain) - std::abs(swizzled)) /
           std::sqrt(std::max(squares, 1.0));
  }

private:
  double plain = 0, swizzled = 0, squares = 0;
  /// Those on which the readings disagree, which no zeros are among.
  int64_t groups = 0;
};

} // namespace

// In standard errors. Scales that have nothing to do with their elements pass
// these once in 10^3, 10^5 and 10^7 times.
constexpr double leaning = 3, contrary = 4.3, decisive = 5.2;
constexpr double enough = 10;
constexpr int64_t groupLimit = 1 << 15;

constexpr StringLiteral remedy =
    "say which with --layout, or the layout argument of Checkpoint";

Expected<Layout> parseLayout(StringRef text) {
  for (auto [index, name] : enumerate(ArrayRef{"plain", "swizzled", "comfyui"}))
    if (text.equals_insensitive(name))
      return static_cast<Layout>(index);
  return makeError("unknown layout {0}; expected plain, swizzled or comfyui",
                   inQuotes(text));
}

void StoredLayer::setLayout(Layout layout) {
  grid.swizzled = layout != Layout::Plain;
  highNibbleFirst =
      layout == Layout::ComfyUi && operand.element == Element::E2M1;
  operand.scaleLayout = grid.swizzled && grid.matches(operand.scaling)
                            ? ScaleLayout::Swizzled
                            : ScaleLayout::Plain;
}

using Four = std::array<int, chunk::scales>;

/// Kendall's count. Blocks of zeros have scales that mean nothing.
static int concordance(const Four &sums, const unsigned char *scales) {
  auto sign = [](int value) { return (value > 0) - (value < 0); };
  int total = 0;
  for (size_t i = 0; i < sums.size(); ++i)
    for (size_t j = 0; j < i; ++j)
      if (sums[i] && sums[j])
        total += sign(sums[i] - sums[j]) * sign(scales[i] - scales[j]);
  return total;
}

void Evidence::add(const StoredLayer &layer, int64_t expert) {
  ScaleShape shape = layer.grid.shape(layer.n, layer.k);
  int bits = elementBits(layer.operand.element);
  if (layer.experts == 0 || shape.rows * shape.columns != swizzledBytes(shape))
    return;
  StringRef data = layer.share(*layer.data, expert);
  const unsigned char *scales =
      layer.share(*layer.scales, expert).bytes_begin();
  int64_t rowBytes = layer.k * bits / 8;
  int64_t blockBytes = std::min(layer.grid.block.k, layer.k) * bits / 8;
  for (int64_t at = 0; at < shape.rows * shape.columns; at += chunk::scales) {
    if (std::max(groups, at / chunk::scales) >= groupLimit ||
        std::abs(score()) > enough)
      return;
    int64_t row = at / shape.columns, column = at % shape.columns;
    StringRef bytes = data.substr(row * rowBytes, rowBytes);
    Four sums = {};
    for (auto [i, sum] : enumerate(sums)) {
      StringRef block = bytes.substr((column + i) * blockBytes, blockBytes);
      // All of a code but its sign.
      for (size_t bit = 0; bit + bits <= 8 * block.size(); bit += bits)
        sum += int(number::codeAt(block.bytes_begin(), bit, bits - 1));
    }
    const unsigned char *other = scales + swizzledOffset(shape, row, column);
    int first = concordance(sums, scales + at),
        second = concordance(sums, other);
    plain += first;
    swizzled += second;
    squares += (first - second) * (first - second);
    groups += first != second;
  }
}

/// `suspect` is whether its file shows signs of a tool that swizzles.
static void settle(StoredLayer &layer, double score, bool suspect) {
  auto refuse = [&](StringRef doubt) {
    layer.refusal = (doubt + "; " + remedy).str();
  };
  StringRef scales = layer.scales->bytes;
  bool allEqual = scales.ltrim(scales.take_front()).empty();
  layer.basis = StoredLayer::Basis::Presumed;
  if (layer.grid.swizzled || score < -decisive) {
    layer.setLayout(Layout::Swizzled);
    if (layer.operand.element == Element::E2M1 && layer.method != "modelopt")
      refuse("its scales are swizzled, and nothing says whether it has the low "
             "nibble first, as ModelOpt writes (swizzled), or the high one, as "
             "ComfyUI does (comfyui)");
    return;
  }
  if (score > leaning || (allEqual && !suspect))
    return;
  // NV scales are fine enough to show in one chunk of a trained weight, but MX
  // scales are mostly equal, so there silence proves nothing.
  if (suspect || score < -leaning || layer.operand.scaling == Scaling::MX)
    refuse("its scales may be plain or swizzled, and neither its files nor its "
           "values tell");
  else
    layer.warnings.push_back(
        ("block scales are taken as plain, since no tool that swizzles has "
         "left its mark, but their values do not confirm it; " +
         remedy)
            .str());
}

void settleLayouts(const Shards &shards, StoredLayers &layers) {
  struct Alike {
    std::vector<StoredLayer *> open;
    Evidence evidence;
    bool anySwizzled = false;
  };
  // An exporter treats a file's layers of one kind alike.
  std::map<std::pair<const json::Value *, Scaling>, Alike> kinds;
  for (auto &[name, layer] : layers) {
    if (!layer.refusal.empty() || layer.basis == StoredLayer::Basis::Certain)
      continue;
    Alike &alike =
        kinds[{&shards.metadataOf(*layer.data), layer.operand.scaling}];
    alike.anySwizzled |= layer.grid.swizzled;
    if (layer.basis == StoredLayer::Basis::Open) {
      alike.open.push_back(&layer);
      alike.evidence.add(layer, 0);
    }
  }
  for (auto &[key, alike] : kinds) {
    // ModelOpt leaves the first of these whenever it may have swizzled.
    Field header = key.first;
    for (StoredLayer *layer : alike.open)
      settle(*layer, alike.evidence.score(),
             alike.anySwizzled || header["quantization_config"] ||
                 header["_quantization_metadata"]);
  }
}

Error confirmLayout(const StoredLayer &layer, int64_t expert,
                    std::vector<std::string> &warnings) {
  if (layer.basis == StoredLayer::Basis::Certain)
    return Error::success();
  Evidence evidence;
  evidence.add(layer, expert);
  bool swizzled = layer.grid.swizzled;
  if ((swizzled ? evidence.score() : -evidence.score()) < contrary)
    return Error::success();
  StringRef taken = swizzled ? "swizzled" : "plain";
  StringRef found = swizzled ? "plain" : "swizzled";
  if (layer.basis == StoredLayer::Basis::Presumed)
    return makeError("by the rest of the checkpoint its scales are {0}, but by "
                     "their values {1}; {2}",
                     taken, found, remedy);
  warnings.push_back(formatv("a layer's scales are read as {0}, as was asked, "
                             "but by their values they are {1}",
                             taken, found));
  return Error::success();
}

} // namespace scalemm::checkpoint
