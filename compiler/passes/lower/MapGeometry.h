// A tile.tensor_map as the copy engine sees it.

#ifndef SCALEMM_COMPILER_PASSES_LOWER_MAPGEOMETRY_H
#define SCALEMM_COMPILER_PASSES_LOWER_MAPGEOMETRY_H

#include "compiler/emit/KernelBuilder.h"

namespace scalemm {

/// Dimensions run from the innermost out. Packed elements count in bytes, and a
/// row of chunks in lines, the smallest pieces that can be copied apart. Paired
/// rows take three dimensions. Clipping, and then a stack, each add one.
struct MapGeometry {
  /// Takes a map, or a window of one.
  explicit MapGeometry(mlir::Value of);

  /// The coordinates of a position, or of a slice of the box that starts there.
  llvm::SmallVector<mlir::Value>
  at(KernelBuilder &b, Int row, Int column,
     std::optional<Int> slice = std::nullopt) const;
  /// Nothing if the launcher cannot work it out.
  std::optional<KernelParameter> parameter() const;

  tile::TensorMapOp map;
  /// One CTA copies one of so many slices of a box, along dimension 1.
  int slices = 1;
  /// Boxes side by side in a row of the buffer.
  int panels = 1;

private:
  int dimensionOf(tile::Axis axis) const;
  /// The positions along an axis to each step of the dimension that clips it.
  int clipStep(tile::Axis axis) const;
  /// The bytes in such a step, along a line of memory.
  int64_t clipBytes() const;
  void addPairs(TensorMapRule &rule) const;

  tile::WindowOp window;
  llvm::SmallVector<int64_t, 3> box;
  tile::Storage storage;
  int pairs;
  /// So many of the view's columns move their coordinate by `stepLength`.
  int perStep = 1, stepLength = 1;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_PASSES_LOWER_MAPGEOMETRY_H
