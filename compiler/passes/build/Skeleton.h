// Builds and finds the pieces of a GEMM's kernel, for the passes that write a
// plan's choices into it.

#ifndef SCALEMM_COMPILER_PASSES_BUILD_SKELETON_H
#define SCALEMM_COMPILER_PASSES_BUILD_SKELETON_H

#include "compiler/passes/build/TileBuilder.h"
#include "compiler/schedule/Plan.h"

namespace scalemm {

class Skeleton : public TileBuilder {
public:
  Skeleton(tile::KernelOp kernel, const Plan &plan)
      : TileBuilder(kernel), plan(plan) {}

  // Each view is labelled with the name of its argument.
  mlir::Value dataView(const Side &side);
  mlir::Value scaleView(const Side &side);
  mlir::Value zeroView(const Side &side);
  /// C or D, with the tile's rows as its rows.
  mlir::Value resultView(Argument argument, mlir::Type element);
  mlir::Type outputType();
  /// Where the item's tile starts in D.
  std::pair<mlir::Value, mlir::Value> outputOrigin(WorkItem item);
  mlir::Value stagingBuffer();
  /// In the workspace of a fold.
  mlir::Value flagsView();

  /// A buffer for the side's elements, or for its scales. With a `prefix`, it
  /// holds the elements as the MMA takes them.
  mlir::Value dataBuffer(const Side &side, BufferShape shape,
                         llvm::StringRef prefix = "");
  mlir::Value scaleBuffer(const Side &side, BufferShape shape);
  /// The first of the side's rows that this CTA holds.
  mlir::Value firstHeld(WorkItem item, const Side &side);
  /// Which CTAs share the side's elements, if any do.
  std::optional<tile::Sharers> sharersOf(const Side &side) const;

  /// Appends a role that fills one slot of `channel` for each K block, which
  /// starts at column `k`.
  tile::RoleOp
  scaleRole(int warps, mlir::Value channel, tile::Signal signal, tile::Ctas to,
            llvm::function_ref<void(WorkItem, Int k, mlir::Value slot)> fill);
  void forEachK(WorkItem item,
                llvm::function_ref<void(Int block, Int afterFirst)> body);
  /// The first column of the K block of the loop that is being filled.
  Int currentK();

  mlir::Value acquire(mlir::Value channel);
  mlir::Value wait(mlir::Value channel);
  void commit(mlir::Value slot, tile::Signal signal, tile::Ctas to);
  tile::ReleaseOp release(mlir::Value slot, tile::Signal signal, tile::Ctas to);

  const Plan &plan;

private:
  Origin originOf(const Side &side, Argument argument, int64_t inRow) const;
};

inline tile::Axis axisOf(const VectorInput &vector) {
  return vector.alongRows ? tile::Axis::Rows : tile::Axis::Columns;
}

/// The op of one kind that uses a value, such as the release of a slot.
template <typename Op>
Op userOf(mlir::Value value) {
  for (mlir::Operation *user : value.getUsers())
    if (auto op = llvm::dyn_cast<Op>(user))
      return op;
  return nullptr;
}

/// The argument that a view is labelled with, if any.
inline std::optional<Argument> argumentOf(tile::ViewOp view) {
  return findName<Argument>(argumentNames, view.getLabel());
}

/// The role that fetches the epilogue's vectors, or null.
tile::RoleOp vectorsRole(tile::KernelOp kernel);

} // namespace scalemm

#endif // SCALEMM_COMPILER_PASSES_BUILD_SKELETON_H
