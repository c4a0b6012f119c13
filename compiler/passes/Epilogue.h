// Edits the element-wise function of a kernel's stores.

#ifndef SCALEMM_COMPILER_PASSES_EPILOGUE_H
#define SCALEMM_COMPILER_PASSES_EPILOGUE_H

#include "compiler/passes/Skeleton.h"

namespace scalemm {

class Epilogue {
public:
  /// Emits a value inside a store's region.
  using Term = std::function<mlir::Value()>;

  explicit Epilogue(Skeleton &b);

  /// Has a role of its own fetch the vector during each tile's MMAs, so that
  /// the stores do not wait for global memory.
  Term stage(const VectorInput &vector);

  /// Multiplies the sum. Must come before any `add` or `map`.
  void multiply(const Term &factor);
  void add(const Term &term);
  /// Replaces the value so far by a function of it.
  void map(llvm::function_ref<mlir::Value(mlir::Value)> function);

private:
  void createChannel();

  Skeleton &b;
  llvm::SmallVector<tile::StoreOp> stores;
  tile::CommitOp commit;
  mlir::Value slot;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_PASSES_EPILOGUE_H
