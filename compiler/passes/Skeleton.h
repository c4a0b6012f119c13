// Builds and finds the pieces of a kernel's skeleton, for the passes that shape
// it.

#ifndef SCALEMM_COMPILER_PASSES_SKELETON_H
#define SCALEMM_COMPILER_PASSES_SKELETON_H

#include "compiler/emit/KernelBuilder.h"
#include "compiler/schedule/Plan.h"

namespace scalemm {

/// The first row and column of a CTA's tile.
struct TileOrigin {
  mlir::Value row, column;

  mlir::Value along(bool rows) const { return rows ? row : column; }
};

/// The tile of the loop around `op`.
TileOrigin originAt(mlir::Operation *op);

tile::Axis axisOf(const Plan &plan, const Side &side);

/// The side along whose axis a buffer lies.
const Side &sideOf(const Plan &plan, mlir::Value buffer);

class Skeleton : public KernelBuilder {
public:
  /// Inserts at the end of the kernel.
  Skeleton(tile::KernelOp kernel, const Plan &plan);

  // Declarations go before the first role, wherever the insertion point is.
  mlir::Value channel(llvm::StringRef label, int slots);
  tile::BufferOp buffer(const llvm::Twine &label, Allocation allocation);
  mlir::Value vectorBuffer(const VectorInput &vector, int slots);
  mlir::Value tensorMap(Argument argument, int bits,
                        llvm::ArrayRef<Extent> extents,
                        llvm::ArrayRef<int64_t> strides,
                        llvm::ArrayRef<int64_t> box, int swizzle);

  /// Appends a role to the kernel.
  tile::RoleOp role(llvm::StringRef label, int warps, Body body);
  /// Appends a role that fills one slot of `channel` for each K block.
  void
  scaleRole(int warps, mlir::Value channel, tile::Signal signal, tile::Ctas to,
            llvm::function_ref<void(TileOrigin, Int k, mlir::Value slot)> fill);
  void awaitPredecessor();
  void forEachTile(llvm::function_ref<void(TileOrigin)> body);
  void forEachK(llvm::function_ref<void(Int k, Int afterFirst)> body);

  mlir::Value acquire(mlir::Value channel);
  mlir::Value wait(mlir::Value channel);
  void commit(mlir::Value slot, tile::Signal signal, tile::Ctas to);
  tile::ReleaseOp release(mlir::Value slot, tile::Signal signal, tile::Ctas to);

  void gather(const VectorInput &vector, TileOrigin origin, mlir::Value k,
              mlir::Value buffer, mlir::Value slot);

  const tile::KernelOp kernel;
  const Plan &plan;

private:
  void moveToDeclarations();
};

/// The commit or release that gives `slot` back.
template <typename Op>
Op userOf(mlir::Value slot) {
  for (mlir::Operation *user : slot.getUsers())
    if (auto op = llvm::dyn_cast<Op>(user))
      return op;
  return nullptr;
}

} // namespace scalemm

#endif // SCALEMM_COMPILER_PASSES_SKELETON_H
