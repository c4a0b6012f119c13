#include "compiler/passes/lower/StagedWriter.h"

#include "compiler/emit/Encoding.h"
#include "compiler/passes/lower/MapGeometry.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

/// The swizzle is linear over XOR, so a lane's part and a constant part of a
/// position can be swizzled apart.
template <typename T>
T StagedWriter::swizzledOffset(T row, T column) const {
  if (transposed)
    std::swap(row, column);
  T offset = row * type.getRowBytes();
  offset = offset + column * size;
  return offset ^ (offset / 128 % (type.getRowBytes() / 16) * 16);
}

/// The start of a position's line among the boxes of the whole tile.
template <typename T>
T StagedWriter::inTile(T row, T column) const {
  if (transposed)
    std::swap(row, column);
  T box = column / type.getColumns() * type.getRows();
  return (box + row) * type.getRowBytes();
}

StagedWriter::StagedWriter(KernelBuilder &b, EpilogueOp epilogue, StoreOp store)
    : b(b), epilogue(epilogue), map(store.getMap()),
      type(store.getStaging().getType()),
      transposed(store.getView().getType().getStorage() ==
                 Storage::ColumnMajor),
      size(type.getBits() / 8), start(b.address(store.getStaging())),
      laneOffset(b.i32(0)) {
  FragmentLayout layout(epilogue.getFragments().front());
  Int warpRow = b.i32(0);
  if (map) {
    auto role = epilogue->getParentOfType<RoleOp>();
    boxes = type.getSlots() / role.getWarps();
    Int warp = role.getTeams() > 1
                   ? b.team() * (role.getWarps() / role.getTeams())
                   : b.i32(0);
    start = start +
            (warp + b.warp()) * (boxes * type.getRows() * type.getRowBytes());
    // Shared memory must outlive the last copy out of it.
    b.appendTo(role.getBody(), [&] { ptx::awaitStoreReads(b, 0); });
  } else {
    warpRow = layout.warpStart(b, Axis::Rows);
    start = start + inTile(warpRow, layout.warpStart(b, Axis::Columns));
  }
  Int lane = ptx::lane(b);
  // stmatrix takes one row of an 8x8 matrix from each lane. With fewer than
  // four matrices, it uses only the first lanes.
  int height = layout.stripRows();
  Int row =
      size == 2 ? lane % height : FragmentLayout::laneStart(b, Axis::Rows);
  Int column = size == 2 ? lane / height * 8
                         : FragmentLayout::laneStart(b, Axis::Columns);
  if (size == 2 && transposed) {
    column = column + row % 8;
    row = row & 8;
  }
  // Transposed, several warps lie side by side in a box of the whole tile.
  if (transposed)
    row = row + warpRow % type.getColumns();
  laneOffset = swizzledOffset(row, column);
}

Int StagedWriter::nextBox() {
  // The previous tile's stores are long done, so waiting for all is free.
  if (written == 0 || written >= boxes) {
    ptx::awaitStoreReads(b, written ? boxes - 1 : 0);
    ptx::syncWarp(b);
  }
  return start + written++ % boxes * type.getRows() * type.getRowBytes();
}

void StagedWriter::fill(Int box, Int lane, const FragmentLayout &layout,
                        ArrayRef<Value> values) {
  Type element = type.getElement();
  for (size_t first = 0; size == 2 && first < values.size(); first += 8) {
    SmallVector<Value> pairs;
    for (size_t i = first; i < std::min(first + 8, values.size()); i += 2)
      pairs.push_back(ptx::encodePair(b, values[i], values[i + 1], element));
    ptx::storeMatrices(
        b, box + (lane ^ swizzledOffset(0, layout.offset(first).column)), pairs,
        transposed);
  }
  size_t together = transposed ? 1 : 2;
  for (size_t i = 0; size != 2 && i < values.size(); i += together) {
    auto [row, column] = layout.offset(i);
    SmallVector<Value, 2> stored(values.slice(i, together));
    if (size == 1)
      stored = {encode(b, element, stored)[0]};
    ptx::storeShared(b, box + (lane ^ swizzledOffset(row, column)), stored);
  }
}

void StagedWriter::write(const FragmentLayout &layout, Offset at,
                         ArrayRef<Value> values) {
  at = {at.row + layout.partStart(Axis::Rows),
        at.column + layout.partStart(Axis::Columns)};
  if (!map) {
    Int box = start + inTile(at.row, at.column);
    return fill(
        box,
        laneOffset ^
            (transposed ? swizzledOffset(at.row % type.getColumns(), 0) : 0),
        layout, values);
  }
  Int box = nextBox();
  fill(box, laneOffset, layout, values);
  ptx::fenceAsyncProxy(b);
  ptx::syncWarp(b);
  Int row = b(epilogue.getRow()) + layout.warpStart(b, Axis::Rows) + at.row;
  Int column =
      b(epilogue.getColumn()) + layout.warpStart(b, Axis::Columns) + at.column;
  SmallVector<Value> coordinates = MapGeometry(map).at(b, row, column);
  b.when(ptx::elect(b),
         [&] { ptx::storeTensor(b, b.address(map), coordinates, box); });
}

/// The copy engine works in order, so waiting for each box lets the next tile's
/// loads pass between them.
void flushBoxes(FlushOp op) {
  KernelBuilder b(op);
  BufferType type = op.getFrom().getType();
  Int begin = b.i32(0), end = b.i32(type.getSlots());
  b.when(ptx::elect(b), [&] {
    b.rolledLoop(begin, end, [&](Int box) {
      Int along = box * type.getColumns();
      SmallVector<Value> coordinates =
          MapGeometry(op.getMap()).at(b, b(op.getRow()), b(op.getColumn()));
      coordinates[0] = along + b(coordinates[0]);
      Int from = b.address(op.getFrom());
      from = from + along * (type.getRows() * type.getBits() / 8);
      ptx::storeTensor(b, b.address(op.getMap()), coordinates, from);
      ptx::awaitStoreReads(b, 0);
    });
  });
  op.erase();
}

} // namespace scalemm
