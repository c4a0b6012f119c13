#include "compiler/emit/Fragment.h"

#include "compiler/emit/Instructions.h"

#include <numeric>

using namespace mlir;
using scalemm::tile::Axis;

namespace scalemm {

FragmentLayout::FragmentLayout(Value fragment)
    : type(cast<tile::FragmentType>(fragment.getType())) {
  auto op = fragment.getDefiningOp<tile::FragmentOp>();
  start = {int(op.getRow()), int(op.getColumn())};
}

int FragmentLayout::firstRegister(int strip, int column) const {
  return registersFor(strip * warpWidth() + column);
}

Offset FragmentLayout::offset(int index) const {
  int perStrip = registersFor(warpWidth()), i = index % perStrip;
  int perEight = registersFor(8);
  return {index / perStrip * stripRows() + i % perEight / 2 * 8,
          i / perEight * 8 + i % 2};
}

int FragmentLayout::warpStride(Axis axis) const {
  if (axis == Axis::Rows)
    return warpHeight();
  return type.getWarpColumns() > 1 ? warpWidth() : 0;
}

Int FragmentLayout::warpStart(KernelBuilder &b, Axis axis) const {
  if (type.getWarpColumns() == 1)
    return b.warp() * warpStride(axis);
  Int warp = b.warp();
  int rows = type.getWarpRows();
  return (axis == Axis::Rows ? warp % rows : warp / rows) * warpStride(axis);
}

Int FragmentLayout::laneStart(KernelBuilder &b, Axis axis) {
  return axis == Axis::Rows ? ptx::lane(b) / 4 : ptx::lane(b) % 4 * 2;
}

VectorReader::VectorReader(KernelBuilder &b, Value buffer, Value slot,
                           Axis axis, const FragmentLayout &layout)
    : layout(layout), axis(axis) {
  auto type = cast<tile::BufferType>(buffer.getType());
  granule = type.getGranule();
  uniform = type.getRows() == 1;
  Int start = b.address(buffer, slot);
  if (granule == 1) {
    Int warp = layout.warpStart(b, axis);
    start = start + (warp + layout.laneStart(b, axis)) * 4;
  }
  address = start;
}

Value VectorReader::at(KernelBuilder &b, int index) {
  int position = layout.partStart(axis) + layout.offset(index).along(axis);
  // Positions within one step share an entry, whichever warp holds them.
  // Granules above 1 are multiples of 8, which no lane's offset reaches.
  int step = std::gcd(granule, layout.warpStride(axis));
  position = uniform ? 0 : position / step * step;
  if (Value known = loaded.lookup(position))
    return known;

  Int entry = b.i32(position);
  if (granule > 1 && !uniform)
    entry = (layout.warpStart(b, axis) + position) / granule;
  // A thread's columns come in pairs, of which it asks for the even one first.
  int count = granule == 1 && axis == Axis::Columns ? 2 : 1;
  for (auto [i, value] : llvm::enumerate(
           ptx::loadShared(b, b(address) + entry * 4, b.getF32Type(), count)))
    loaded[position + i] = value;
  return loaded[position];
}

} // namespace scalemm
