// What the kernels of all quantisers are built from.

#ifndef SCALEMM_COMPILER_PASSES_BUILD_JOBBUILDER_H
#define SCALEMM_COMPILER_PASSES_BUILD_JOBBUILDER_H

#include "compiler/passes/build/TileBuilder.h"
#include "compiler/problem/Job.h"

namespace scalemm::quant {

constexpr Extent m = Extent::of(Size::M), k = Extent::of(Size::K);

/// The views of one operand.
struct Side {
  bool transposed;
  mlir::Value data, scales;
  /// The scale that spans the tensor, if there is one.
  mlir::Value tensorScale;
  /// Swizzled scales pass through this, so that they leave as whole lines.
  mlir::Value chunks = nullptr;
  /// The global scales, if each row has one.
  mlir::Value rowScales = nullptr;

  tile::ViewOp view() const { return data.getDefiningOp<tile::ViewOp>(); }
  /// The tile's origin, as this operand sees it.
  mlir::Value row(WorkItem item) const { return item.along(!transposed); }
  mlir::Value column(WorkItem item) const { return item.along(transposed); }
};

class JobBuilder : public TileBuilder {
public:
  using TileBuilder::TileBuilder;

protected:
  /// `height` is that of the operand that is not transposed.
  Side declareSide(const Operand &operand, bool transposed, Extent height = m) {
    using enum Argument;
    Extent rows = transposed ? k : height,
           columns = transposed ? Extent::of(Size::PaddedM) : k;
    Argument data = transposed ? B : A, scales = transposed ? BScale : AScale;
    Side side = {
        transposed,
        view(toString(data), {data}, rows, columns, type(operand.element)),
        scaleView(toString(scales), {scales}, rows, columns, operand,
                  tile::Storage::Strided),
        nullptr};
    if (operand.globalPerRow)
      side.rowScales =
          view(toString(AGlobalScale), {AGlobalScale, 0, Extent{sizeof(float)}},
               rows, columns, getF32Type(), tile::Storage::Strided, 1, 0);
    else if (operand.globalScale)
      side.tensorScale = scalarView(transposed ? BGlobalScale : AGlobalScale);
    else if (hasTensorScale(operand))
      side.tensorScale = side.scales;
    return side;
  }

  tile::GridWorkOp grid(Extent rows, Extent columns, int tileRows,
                        int tileColumns, mlir::Value band = nullptr,
                        mlir::Value warps = nullptr) {
    mlir::Value height = size(rows), width = size(columns);
    return tile::GridWorkOp::create(*this, getType<tile::WorkType>(), height,
                                    width, tileRows, tileColumns, band, warps);
  }

  /// Every thread waits, so a kernel's end implies that of all before it.
  void forOwnTile(int warps, llvm::function_ref<void(WorkItem)> body) {
    role("main", warps, [&] {
      forEachTile([&](WorkItem item) {
        awaitPredecessor();
        body(item);
      });
    });
  }

  mlir::Value get(mlir::Value view, mlir::Value row, mlir::Value enabled) {
    return tile::GetOp::create(*this, getF32Type(), view, row, i32(0), enabled);
  }

  mlir::Value get(mlir::Value scalar) {
    mlir::Value zero = i32(0);
    return get(scalar, zero, boolean(true));
  }

  /// A dense column of values.
  mlir::Value columnOf(Argument argument, Extent rows, mlir::Type element,
                       int64_t width = 1) {
    return view(
        toString(argument),
        {argument, 0, Extent{width * element.getIntOrFloatBitWidth() / 8}},
        rows, {width}, element);
  }

  /// Where one of a token's slots went.
  struct Slot {
    Int index, row, placed;
  };

  llvm::SmallVector<Slot> slotsOf(mlir::Value token, int64_t topK) {
    mlir::Value rows = columnOf(Argument::Rows, m.times(topK), getI32Type());
    llvm::SmallVector<Slot> slots;
    for (int64_t j = 0; j < topK; ++j) {
      Int index = (*this)(token)*topK + j;
      Int row(*this, tile::IndexAtOp::create(*this, getI32Type(), rows, index));
      slots.push_back({index, row, row.differs(-1)});
    }
    return slots;
  }

  /// The slot's row of a view, or no row.
  mlir::Value rowOf(mlir::Value view, const Slot &slot) {
    return window(view, slot.row, slot.placed.toWidth(32));
  }

  /// The router's weights, which are 0 with no row. All null with no `element`.
  llvm::SmallVector<mlir::Value> weightsOf(llvm::ArrayRef<Slot> slots,
                                           std::optional<DataType> element) {
    llvm::SmallVector<mlir::Value> weights(slots.size());
    if (!element)
      return weights;
    mlir::Value view =
        columnOf(Argument::Weight, m.times(slots.size()), type(*element));
    for (auto [slot, weight] : llvm::zip(slots, weights))
      weight = get(view, slot.index, slot.placed);
    return weights;
  }

  mlir::Value elementOf(mlir::Value view) {
    return tile::MatrixElementOp::create(*this, getF32Type(), view,
                                         mlir::Value());
  }
};

/// Adds the rules by which magnitudes become a job's scales.
class CastBuilder : public JobBuilder {
protected:
  CastBuilder(tile::KernelOp kernel, const Quantization &job)
      : JobBuilder(kernel), job(job), block(scaleBlock(job.operand.scaling)) {}

  tile::ScaleOp scale(tile::ScaleRule rule, mlir::Value amax) {
    return JobBuilder::scale(rule, amax, job.operand.element);
  }

  tile::ScaleOp blockScale(mlir::Value amax) {
    return JobBuilder::blockScale(
        job, amax,
        tensorScale ? mlir::ValueRange(tensorScale.getResults())
                    : mlir::ValueRange());
  }

  tile::ScaleOp measuredScale(mlir::Value amax) {
    return job.operand.globalScale ? scale(tile::ScaleRule::Global, amax)
                                   : blockScale(amax);
  }

  void put(mlir::Value value, mlir::Value view, mlir::Value row,
           mlir::Value enabled, bool max = false) {
    tile::PutOp::create(*this, value, view, row, i32(0), enabled, max);
  }

  mlir::Value maxInCta(mlir::Value value, int warps) {
    return tile::MaxInCtaOp::create(*this, getF32Type(), value, scratch(warps));
  }

  const Quantization &job;
  ScaleBlock block;
  /// The one scale of a tensor, or the global one above the blocks'.
  tile::ScaleOp tensorScale;
};

/// For `Step::CastRows`.
void buildRowQuantizer(tile::KernelOp kernel, const Quantization &job);
/// The two kernels of `Step::Dispatch`.
void buildSort(tile::KernelOp kernel, const Dispatch &job);
void buildScatter(tile::KernelOp kernel, const Dispatch &job);
void buildCombine(tile::KernelOp kernel, const Combine &job);

} // namespace scalemm::quant

#endif // SCALEMM_COMPILER_PASSES_BUILD_JOBBUILDER_H
