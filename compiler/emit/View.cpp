#include "compiler/emit/View.h"

#include "compiler/emit/Encoding.h"
#include "compiler/problem/Kinds.h"

using namespace mlir;
using scalemm::tile::Storage;

namespace scalemm {

static tile::ViewOp opOf(Value view) {
  return tile::declarationOf<tile::ViewOp>(view);
}

View::View(KernelBuilder &b, Value view)
    : type(opOf(view).getType()), base(b(opOf(view).getBase())),
      rows(b(opOf(view).getRows())), columns(b(opOf(view).getColumns())),
      pitch(b(opOf(view).getStrides().front())), b(&b),
      lastStride(b(opOf(view).getStrides().back())),
      pairs(opOf(view).getPairs()), adjacent(opOf(view).getAdjacent()),
      allRows(rows) {
  auto window = view.getDefiningOp<tile::WindowOp>();
  if (!window)
    return;
  if (window.getIndex())
    base = base + b(window.getIndex()).toWidth(64) * b(window.getStride());
  if (window.getAxis() == tile::Axis::Rows) {
    firstRow = b(window.getFirst());
    rows = b(window.getCount());
  } else if (window.getAxis() && type.getBlockColumns()) {
    base = base + columnOffset(b(window.getFirst()) / type.getBlockColumns());
    columns = b(window.getCount());
  }
}

Int View::storedRow(Int row) const {
  if (firstRow)
    row = row + *firstRow;
  if (pairs) {
    Int turn = row / pairs, half = turn % 2;
    Int inHalf = turn / 2 * pairs;
    inHalf = inHalf + row % pairs;
    row = adjacent ? inHalf * 2 + half : half * (allRows / 2) + inHalf;
  }
  return row / type.getBlockRows();
}

Int View::rowOffset(Int row) const {
  if (type.getStorage() == Storage::ColumnMajor)
    return row.toWidth(64) * llvm::divideCeil(type.getBits(), 8);
  if (type.getStorage() != Storage::Swizzled)
    return row.toWidth(64) * pitch;
  Int chunks = (row / chunk::rows).toWidth(64) * pitch;
  return chunks + chunk::rowOffset(row % chunk::rows).toWidth(64);
}

Int View::columnOffset(Int column) const {
  if (type.getStorage() == Storage::Swizzled) {
    Int chunks = (column / chunk::scales).toWidth(64) * chunk::bytes;
    return chunks + (column % chunk::scales).toWidth(64);
  }
  PackedUnit unit(type.getBits());
  Int index = (unit.elements > 1 ? column / unit.elements : column).toWidth(64);
  if (type.getStorage() == Storage::RowMajor)
    return index * unit.bytes;
  return index * lastStride;
}

// Loops mostly run down the rows, and can then keep the first sum.
Int View::address(Int row, Int column) const {
  Int address = base;
  if (type.getBlockColumns())
    address = address + columnOffset(column / type.getBlockColumns());
  if (type.getBlockRows())
    address = address + rowOffset(storedRow(row));
  return address;
}

Int View::contains(Int row, Int column) const {
  Int inside = type.getBlockRows() ? row < rows : b->boolean(true);
  return type.getBlockColumns() ? inside & (column < columns) : inside;
}

Value View::load(Int condition, Int address) const {
  Ints words =
      ptx::loadIf(*b, condition, address, llvm::divideCeil(type.getBits(), 8));
  return decode(*b, type.getElement(), words, 1).front();
}

void View::put(Int condition, Int row, Int column, Value code, bool max) const {
  Int word = code.getType().isF32() ? ptx::bitsOf(*b, code) : (*b)(code);
  if (max)
    ptx::raiseIf(*b, condition, address(row, column), word);
  else
    ptx::storeIf(*b, condition, address(row, column), word, type.getBits() / 8);
}

Int View::storedColumns() const {
  int block = type.getBlockColumns();
  return block ? columns.ceilDiv(block) : b->i32(1);
}

Int View::wordOf(Int column) const {
  int block = type.getBlockColumns();
  return block ? column / (block * perWord()) : b->i32(0);
}

Int View::wordAddress(Int row, Int word) const {
  int block = type.getBlockColumns();
  Int words = block ? columns.ceilDiv(block * perWord()) : b->i32(1);
  Int start = base + rowOffset(storedRow(row));
  bool swizzled = type.getStorage() == Storage::Swizzled;
  return start +
         word.min(words - 1).toWidth(64) * (swizzled ? chunk::bytes : 4);
}

Int View::loadWord(Int row, Int word) const {
  int count = perWord(), bits = type.getBits();
  Int scales = storedColumns();
  bool whole = scales.isMultipleOf(count) ||
               (type.getBlockColumns() &&
                columns.isMultipleOf(type.getBlockColumns() * count));
  Int value = b->i32(0), zero = value;
  if (whole || type.getStorage() == Storage::Swizzled) {
    value = ptx::loadGlobal(*b, wordAddress(row, word), 32);
  } else {
    Int start = wordAddress(row, zero);
    for (int i = 0; i < count; ++i) {
      Int column = (word * count + i).min(scales - 1).toWidth(64);
      Int address = start + column * (bits / 8);
      value = value | ptx::loadGlobal(*b, address, bits).toWidth(32)
                          << bits * i;
    }
  }
  Int words = scales / count, last = zero;
  if (!whole) {
    Int kept = (b->i32(1) << scales % count * bits) - 1;
    last = b->select(word.equals(words), value & kept, zero);
  }
  return b->select(word < words, value, last);
}

} // namespace scalemm
