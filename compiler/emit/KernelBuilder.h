// A thin layer that lets emitters read like the kernel. It owns locations,
// constants and insertion points, and makes no scheduling decisions.

#ifndef SCALEMM_COMPILER_EMIT_KERNELBUILDER_H
#define SCALEMM_COMPILER_EMIT_KERNELBUILDER_H

#include "compiler/problem/Launch.h"
#include "compiler/problem/Memory.h"
#include "compiler/problem/Targets.h"
#include "dialects/tile/Tile.h"

namespace scalemm {

class KernelBuilder;

/// An unsigned integer or a truth value in the kernel. Operators emit code at
/// the builder's insertion point and fold constants.
class Int {
public:
  Int(KernelBuilder &builder, mlir::Value value)
      : builder(&builder), value(value) {}
  operator mlir::Value() const { return value; }

  /// Either another value or a constant, which takes this value's type.
  struct Other {
    Other(Int other) : value(other.value) {}
    Other(int64_t constant) : constant(constant) {}
    mlir::Value value;
    int64_t constant = 0;
  };

  Int operator+(Other other) const;
  Int operator-(Other other) const;
  Int operator*(Other other) const;
  /// A product that is divided must not have wrapped.
  Int operator/(Other other) const;
  Int operator%(Other other) const;
  Int operator&(Other other) const;
  Int operator|(Other other) const;
  Int operator^(Other other) const;
  Int operator<<(Other other) const;
  Int operator>>(Other other) const;
  Int operator<(Other other) const;
  Int equals(Other other) const;
  Int differs(Other other) const;
  Int min(Other other) const;
  Int ceilDiv(int64_t divisor) const;
  /// Zero-extends or truncates.
  Int toWidth(unsigned bits) const;

  /// Its value, if the launcher can work that out.
  std::optional<Extent> asExtent() const;
  std::optional<int64_t> asConstant() const;
  /// False if that is not known.
  bool isMultipleOf(int64_t n) const;

private:
  mlir::Value resolve(Other other) const;
  template <typename Op, typename... Args>
  Int apply(Other other, Args... leading) const;

  KernelBuilder *builder;
  mlir::Value value;
};

using Ints = llvm::SmallVector<Int>;

class KernelBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Body = llvm::function_ref<void()>;

  /// Inserts before `op`.
  explicit KernelBuilder(mlir::Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}

  Int operator()(mlir::Value value) { return {*this, value}; }
  Int integer(int64_t value, unsigned bits);
  Int i32(int64_t value) { return integer(value, 32); }
  Int boolean(bool value) { return integer(value, 1); }
  Int select(Int condition, Int ifTrue, Int ifFalse);

  mlir::Value f32(float value);
  mlir::Value add(mlir::Value x, mlir::Value y);
  mlir::Value multiply(mlir::Value x, mlir::Value y);
  mlir::Value choose(Int condition, mlir::Value x, mlir::Value otherwise);
  Int isNonZero(mlir::Value x);

  void when(Int condition, Body then, Body otherwise = nullptr);
  void loop(Int begin, Int end, Int step, llvm::function_ref<void(Int)> body);
  /// A loop that ptxas does not unroll.
  void rolledLoop(Int begin, Int end, Int step,
                  llvm::function_ref<void(Int)> body);
  void rolledLoop(Int begin, Int end, llvm::function_ref<void(Int)> body);
  /// Runs `body` with the insertion point at the end of `block`.
  void appendTo(mlir::Block *block, Body body);

  /// Pointers and strides are i64; scalars are f32.
  mlir::Value parameter(tile::ParameterKind kind, Argument argument,
                        int64_t offset = 0);
  Int extent(Extent extent, unsigned bits = 32);
  /// The kernel around the insertion point.
  tile::KernelOp kernel() const;
  Int thread();
  /// This warp's index in its team, and the team's in its role.
  Int warp();
  Int team();
  /// The start of a buffer's or a channel's first slot, or of a map.
  Int address(mlir::Value of);
  Int address(mlir::Value buffer, mlir::Value slot);

  llvm::SmallVector<mlir::Value> read(mlir::Value fragment);
  void write(mlir::Value fragment, mlir::ValueRange values);
};

/// Its `arch` must be known.
const Capabilities &targetOf(tile::KernelOp kernel);
Allocation allocationOf(tile::BufferType type);

/// The ops of one kind below `root`, in program order. Safe to rewrite.
template <typename Op>
llvm::SmallVector<Op> findAll(mlir::Operation *root) {
  llvm::SmallVector<Op> found;
  root->walk<mlir::WalkOrder::PreOrder>([&](Op op) { found.push_back(op); });
  return found;
}

/// Calls `lower` on each op of one kind, with a builder before it, and erases
/// the op.
template <typename Op, typename Lower>
void lowerEach(mlir::Operation *root, Lower lower) {
  for (Op op : findAll<Op>(root)) {
    KernelBuilder b(op);
    lower(b, op);
    op->erase();
  }
}

/// The same for several kinds in turn, with a function that takes them all.
template <typename... Ops, typename Lower>
void lowerAll(mlir::Operation *root, Lower lower) {
  (lowerEach<Ops>(root, lower), ...);
}

Int larger(KernelBuilder &b, Int x, Int y);

} // namespace scalemm

#endif // SCALEMM_COMPILER_EMIT_KERNELBUILDER_H
