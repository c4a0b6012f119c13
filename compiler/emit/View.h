// Addresses in a tile.view, or in a window of one.

#ifndef SCALEMM_COMPILER_EMIT_VIEW_H
#define SCALEMM_COMPILER_EMIT_VIEW_H

#include "compiler/emit/KernelBuilder.h"

namespace scalemm {

class View {
public:
  View(KernelBuilder &b, mlir::Value view);

  tile::ViewType type;
  Int base, rows, columns;
  /// Its first stride.
  Int pitch;

  /// Of the stored value that serves a position.
  Int address(Int row, Int column) const;
  /// Whether each row lies one stride after the one before.
  bool isEven() const { return !pairs; }
  Int contains(Int row, Int column) const;
  /// Keeps reads inside the caller's buffer with no branch. What is read for
  /// rows past the end reaches only outputs that are dropped.
  Int clamp(Int row) const { return row.min(rows - 1); }

  /// The stored value as f32, or zero unless `condition` holds.
  mlir::Value load(Int condition, Int address) const;
  /// As tile.put, but the position must be inside if `condition` holds.
  void put(Int condition, Int row, Int column, mlir::Value code,
           bool max) const;

  /// The word of a row that serves a column.
  Int wordOf(Int column) const;
  /// Where a word starts. Past the row's end, its last one repeats.
  Int wordAddress(Int row, Int word) const;
  /// Its values, with zero bytes past the row's end.
  Int loadWord(Int row, Int word) const;

private:
  int perWord() const { return 32 / type.getBits(); }
  Int storedColumns() const;
  Int storedRow(Int row) const;
  Int rowOffset(Int storedRow) const;
  Int columnOffset(Int storedColumn) const;

  KernelBuilder *b;
  Int lastStride;
  int pairs;
  bool adjacent;
  /// Of the whole view, and where a window starts in them.
  Int allRows;
  std::optional<Int> firstRow;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_EMIT_VIEW_H
