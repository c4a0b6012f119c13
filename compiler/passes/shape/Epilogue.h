// Edits the value that a kernel's epilogue stores.

#ifndef SCALEMM_COMPILER_PASSES_SHAPE_EPILOGUE_H
#define SCALEMM_COMPILER_PASSES_SHAPE_EPILOGUE_H

#include "compiler/passes/build/Skeleton.h"

namespace scalemm {

class Epilogue {
public:
  /// Emits a value inside the region.
  using Term = std::function<mlir::Value()>;

  /// With a gate, a kernel has one epilogue before it and one `afterGate`.
  explicit Epilogue(Skeleton &b, bool afterGate = false);

  /// Has a role of its own fetch the vector during each tile's MMAs, so that
  /// the stores do not wait for global memory.
  Term stage(mlir::Value view, const VectorInput &vector);
  /// Null unless the problem has the input.
  Term stage(const EpilogueInput &input);
  /// Applies those of the problem's inputs that have this use.
  void apply(EpilogueInput::Use use);

  /// Multiplies the sum. Must come before any `add` or `map`.
  void multiply(const Term &factor);
  void add(const Term &term);
  /// Replaces the value so far by a function of it.
  void map(llvm::function_ref<mlir::Value(mlir::Value)> function);

private:
  void createChannel();

  Skeleton &b;
  /// The store or the yield that takes the value.
  mlir::Operation *sink;
  tile::CommitOp commit;
  mlir::Value slot;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_PASSES_SHAPE_EPILOGUE_H
