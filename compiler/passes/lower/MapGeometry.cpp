#include "compiler/passes/lower/MapGeometry.h"

#include "compiler/emit/Cluster.h"
#include "compiler/emit/View.h"
#include "compiler/problem/Kinds.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

constexpr int64_t lineBytes = 128, chunkLines = chunk::bytes / lineBytes;

/// Every stride of a map is a multiple of this many bytes.
constexpr int64_t strideUnit = 16;

static MapType mapTypeOf(BufferType buffer) {
  if (buffer.getLayout() != Layout::Padded)
    return MapType(buffer.getBits() / 16);
  return buffer.getBits() == 4 ? MapType::U4Padded : MapType::U6Padded;
}

MapGeometry::MapGeometry(Value of)
    : map(declarationOf<TensorMapOp>(of)), window(of.getDefiningOp<WindowOp>()),
      storage(map.getView().getType().getStorage()),
      pairs(declarationOf<ViewOp>(map.getView()).getPairs()) {
  BufferType buffer = map.getBuffer().getType();
  int64_t rows = buffer.getBoxRows(), columns = buffer.getColumns();
  if (buffer.getBits() < 8 && buffer.getLayout() != Layout::Padded) {
    PackedUnit unit(buffer.getBits());
    perStep = unit.elements;
    stepLength = unit.bytes;
  }
  if (storage == Storage::Swizzled) {
    perStep = map.getView().getType().getBlockColumns() * chunk::scales;
    box = {lineBytes / 4, columns / chunk::scales * chunkLines, 1};
  } else if (buffer.getLayout() == Layout::MnMajor) {
    box = {rows, columns / perStep};
  } else {
    // Longer rows than the swizzle's are cut into panels.
    if (buffer.getRowBytes() > lineBytes)
      panels = buffer.getRowBytes() / lineBytes;
    box = {columns / perStep * stepLength / panels, rows};
  }
  KernelBuilder b(map);
  if (map.getMulticast())
    slices = Cluster(b).sharerCount(*map.getMulticast());
  box[1] /= slices;
}

int MapGeometry::dimensionOf(Axis axis) const {
  return (axis == Axis::Rows) != (storage == Storage::ColumnMajor);
}

int64_t MapGeometry::clipBytes() const { return strideUnit * stepLength; }

int MapGeometry::clipStep(Axis axis) const {
  if (dimensionOf(axis) == 0)
    return 8 * clipBytes() / TensorMapOp(map).getView().getType().getBits();
  return axis == Axis::Columns ? perStep : 1;
}

SmallVector<Value> MapGeometry::at(KernelBuilder &b, Int row, Int column,
                                   std::optional<Int> slice) const {
  TensorMapOp op = map;
  WindowOp part = window;
  SmallVector<Value> outer;
  if (std::optional<Axis> axis = part ? part.getAxis() : std::nullopt) {
    Int &along = axis == Axis::Rows ? row : column;
    Int start = b(part.getFirst()), count = b(part.getCount());
    // The window's end is moved to the end of the dimension.
    if (op.getClip()) {
      outer.push_back((start + count) / clipStep(*axis));
      View view(b, op.getView());
      start = (axis == Axis::Rows ? view.rows : view.columns) - count;
    }
    along = along + start;
  } else if (op.getClip()) {
    View view(b, op.getView());
    Int all = op.getClip() == Axis::Rows ? view.rows : view.columns;
    outer.push_back(all / clipStep(*op.getClip()));
  }
  if (op.getStack())
    outer.push_back(part ? part.getIndex() : Value(b.i32(0)));

  Int step = column / perStep * stepLength;
  Ints inner = {step, row};
  if (storage == Storage::Swizzled)
    inner = {b.i32(0), step * chunkLines, row / chunk::rows};
  else if (storage == Storage::ColumnMajor)
    inner = {row, step};
  if (slice)
    inner[1] = inner[1] + *slice * box[1];
  if (pairs) {
    Int line = inner[1], turn = line / pairs;
    inner = {step, line % pairs, turn % 2, turn / 2};
  }
  outer.insert(outer.begin(), inner.begin(), inner.end());
  return outer;
}

/// A row within a turn, the half, and the turn.
void MapGeometry::addPairs(TensorMapRule &rule) const {
  Extent pitch =
      rule.strides[0].factor ? rule.strides[0] : Extent::of(Size::RowStride);
  int64_t half = rule.extents[1].factor / 2, rows = box[1];
  bool adjacent =
      declarationOf<ViewOp>(TensorMapOp(map).getView()).getAdjacent();
  Extent inHalf = pitch.times(adjacent ? 2 : 1);
  rule.extents = {rule.extents[0], {pairs}, {2}, {half / pairs}};
  rule.strides = {inHalf, pitch.times(adjacent ? 1 : half),
                  inHalf.times(pairs)};
  rule.box = {box[0], std::min<int64_t>(rows, pairs),
              std::clamp<int64_t>(rows / pairs, 1, 2),
              std::max<int64_t>(rows / pairs / 2, 1)};
}

std::optional<KernelParameter> MapGeometry::parameter() const {
  TensorMapOp op = map;
  KernelBuilder b(op);
  View view(b, op.getView());
  auto base = Value(view.base).getDefiningOp<ParameterOp>();
  std::optional<Extent> rows = view.rows.asExtent(),
                        columns = view.columns.asExtent(),
                        pitch = view.pitch.asExtent();
  if (!base || base.getKind() != ParameterKind::Pointer || !rows || !columns)
    return std::nullopt;
  if (auto own = Value(view.pitch).getDefiningOp<ParameterOp>();
      own && own.getKind() == ParameterKind::RowStride &&
      own.getArgument() == base.getArgument())
    pitch = Extent();
  columns = columns->over(perStep);
  rows = rows->over(storage == Storage::Swizzled ? chunk::rows : 1);
  bool wholeTurns =
      !pairs || pairs % box[1] == 0 || box[1] % (int64_t{2} * pairs) == 0;
  if (!rows || !columns || !pitch || !wholeTurns)
    return std::nullopt;

  BufferType buffer = op.getBuffer().getType();
  TensorMapRule rule = {.type = mapTypeOf(buffer),
                        .extents = {columns->times(stepLength), *rows},
                        .strides = {*pitch},
                        .box = {box.begin(), box.end()}};
  if (storage == Storage::ColumnMajor)
    std::swap(rule.extents[0], rule.extents[1]);
  int width = box[0] * llvm::divideCeil(buffer.getBits(), 8);
  if (width > strideUnit && llvm::isPowerOf2_32(width))
    rule.swizzleBytes = width;
  if (storage == Storage::Swizzled)
    rule = {MapType::U32,
            {{lineBytes / 4}, columns->times(chunkLines), *rows},
            {{lineBytes}, *pitch},
            rule.box};
  if (pairs)
    addPairs(rule);
  auto addDimension = [&](Extent extent, Extent stride) {
    rule.extents.push_back(extent);
    rule.strides.push_back(stride);
    rule.box.push_back(1);
  };
  if (op.getClip()) {
    rule.clipped = dimensionOf(*op.getClip());
    addDimension(TensorMapRule::unbounded,
                 *rule.clipped ? *pitch : Extent{clipBytes()});
  }
  if (op.getStack())
    addDimension({*op.getStack()}, Extent::of(Size::GroupStride));
  return KernelParameter{
      .kind = KernelParameter::Kind::TensorMap,
      .argument = *findName<Argument>(argumentNames, base.getArgument()),
      .map = rule,
      .offset = int64_t(base.getOffset())};
}

} // namespace scalemm
