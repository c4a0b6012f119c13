// Expects tile.store. Leaves its region unrolled over each thread's registers,
// and the writes to D. Every warp stages its own strips, so the epilogue has no
// barrier between warps.

#include "compiler/emit/Fragment.h"
#include "compiler/emit/Instructions.h"
#include "compiler/passes/Gemm.h"
#include "compiler/passes/Passes.h"
#include "compiler/schedule/Hardware.h"
#include "mlir/IR/IRMapping.h"

#include <map>
#include <numeric>

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

using hardware::stripRows;

/// Consecutive registers that cover some columns of one strip.
struct Piece {
  int strip, column, first, count;
};

/// Addresses a thread's elements in an [M,N] matrix in global memory.
class MatrixAccess {
public:
  MatrixAccess(KernelBuilder &b, StoreOp store, const Plan &plan,
               Argument argument, int elementBytes)
      : b(b), layout(store.getFragment()), swap(plan.schedule.swap),
        elementBytes(elementBytes), row(firstAlong(store.getRow(), Axis::Rows)),
        column(firstAlong(store.getColumn(), Axis::Columns)),
        rows(b.extent(plan.rows.extent)),
        columns(b.extent(plan.columns.extent)),
        pitch(b(b.parameter(ParameterKind::RowStride, argument))) {
    Int start = b(b.parameter(ParameterKind::Pointer, argument));
    start = start + (swap ? column : row).toWidth(64) * pitch;
    start = start + (swap ? row : column).toWidth(64) * elementBytes;
    rowPointers.emplace(0, start);
  }

  Int inside(int index) const {
    Offset offset = layout.offset(index);
    Int rowInside = row + offset.row < rows;
    return rowInside & (column + offset.column < columns);
  }

  Int address(int index) {
    auto [m, n] = layout.offset(index);
    if (swap)
      std::swap(m, n);
    // Stepping from the nearest row leaves few multiples of the pitch, each of
    // which would be hoisted into registers for the whole kernel.
    auto [before, pointer] = *std::prev(rowPointers.upper_bound(m));
    pointer = pointer + pitch * (m - before);
    rowPointers.emplace(m, pointer);
    return pointer + n * elementBytes;
  }

private:
  Int firstAlong(Value origin, Axis axis) {
    Int warp = b(origin) + layout.partStart(axis) + layout.warpStart(b, axis);
    return warp + layout.laneStart(b, axis);
  }

  KernelBuilder &b;
  FragmentLayout layout;
  bool swap;
  int elementBytes;
  Int row, column, rows, columns, pitch;
  std::map<int, Int> rowPointers;
};

/// Computes a store's region for a piece at a time.
class RegionEvaluator {
public:
  RegionEvaluator(KernelBuilder &b, StoreOp store, const Plan &plan)
      : b(b), store(store), plan(plan), layout(store.getFragment()),
        sums(b.read(store.getFragment())) {}

  /// Goes op by op, so that a piece's loads are all in flight together.
  SmallVector<Value> evaluate(Piece piece) {
    SmallVector<IRMapping, 0> elements(piece.count);
    Block *body = store.getBody();
    for (auto [i, values] : llvm::enumerate(elements))
      values.map(body->getArgument(0), sums[piece.first + i]);
    for (Operation &op : body->without_terminator())
      for (auto [i, values] : llvm::enumerate(elements))
        values.map(op.getResult(0), emit(&op, piece.first + i, values));
    Value result = body->getTerminator()->getOperand(0);
    return llvm::map_to_vector(
        elements, [&](IRMapping &values) { return values.lookup(result); });
  }

private:
  Value emit(Operation *op, int index, IRMapping &values) {
    if (auto element = dyn_cast<ElementOp>(op))
      return vectors
          .try_emplace(op, b, element.getBuffer(), element.getSlot(), layout)
          .first->second.at(b, index);
    if (auto element = dyn_cast<MatrixElementOp>(op))
      return load(element, index, values.lookupOrDefault(element.getEnabled()));
    SmallVector<const void *, 4> key = {op};
    for (Value operand : op->getOperands())
      key.push_back(values.lookupOrDefault(operand).getAsOpaquePointer());
    Value &result = emitted[key];
    if (!result)
      result = b.clone(*op, values)->getResult(0);
    return result;
  }

  Value load(MatrixElementOp op, int index, Value enabled) {
    unsigned bits = op.getElement().getIntOrFloatBitWidth();
    MatrixAccess &matrix =
        matrices
            .try_emplace(op, b, store, plan, *parseArgument(op.getArgument()),
                         bits / 8)
            .first->second;
    Int wanted = b(enabled) & matrix.inside(index);
    return ptx::decode(
        b, ptx::loadGlobalIf(b, wanted, matrix.address(index), bits),
        op.getElement());
  }

  KernelBuilder &b;
  StoreOp store;
  const Plan &plan;
  FragmentLayout layout;
  SmallVector<Value> sums;
  std::map<Operation *, VectorReader> vectors;
  std::map<Operation *, MatrixAccess> matrices;
  std::map<SmallVector<const void *, 4>, Value> emitted;
};

SmallVector<Piece> cutIntoPieces(const FragmentLayout &layout, int width) {
  SmallVector<Piece> pieces;
  for (int column = 0; column < layout.warpWidth(); column += width)
    for (int strip = 0; strip < layout.strips(); ++strip)
      pieces.push_back(
          {strip, column, layout.firstRegister(strip, column), width / 2});
  return pieces;
}

void storeDirectly(KernelBuilder &b, StoreOp store, const Plan &plan) {
  FragmentLayout layout(store.getFragment());
  const MatrixAccess whole(b, store, plan, Argument::D,
                           byteSize(plan.problem.output));
  Type type = typeOf(b.getContext(), plan.problem.output);
  // The branch skips pieces outside D. It also stops ptxas from starting on all
  // pieces at once, for which there are too few registers.
  for (Piece piece : cutIntoPieces(layout, std::gcd(layout.warpWidth(), 16)))
    b.when(whole.inside(piece.first), [&] {
      MatrixAccess d = whole;
      for (auto [i, value] :
           llvm::enumerate(RegionEvaluator(b, store, plan).evaluate(piece))) {
        Int inside = d.inside(piece.first + i);
        Int address = d.address(piece.first + i);
        ptx::storeGlobalIf(b, inside, address, ptx::encode(b, value, type));
      }
    });
}

/// Stores pieces through a warp's ring of boxes in shared memory, or leaves
/// them in boxes that hold the whole tile. One of these serves all parts of a
/// tile.
class StagedWriter {
public:
  StagedWriter(KernelBuilder &b, StoreOp first, const Plan &plan)
      : b(b), plan(plan), swap(plan.schedule.swap),
        type(typeOf(b.getContext(), plan.problem.output)),
        size(byteSize(plan.problem.output)), rowBytes(plan.storeWidth * size),
        boxBytes(stripRows * plan.storeColumns * size),
        boxes(plan.stagingBytesPerWarp / boxBytes),
        start(b.address(first.getStaging())), laneOffset(b.i32(0)) {
    FragmentLayout layout(first.getFragment());
    Int warpRow = b.i32(0);
    if (first.getMap()) {
      Int warp = plan.teams() > 1 ? b.team() * plan.teamWarps() : b.i32(0);
      start = start + (warp + b.warp()) * plan.stagingBytesPerWarp;
    } else {
      warpRow = layout.warpStart(b, Axis::Rows);
      start = start + inTile(warpRow, layout.warpStart(b, Axis::Columns));
    }
    Int lane = ptx::lane(b);
    // stmatrix takes one row of an 8x8 matrix from each lane. A lone column of
    // 8 uses only the first 16 lanes.
    Int row = size == 2 ? lane % 16 : FragmentLayout::laneStart(b, Axis::Rows);
    Int column =
        size == 2 ? lane / 16 * 8 : FragmentLayout::laneStart(b, Axis::Columns);
    if (size == 2 && swap) {
      column = column + row % 8;
      row = row & 8;
    }
    // Transposed, several warps lie side by side in a box of the whole tile.
    if (swap)
      row = row + warpRow % plan.storeWidth;
    laneOffset = swizzledOffset(row, column);
  }

  void write(StoreOp store) {
    FragmentLayout layout(store.getFragment());
    RegionEvaluator region(b, store, plan);
    Int row = b(store.getRow()) + layout.warpStart(b, Axis::Rows);
    Int column = b(store.getColumn()) + layout.warpStart(b, Axis::Columns);
    for (Piece piece : cutIntoPieces(layout, plan.storeColumns)) {
      SmallVector<Value> values = region.evaluate(piece);
      Offset at = {layout.partStart(Axis::Rows) + piece.strip * stripRows,
                   layout.partStart(Axis::Columns) + piece.column};
      Int box = store.getMap() ? nextBox() : start + inTile(at.row, at.column);
      Int lane = swap && !store.getMap()
                     ? laneOffset ^ swizzledOffset(at.row % plan.storeWidth, 0)
                     : laneOffset;
      if (size == 2)
        fillWithMatrices(box, lane, values);
      else
        fillDirectly(box, lane, layout, values);
      if (!store.getMap())
        continue;
      ptx::fenceAsyncProxy(b);
      ptx::syncWarp(b);
      SmallVector<Value> coordinates = {column + at.column, row + at.row};
      if (swap)
        std::swap(coordinates[0], coordinates[1]);
      b.when(ptx::elect(b),
             [&] { ptx::storeTensor(b, store.getMap(), coordinates, box); });
    }
  }

private:
  /// The swizzle is linear over XOR, so a lane's part and a constant part of a
  /// position can be swizzled apart.
  template <typename T>
  T swizzledOffset(T row, T column) const {
    if (swap)
      std::swap(row, column);
    T offset = row * rowBytes;
    offset = offset + column * size;
    return offset ^ (offset / 128 % (rowBytes / 16) * 16);
  }

  /// The start of a position's line among the boxes of the whole tile.
  template <typename T>
  T inTile(T row, T column) const {
    if (swap)
      std::swap(row, column);
    T box = column / plan.storeWidth * plan.storeHeight();
    return (box + row) * rowBytes;
  }

  Int nextBox() {
    // The previous tile's stores are long done, so waiting for all is free.
    if (written == 0 || written >= boxes) {
      ptx::awaitStoreReads(b, written ? boxes - 1 : 0);
      ptx::syncWarp(b);
    }
    return start + written++ % boxes * boxBytes;
  }

  void fillWithMatrices(Int box, Int lane, ArrayRef<Value> values) {
    for (size_t first = 0; first < values.size(); first += 8) {
      SmallVector<Value> pairs;
      for (size_t i = first; i < std::min(first + 8, values.size()); i += 2)
        pairs.push_back(ptx::encodePair(b, values[i], values[i + 1], type));
      ptx::storeMatrices(b, box + (lane ^ swizzledOffset<int>(0, 2 * first)),
                         pairs, swap);
    }
  }

  void fillDirectly(Int box, Int lane, const FragmentLayout &layout,
                    ArrayRef<Value> values) {
    size_t together = swap ? 1 : 2;
    for (size_t i = 0; i < values.size(); i += together) {
      auto [row, column] = layout.offset(i);
      SmallVector<Value, 2> stored(values.slice(i, together));
      if (size == 1)
        stored = {swap ? ptx::encode(b, stored[0], type)
                       : ptx::encodePair(b, stored[0], stored[1], type)};
      ptx::storeShared(b, box + (lane ^ swizzledOffset(row, column)), stored);
    }
  }

  KernelBuilder &b;
  const Plan &plan;
  bool swap;
  Type type;
  int size, rowBytes, boxBytes, boxes;
  int written = 0;
  Int start, laneOffset;
};

/// The copy engine works in order, so waiting for each box lets the next tile's
/// loads pass between them.
void flush(KernelBuilder &b, FlushOp op, const Plan &plan) {
  bool swap = plan.schedule.swap;
  int length = swap ? plan.rows.tile : plan.columns.tile;
  Int begin = b.i32(0), end = b.i32(length / plan.storeWidth);
  b.when(ptx::elect(b), [&] {
    b.rolledLoop(begin, end, [&](Int box) {
      Int n = box * plan.storeWidth;
      SmallVector<Value> coordinates = {
          n + b(swap ? op.getRow() : op.getColumn()),
          swap ? op.getColumn() : op.getRow()};
      Int offset = n * (plan.storeHeight() * byteSize(plan.problem.output));
      ptx::storeTensor(b, op.getMap(), coordinates,
                       b.address(op.getStaging()) + offset);
      ptx::awaitStoreReads(b, 0);
    });
  });
}

} // namespace

void lowerStores(KernelOp kernel, const Plan &plan) {
  SmallVector<StoreOp> stores = findAll<StoreOp>(kernel);
  KernelBuilder b(stores.front());
  if (stores.front().getStaging()) {
    StagedWriter writer(b, stores.front(), plan);
    for (StoreOp store : stores)
      writer.write(store);
    // Shared memory must outlive the last copy out of it.
    if (stores.front().getMap())
      b.appendTo(stores.front()->getParentOfType<RoleOp>().getBody(),
                 [&] { ptx::awaitStoreReads(b, 0); });
  } else {
    for (StoreOp store : stores)
      storeDirectly(b, store, plan);
  }
  for (StoreOp store : stores)
    store.erase();
  lowerEach<FlushOp>(
      kernel, [&](KernelBuilder &here, FlushOp op) { flush(here, op, plan); });
}

} // namespace scalemm
