// A square of the source in shared memory, which reads as well along its
// columns as along its rows.

#ifndef SCALEMM_COMPILER_QUANTIZE_TILE_H
#define SCALEMM_COMPILER_QUANTIZE_TILE_H

#include "compiler/quantize/Arithmetic.h"

namespace scalemm::quant {

/// Neighbouring lanes take the runs of one row of an operand.
constexpr int lanesPerRow = tileSide / runLength;

/// The tile as one of the two operands sees it. All are i32.
struct Side {
  bool transposed;
  /// The operand's extents.
  Int rows, k;
  /// The tile's place in it.
  Int firstRow, firstK;
};

class Tile {
public:
  /// This CTA's tile.
  Tile(Function &b, DataType type);

  Side side(bool transposed) const;
  /// False for a CTA that only fills up the last band.
  Int exists() const { return top < paddedRows; }

  /// Starts to copy the tile, with zeros beyond the source's edges.
  void fetch() const;
  /// Waits for the whole CTA's copies.
  void await() const;

  /// Takes a row of the operand, counted within the tile, and this lane's run.
  using Visit = llvm::function_ref<void(Int row, llvm::ArrayRef<Value> run)>;
  /// Each warp takes 32 rows, with converged lanes. Rows past the operand's end
  /// are zeros, or are left out.
  void forEachRun(const Side &side, Visit visit) const;
  /// Of this thread's runs.
  Int largestInRuns(const Side &side) const;
  /// Of the whole tile. It may be called once.
  Int largest() const;

  /// Where this lane's runs start, within the tile.
  Int runStart() const { return lane % lanesPerRow * runLength; }
  /// `tileScaleBytes` of shared memory.
  Int scaleSpace(const Side &side) const;

private:
  Int vectorOffset(Int vector, Int rowGroup) const;
  void readAlongRow(Int first, Visit visit) const;
  void readAlongColumns(Int first, Visit visit) const;

  Function &b;
  DataType type;
  int64_t size, rowBytes;
  Int lane, warp, rows, columns, paddedRows, top, left;
};

} // namespace scalemm::quant

#endif // SCALEMM_COMPILER_QUANTIZE_TILE_H
