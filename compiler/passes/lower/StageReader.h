// One K block of one side in shared memory, as a thread that decodes it sees
// it.

#ifndef SCALEMM_COMPILER_PASSES_LOWER_STAGEREADER_H
#define SCALEMM_COMPILER_PASSES_LOWER_STAGEREADER_H

#include "compiler/emit/Decoding.h"

namespace scalemm {

/// The neighbouring lanes that share a row.
constexpr int rowLanes = 4;

class StageReader {
public:
  /// Takes a tile.convert or a tile.read_rows.
  template <typename Op>
  StageReader(KernelBuilder &b, Op op)
      : type(op.getStage().getType()), b(b), rowBytes(type.getRowBytes()),
        lane(ptx::lane(b)), start(b.address(op.getStage(), op.getSlot())),
        scales(
            locate(op.getScales(), op.getSlot(), op.getFrom(), op.getGroup())),
        zeros(
            locate(op.getZeros(), op.getSlot(), op.getFrom(), op.getGroup())) {}

  /// This thread's quarter of row `first + lane / 4`. `first` is a multiple
  /// of 8.
  StoredRun read(Int first);
  /// Of the same row, the two elements in every eight that wgmma wants from
  /// this thread, arranged so that `decodeRuns` gives them in order.
  StoredRun readInOrder(Int first);
  /// From an MN-major stage, this thread's words of rows `first + lane / 4 * 2`
  /// and the next. `first` is a multiple of 16.
  llvm::SmallVector<StoredRun, 2> readTransposed(Int first, bool decodes);

  tile::BufferType type;

private:
  /// A buffer of scales or zero points. A unit serves at least a run.
  struct Units {
    tile::BufferType type;
    /// Of the first row's first unit in this K block.
    mlir::Value address;
    int inBlock = 0, bytes = 0;
  };

  Units locate(mlir::Value buffer, mlir::Value slot, mlir::Value column,
               int group);
  /// Those of the row's whole block, or of this thread's quarter.
  ptx::Values readUnits(const Units &units, Int row, bool whole);
  StoredRun withScales(ptx::Values words, Int row, bool whole);
  ptx::Values nibblesInOrder(Int first);
  ptx::Values sixBitsInOrder(Int first);
  ptx::Values bytesInOrder(Int first);

  KernelBuilder &b;
  int rowBytes;
  Int lane, start;
  Units scales, zeros;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_PASSES_LOWER_STAGEREADER_H
