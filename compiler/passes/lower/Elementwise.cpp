#include "compiler/passes/lower/Elementwise.h"

#include "compiler/emit/Encoding.h"
#include "compiler/problem/Hardware.h"
#include "compiler/problem/Kinds.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace scalemm::tile;
using scalemm::ptx::Values;

namespace scalemm {

Values Piece::operator[](Value value) const {
  auto found = values.find(value);
  return found == values.end() ? Values(offsets.size(), value) : found->second;
}

MatrixAccess::MatrixAccess(KernelBuilder &b, Value matrix, const Place &place)
    : view(b, matrix), row(place.tileRow + place.row),
      column(place.tileColumn + place.column) {
  lineStarts.emplace(0, view.address(row, column));
}

Int MatrixAccess::inside(Offset offset) const {
  Int here = row + offset.row;
  return view.contains(here, column + offset.column);
}

Int MatrixAccess::address(Offset offset) {
  Storage storage = view.type.getStorage();
  if (view.type.hasBlocks() || !view.isEven() ||
      storage > Storage::ColumnMajor) {
    Int here = row + offset.row;
    return view.address(here, column + offset.column);
  }
  PackedUnit unit(view.type.getBits());
  int line = offset.row, step = offset.column / unit.elements;
  if (storage == Storage::ColumnMajor)
    std::swap(line, step);
  // Stepping from the nearest line leaves few multiples of the pitch, each of
  // which would be hoisted into registers for the whole kernel.
  auto [before, pointer] = *std::prev(lineStarts.upper_bound(line));
  pointer = pointer + view.pitch * (line - before);
  lineStarts.emplace(line, pointer);
  return pointer + step * unit.bytes;
}

MatrixAccess &Elementwise::access(Value view) {
  return matrices.try_emplace(view.getAsOpaquePointer(), b, view, place)
      .first->second;
}

Int Elementwise::largest(ArrayRef<Value> values) {
  // A queue makes a tree, whose levels do not wait for each other.
  Values queue;
  for (Value value : values)
    queue.push_back(ptx::magnitude(b, value));
  for (size_t at = 0; at + 1 < queue.size(); at += 2)
    queue.push_back(ptx::maximum(b, queue[at], queue[at + 1]));
  return ptx::bitsOf(b, queue.back());
}

Values Elementwise::loadRuns(MatrixAccess &matrix, const Piece &piece) {
  int bytes = place.run * matrix.view.type.getBits() / 8;
  Values results;
  for (size_t i = 0; i < piece.offsets.size(); i += place.run) {
    Int inside = matrix.inside(piece.offsets[i]),
        address = matrix.address(piece.offsets[i]);
    Ints words;
    for (int at = 0; at < bytes; at += hardware::vectorBytes)
      words.append(ptx::loadIf(b, inside, address + at,
                               std::min(bytes, hardware::vectorBytes)));
    results.append(decode(b, matrix.view.type.getElement(), words, place.run));
  }
  return results;
}

Values Elementwise::load(MatrixElementOp op, const Piece &piece) {
  MatrixAccess &matrix = access(op.getView());
  ViewType type = matrix.view.type;
  if (place.run > 2 && type.getStorage() == Storage::RowMajor &&
      type.getBlockColumns() == 1 && !op.getEnabled())
    return loadRuns(matrix, piece);
  Values enabled =
      piece[op.getEnabled() ? op.getEnabled() : Value(b.boolean(true))];
  // A run lies within one block, if blocks are whole runs.
  int together = type.getBlockColumns() % place.run ? 1 : place.run;
  DenseMap<std::tuple<int, int, Value>, Value> loaded;
  Values results;
  for (auto [offset, condition] : llvm::zip(piece.offsets, enabled)) {
    Value &value = loaded[{
        type.getBlockRows() ? offset.row : 0,
        type.getBlockColumns() ? offset.column / together : 0, condition}];
    if (!value) {
      Int wanted = matrix.inside(offset) & b(condition);
      value = matrix.view.load(wanted, matrix.address(offset));
    }
    results.push_back(value);
  }
  return results;
}

Values Elementwise::amax(AmaxOp op, const Piece &piece) {
  int columns = op.getColumns();
  auto blockOf = [&](Offset offset) {
    return std::pair{offset.row, offset.column / columns};
  };
  std::map<std::pair<int, int>, Values> blocks;
  for (auto [offset, value] : llvm::zip(piece.offsets, piece[op.getValue()]))
    blocks[blockOf(offset)].push_back(value);
  int lanes = std::min(columns / place.run, place.lanes) - 1;
  for (auto &[block, values] : blocks)
    values = {ptx::floatOf(b, ptx::maxAcrossLanes(b, largest(values), lanes))};
  return llvm::map_to_vector(
      piece.offsets, [&](Offset offset) { return blocks[blockOf(offset)][0]; });
}

void Elementwise::storeElements(StoreOp op, const Piece &piece, Int enabled) {
  MatrixAccess matrix = access(op.getView());
  int bits = matrix.view.type.getBits();
  // An accumulator's pairs may straddle the view's edge, and need not be
  // aligned.
  int together = place.run > 2 || bits == 4 ? place.run : 1,
      bytes = together * bits / 8;
  int access = std::gcd(bytes, hardware::vectorBytes);
  Values values = piece[op.getValue()];
  b.when(enabled, [&] {
    for (size_t i = 0; i < values.size(); i += together) {
      Int inside = matrix.inside(piece.offsets[i]),
          address = matrix.address(piece.offsets[i]);
      Ints words = encode(b, matrix.view.type.getElement(),
                          ArrayRef(values).slice(i, together));
      for (int at = 0; at < bytes; at += access)
        ptx::storeIf(b, inside, address + at,
                     ArrayRef(words).slice(at / 4, std::max(access / 4, 1)),
                     access);
    }
  });
}

/// The thread that has a block's first element in the tile stores for it.
void Elementwise::storeBlocks(StoreOp op, const Piece &piece, Int enabled) {
  MatrixAccess &matrix = access(op.getView());
  ViewType type = matrix.view.type;
  auto inBlock = [](auto index, int block) {
    return block ? index % block : index;
  };
  for (auto [offset, code] : llvm::zip(piece.offsets, piece[op.getValue()])) {
    if (inBlock(offset.column, type.getBlockColumns()))
      continue;
    Int row = place.row + offset.row, column = place.column + offset.column;
    Int leads = matrix.inside(offset) & enabled;
    leads = leads & inBlock(column, type.getBlockColumns()).equals(0);
    leads = leads & inBlock(row, type.getBlockRows()).equals(0);
    if (!op.getStaging()) {
      Int here = matrix.row + offset.row;
      matrix.view.put(leads, here, matrix.column + offset.column, code,
                      op.getMax());
      continue;
    }
    Int index = column / type.getBlockColumns();
    Int address = b.address(op.getStaging());
    address = address + index / chunk::scales * chunk::bytes;
    address = address + index % chunk::scales;
    ptx::storeSharedByteIf(b, leads, address + chunk::rowOffset(row), b(code));
  }
}

void Elementwise::run(Operation &op, Piece &piece) {
  if (auto store = dyn_cast<StoreOp>(op)) {
    Int enabled = store.getEnabled() ? b(store.getEnabled()) : b.boolean(true);
    if (store.getView().getType().hasBlocks())
      return storeBlocks(store, piece, enabled);
    return storeElements(store, piece, enabled);
  }
  if (isa<MatrixElementOp, AmaxOp>(op)) {
    piece.values.try_emplace(op.getResult(0),
                             isa<AmaxOp>(op)
                                 ? amax(cast<AmaxOp>(op), piece)
                                 : load(cast<MatrixElementOp>(op), piece));
    return;
  }
  auto operands = llvm::map_to_vector(
      op.getOperands(), [&](Value operand) { return piece[operand]; });
  for (size_t i = 0; i < piece.offsets.size(); ++i) {
    SmallVector<const void *, 4> key = {&op};
    IRMapping mapping;
    for (auto [operand, values] : llvm::zip(op.getOperands(), operands)) {
      key.push_back(values[i].getAsOpaquePointer());
      mapping.map(operand, values[i]);
    }
    Operation *&copy = emitted[key];
    if (!copy)
      copy = b.clone(op, mapping);
    for (auto [result, value] : llvm::zip(op.getResults(), copy->getResults()))
      piece.values[result].push_back(value);
  }
}

} // namespace scalemm
