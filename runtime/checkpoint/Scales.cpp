// Finds which elements each stored scale covers, and the scaling that holds
// them exactly.

#include "runtime/checkpoint/Reader.h"
#include "runtime/support/Text.h"
#include "runtime/support/Try.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace scalemm::checkpoint {

using enum Family::Trait;
using Shape = std::vector<int64_t>;

static Block blockOf(Scaling scaling) {
  return {scaleBlock(scaling).rows, scaleBlock(scaling).k};
}

ScaleShape ScaleGrid::shape(int64_t n, int64_t k) const {
  return {parts * (block.rows ? divideCeilSigned(n / parts, block.rows) : 1),
          block.k ? divideCeilSigned(k, block.k) : 1};
}

bool ScaleGrid::matches(Scaling scaling) const {
  return parts == 1 && block == blockOf(scaling);
}

/// FP4 and FP6 take only scales of one byte.
static bool takesF32(const StoredLayer &layer) {
  return elementBits(layer.operand.element) == 8;
}

/// The coarsest whose blocks each lie within a stored one.
static std::optional<Scaling> scalingFor(const ScaleGrid &grid, ScaleType type,
                                         const StoredLayer &layer) {
  auto within = [](int64_t own, int64_t stored) {
    return stored == 0 || (own != 0 && stored % own == 0);
  };
  using enum Scaling;
  for (Scaling scaling : {Tensor, Row, Block128x128, Block1x128, MX, NV}) {
    ScaleBlock own = scaleBlock(scaling);
    bool widens = own.type == ScaleType::F32 && type != ScaleType::E4M3;
    if ((widens ? takesF32(layer) : own.type == type) &&
        within(own.rows, grid.block.rows) && within(own.k, grid.block.k) &&
        (grid.parts == 1 || within(own.rows, layer.n / grid.parts)))
      return scaling;
  }
  return std::nullopt;
}

/// F32 stands for any type that widens to it.
static Expected<ScaleType> typeOfScales(const Reader &reader) {
  const StoredLayer &layer = reader.layer;
  const StoredTensor &scales = *layer.scales;
  bool fp4 = layer.operand.element == Element::E2M1;
  bool takesNv = fp4 && !reader.match.family->globalScale.empty();
  std::optional<ScaleType> type;
  if (scales.floatType() && takesF32(layer))
    type = ScaleType::F32;
  else if (scales.dtype == dtypeOf(ScaleType::E4M3) && takesNv)
    type = ScaleType::E4M3;
  else if (scales.dtype == dtypeOf(ScaleType::E8M0))
    type = ScaleType::E8M0;
  if (reader.recorded) {
    ScaleType own = scaleBlock(reader.recorded->scaling).type;
    if (type == own || (scales.dtype == "U8" && own != ScaleType::F32))
      return own;
    return reader.mismatch(reader.scaleName(), own == ScaleType::F32
                                                   ? "F32, BF16 or F16"
                                                   : dtypeOf(own));
  }
  if (scales.dtype == "U8") {
    bool bySixteens =
        reader.declared.block == blockOf(Scaling::NV) ||
        (layer.k > 16 && !scales.shape.empty() &&
         scales.shape.back() == divideCeilSigned(layer.k, int64_t{16}));
    bool nv =
        takesNv && (bySixteens || reader.shards.find(reader.globalScaleName()));
    type = nv ? ScaleType::E4M3 : ScaleType::E8M0;
  }
  if (type)
    return *type;
  return reader.mismatch(reader.scaleName(),
                         takesF32(layer) ? "F32, BF16, F16, F8_E8M0 or U8"
                         : takesNv       ? "F8_E4M3, F8_E8M0 or U8, beside FP4"
                         : fp4           ? "F8_E8M0 or U8, beside FP4"
                                         : "F8_E8M0 or U8, beside FP6");
}

/// The first that fits the shape counts.
static std::vector<ScaleGrid> candidates(const Reader &reader, ScaleType type) {
  if (reader.recorded)
    return {{blockOf(reader.recorded->scaling)}};
  using enum Scaling;
  const StoredLayer &layer = reader.layer;
  std::vector<Block> blocks;
  std::optional<Block> declared = reader.declared.block;
  if (declared && layer.transposed && reader.declared.method == "torchao")
    std::swap(declared->rows, declared->k);
  // Blocks of another size may happen to be as many, so a declared size rules
  // out any guess.
  if (declared && declared->k != 0)
    blocks = {*declared};
  else if (type == ScaleType::E4M3)
    blocks = {blockOf(NV), blockOf(MX)};
  else if (!takesF32(layer))
    blocks = {blockOf(MX)};
  else if (type == ScaleType::E8M0)
    blocks = {blockOf(Block128x128), blockOf(MX), blockOf(Block1x128)};
  else
    blocks = {blockOf(Block128x128), blockOf(Block1x128)};
  if (takesF32(layer))
    blocks.insert(blocks.begin() + reader.match.family->has(BlocksFirst),
                  {blockOf(Tensor), blockOf(Row)});
  std::vector<ScaleGrid> grids;
  bool isFused = reader.match.tensor.contains("gate_up") && layer.n % 2 == 0;
  for (int64_t parts : {1, 2})
    for (Block block : blocks)
      if (parts == 1 || (isFused && block.rows != 1))
        grids.push_back({block, parts});
  return grids;
}

/// The shape of one matrix's scales, with rows first. Unset if there is none.
static std::optional<Shape> shapeOfScales(const StoredLayer &layer) {
  Shape shape = layer.scales->shape;
  if (layer.experts && layer.scales->count() != 1) {
    if (shape.empty() || shape[0] != layer.experts)
      return std::nullopt;
    shape.erase(shape.begin());
  }
  // ModelOpt keeps the axes that it reduced.
  if (shape.size() == 4 && shape[1] == 1 && shape[3] == 1)
    shape = {shape[0], shape[2]};
  if (layer.transposed)
    std::ranges::reverse(shape);
  return shape;
}

static bool fitsPlain(Shape shape, ScaleShape wanted,
                      const StoredLayer &layer) {
  // [1, 2] is not [2, 1]: that would take blocks of K for blocks of rows. But
  // torch._scaled_mm has rows' scales as [1, N], which is clear unless N = K.
  if (shape.size() == 2)
    return shape == Shape{wanted.rows, wanted.columns} ||
           (wanted.rows == layer.n && wanted.columns == 1 &&
            layer.n != layer.k && shape == Shape{1, layer.n});
  std::erase(shape, 1);
  return wanted.columns == 1 &&
         shape == (wanted.rows == 1 ? Shape{} : Shape{wanted.rows});
}

/// As ModelOpt and ComfyUI shape swizzled scales.
static Shape padded(ScaleShape shape) {
  return {divideCeilSigned(shape.rows, chunk::rows) * chunk::rows,
          divideCeilSigned(shape.columns, chunk::scales) * chunk::scales};
}

Error Reader::readScales() {
  SCALEMM_ASSIGN(layer.scales, require(scaleName()));
  SCALEMM_ASSIGN(ScaleType type, typeOfScales(*this));
  // A config's word is enough for MX scales, which ModelOpt never swizzles.
  bool inDoubt = match.family->has(SharedNames) && !layer.transposed &&
                 (type == ScaleType::E4M3 || declared.layout != Layout::Plain);
  std::optional<Layout> stated = declared.layout;
  if (inDoubt && chosen)
    stated = chosen;
  else if (!inDoubt && !stated)
    stated = Layout::Plain;

  std::optional<Shape> shape = shapeOfScales(layer);
  int64_t count =
      layer.scales->count() / std::max<int64_t>(layer.experts.value_or(1), 1);
  std::vector<std::string> shapes;
  std::optional<Block> inexact;
  for (const ScaleGrid &grid : candidates(*this, type)) {
    ScaleShape wanted = grid.shape(layer.n, layer.k);
    std::optional<Scaling> scaling = scalingFor(grid, type, layer);
    bool narrow = scaling && grid.block.rows == 1 &&
                  scaleBlock(*scaling).type != ScaleType::F32;
    std::optional<Layout> layout = narrow ? stated : Layout::Plain;
    bool plain = layout.value_or(Layout::Plain) == Layout::Plain;
    // transformers squeezes the scales of an expert that has one row of blocks.
    bool squeezed = declared.block == grid.block && wanted.rows == 1 &&
                    shape == Shape{wanted.columns};
    bool fitsAsPlain =
        plain && shape && (squeezed || fitsPlain(*shape, wanted, layer));
    // Experts may have been padded one by one, or all as one matrix.
    bool fitsSwizzled =
        layout != Layout::Plain && !layer.transposed &&
        (!layer.experts || layer.n % chunk::rows == 0) &&
        (layout ? count == swizzledBytes(wanted) : shape == padded(wanted));
    if (!fitsAsPlain && !fitsSwizzled) {
      Shape shown = plain ? Shape{wanted.rows, wanted.columns} : padded(wanted);
      if (layer.transposed)
        std::ranges::reverse(shown);
      if (layer.experts)
        shown.insert(shown.begin(), *layer.experts);
      std::string text =
          formatv("[{0}]", make_range(shown.begin(), shown.end()));
      if (!is_contained(shapes, text))
        shapes.push_back(text);
      continue;
    }
    if (!scaling) {
      inexact = grid.block;
      continue;
    }
    layer.grid = grid;
    layer.operand.scaling = *scaling;
    layer.setLayout(
        layout.value_or(fitsAsPlain ? Layout::Plain : Layout::Swizzled));
    if (narrow && inDoubt)
      layer.basis = chosen         ? StoredLayer::Basis::Chosen
                    : layout       ? StoredLayer::Basis::Presumed
                    : fitsSwizzled ? StoredLayer::Basis::Open
                                   : StoredLayer::Basis::Certain;
    return Error::success();
  }
  if (inexact)
    return makeError(
        "it has an {0} scale for each {1} x {2} elements, which no "
        "scaling of scalemm's holds exactly; `scalemm pairs` lists "
        "them",
        toString(type), inexact->rows, inexact->k);
  return mismatch(scaleName(), formatv("of shape {0}, for a {1} x {2} weight",
                                       join(shapes, " or "), layer.n, layer.k));
}

} // namespace scalemm::checkpoint
