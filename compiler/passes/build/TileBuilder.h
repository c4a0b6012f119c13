// Creates a kernel's declarations, roles and loops.

#ifndef SCALEMM_COMPILER_PASSES_BUILD_TILEBUILDER_H
#define SCALEMM_COMPILER_PASSES_BUILD_TILEBUILDER_H

#include "compiler/emit/KernelBuilder.h"
#include "compiler/emit/Types.h"
#include "scalemm/Quantization.h"

namespace scalemm {

/// The arguments of a tile.for_each_tile.
struct WorkItem {
  mlir::Value row, column, firstBlock, lastBlock;

  mlir::Value along(bool rows) const { return rows ? row : column; }
};

/// The item of the loop that is, or is around, `op`.
WorkItem itemAt(mlir::Operation *op);

/// Where a view starts. With no `pitch`, its strides are the argument's own.
struct Origin {
  Argument argument;
  int64_t offset = 0;
  std::optional<Extent> pitch = std::nullopt;
};

/// An empty kernel in front of `op`.
tile::KernelOp createKernel(mlir::Operation *op, const llvm::Twine &entry,
                            Arch arch);

class TileBuilder : public KernelBuilder {
public:
  /// Inserts at the end of the kernel.
  explicit TileBuilder(tile::KernelOp kernel);

  template <typename Format>
  mlir::Type type(Format format) {
    return typeOf(getContext(), format);
  }

  /// Runs `create` in front of the first role, wherever the insertion point is.
  template <typename Create>
  auto declare(Create create) {
    InsertionGuard guard(*this);
    mlir::Block *body = kernel().getBody();
    setInsertionPoint(body, find_if(*body, llvm::IsaPred<tile::RoleOp>));
    return create();
  }

  // These are declarations.
  /// Equal sizes are declared once.
  Int size(Extent value, unsigned bits = 32);
  mlir::Value channel(llvm::StringRef label, int slots);
  mlir::Value buffer(const llvm::Twine &label, BufferShape shape,
                     mlir::Type element);
  /// A word for each of so many warps.
  mlir::Value scratch(int warps);
  mlir::Value view(const llvm::Twine &label, Origin origin, Extent rows,
                   Extent columns, mlir::Type element,
                   tile::Storage storage = tile::Storage::RowMajor,
                   int blockRows = 1, int blockColumns = 1);
  /// `plain` is the storage of scales that are not swizzled.
  mlir::Value scaleView(const llvm::Twine &label, Origin origin, Extent rows,
                        Extent k, const Operand &operand, tile::Storage plain);
  /// One f32.
  mlir::Value scalarView(Argument argument);
  mlir::Value tensorMap(mlir::Value view, mlir::Value buffer,
                        std::optional<tile::Sharers> multicast = std::nullopt);

  /// So many rows of a view, from `first`.
  mlir::Value window(mlir::Value view, mlir::Value first, mlir::Value count);
  /// `global` is the two results of a scale above it.
  tile::ScaleOp blockScale(const Quantization &job, mlir::Value amax,
                           mlir::ValueRange global);
  tile::ScaleOp scale(tile::ScaleRule rule, mlir::Value amax, Element element,
                      mlir::ValueRange global = {});

  /// Appends a role to the kernel.
  tile::RoleOp role(llvm::StringRef label, int warps, Body body);
  void awaitPredecessor();
  /// Over the kernel's list of work.
  void forEachTile(llvm::function_ref<void(WorkItem)> body);
  /// Fills the region of an epilogue, a sweep or an apply.
  void forEachElement(mlir::Operation *op,
                      llvm::function_ref<void(mlir::Value)> body);
  tile::StoreOp store(mlir::Value value, mlir::Value view,
                      mlir::Value staging = nullptr);
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_PASSES_BUILD_TILEBUILDER_H
