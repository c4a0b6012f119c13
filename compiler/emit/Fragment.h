// Which elements of a tile a thread holds. One layout serves both targets:
// tensor memory is read in the shape of a wgmma accumulator.

#ifndef SCALEMM_COMPILER_EMIT_FRAGMENT_H
#define SCALEMM_COMPILER_EMIT_FRAGMENT_H

#include "compiler/emit/KernelBuilder.h"

namespace scalemm {

/// A register's position relative to the thread's first element.
struct Offset {
  int row, column;

  int along(tile::Axis axis) const {
    return axis == tile::Axis::Rows ? row : column;
  }
};

class FragmentLayout {
public:
  explicit FragmentLayout(mlir::Value fragment);

  int warpHeight() const { return type.getRows() / type.getWarpRows(); }
  int warpWidth() const { return type.getColumns() / type.getWarpColumns(); }
  int stripRows() const { return type.getStripRows(); }
  int strips() const { return warpHeight() / stripRows(); }
  /// The registers that cover so many columns of a strip.
  int registersFor(int columns) const { return columns * stripRows() / 32; }
  int registers() const { return type.getRegisters(); }
  /// The register that starts 8 columns of a strip.
  int firstRegister(int strip, int column) const;
  Offset offset(int index) const;

  /// A position in the tile is the sum of these three and an Offset.
  int partStart(tile::Axis axis) const { return start.along(axis); }
  Int warpStart(KernelBuilder &b, tile::Axis axis) const;
  static Int laneStart(KernelBuilder &b, tile::Axis axis);

  /// The distance between warps, or 0 if there is only one along the axis.
  int warpStride(tile::Axis axis) const;

private:
  tile::FragmentType type;
  Offset start;
};

/// Reads a vector buffer at a fragment's elements, each entry once.
class VectorReader {
public:
  VectorReader(KernelBuilder &b, mlir::Value buffer, mlir::Value slot,
               tile::Axis axis, const FragmentLayout &layout);

  mlir::Value at(KernelBuilder &b, int index);

private:
  FragmentLayout layout;
  tile::Axis axis;
  int granule;
  bool uniform;
  mlir::Value address;
  llvm::DenseMap<int, mlir::Value> loaded;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_EMIT_FRAGMENT_H
