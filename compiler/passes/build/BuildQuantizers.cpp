// Expects one step of a quantiser, a dequantiser or a swizzle. Leaves a whole
// tile.kernel in its place, with one role and a CTA for each tile.

#include "compiler/passes/Passes.h"
#include "compiler/passes/build/JobBuilder.h"
#include "compiler/passes/build/QuantizeOps.h"
#include "compiler/problem/Hardware.h"
#include "compiler/problem/Targets.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm::quant {
namespace {

using hardware::warpThreads;

constexpr int ctaWarps = 4, ctaThreads = ctaWarps * warpThreads;

class InverseBuilder : public JobBuilder {
public:
  using JobBuilder::JobBuilder;

  /// A warp writes 8 rows of 32 vectors.
  void build(const Dequantization &job) {
    Side side = declareSide(job.operand, false);
    Value result = view("result", {Argument::D}, m, k, type(job.output));
    int run = hardware::vectorBytes / byteSize(job.output);
    kernel().setResident(8);
    grid(m, k, 8 * ctaWarps, warpThreads * run);
    forOwnTile(ctaWarps, [&](WorkItem item) {
      Value global = job.operand.globalScale && side.tensorScale
                         ? get(side.tensorScale)
                         : nullptr;
      forEachElement(SweepTileOp::create(*this, getF32Type(), side.data,
                                         item.row, item.column, run),
                     [&](Value x) {
                       x = multiply(x, elementOf(side.scales));
                       if (side.rowScales)
                         x = multiply(x, elementOf(side.rowScales));
                       store(global ? multiply(x, global) : x, result);
                     });
    });
  }

  /// A CTA moves 8 chunks, which cover whole sectors of plain scales.
  void build(Swizzle job) {
    Value from = view("plain", {Argument::Source}, m, k, getI8Type());
    Value to = view("swizzled", {Argument::AScale}, m, k, getI8Type(),
                    Storage::Swizzled);
    if (job.inverse)
      std::swap(from, to);
    kernel().setResident(8);
    grid(m, k, chunk::rows, 8 * chunk::scales);
    forOwnTile(ctaWarps, [&](WorkItem item) {
      SwizzleOp::create(*this, from, to, item.row, item.column);
    });
  }
};

class QuantizerBuilder : public CastBuilder {
public:
  QuantizerBuilder(KernelOp kernel, const Quantization &job)
      : CastBuilder(kernel, job) {
    for (bool transposed : sidesOf(job))
      sides.push_back(declareSide(job.operand, transposed));
  }

  void build(Step step) {
    if (step == Step::Clear || step == Step::Finish)
      return updateMeasured(step);
    source = view("source", {Argument::Source}, m, k, type(job.source));

    BufferShape shape = {1, tileSide, tileSide, 8 * byteSize(job.source),
                         Layout::Square};
    square = buffer("square", shape, type(job.source));
    kernel().setResident(
        (targetOf(kernel()).sharedBytes + hardware::sharedReserve) /
        (shape.slotBytes() + 4 * hardware::sharedReserve));
    // Even an empty tensor's static scale is copied.
    grid(Extent::of(Size::BandedM), k, tileSide, tileSide,
         size(Extent::of(Size::BandShift)))
        .setAlways(true);
    forOwnTile(ctaWarps, [&](WorkItem here) {
      item = here;
      StageOp::create(*this, source, square, item.row, item.column);
      step == Step::Measure ? measure() : cast();
    });
  }

private:
  /// The tensor's largest magnitude is kept in its first operand only, since
  /// both may name one address.
  Value tensorAmax() const { return sides.front().tensorScale; }

  /// Gives one thread each magnitude that the measuring kernel finds.
  void updateMeasured(Step step) {
    grid(tensorAmax() ? Extent{1} : Extent::of(Size::Longer), {1}, ctaThreads,
         1);
    forOwnTile(ctaWarps, [&](WorkItem here) {
      Int row = (*this)(here.row) + thread();
      Int mine = tensorAmax() ? row.equals(0) : boolean(true);
      Value code = step == Step::Clear ? Value(i32(0)) : nullptr;
      for (const Side &side : sides) {
        Value scales = tensorAmax() ? side.tensorScale : side.scales;
        if (step == Step::Finish && !(code && tensorAmax()))
          code = measuredScale(get(scales, row, mine)).getCode();
        put(code, scales, row, mine);
      }
    });
  }

  SweepSquareOp sweep(const Side &side, function_ref<void(Value)> body) {
    auto op = SweepSquareOp::create(*this, getF32Type(), square, side.row(item),
                                    side.column(item), side.view().getRows(),
                                    side.transposed);
    forEachElement(op, body);
    return op;
  }

  Value largestInTile() {
    return maxInCta(sweep({false, source, {}, {}}, nullptr), ctaWarps);
  }

  void measure() {
    SyncOp::create(*this);
    if (tensorAmax()) {
      Value amax = largestInTile();
      return put(amax, tensorAmax(), item.row, thread().equals(0),
                 /*max=*/true);
    }
    for (const Side &side : sides)
      sweep(side, [&](Value x) {
        store(AmaxOp::create(*this, getF32Type(), x, tileSide), side.scales)
            .setMax(true);
      });
  }

  void copyStaticScale() {
    tensorScale =
        scale(ScaleRule::Given, get(scalarView(Argument::StaticScale)));
    Int origin = (*this)(item.row) | (*this)(item.column);
    Int first = (origin | thread()).equals(0);
    for (const Side &side : sides)
      put(tensorScale.getCode(), side.tensorScale, item.row, first);
  }

  void cast() {
    if (job.staticScale)
      copyStaticScale();
    else if (tensorAmax())
      tensorScale = measuredScale(get(tensorAmax()));
    bool swizzled = job.operand.scaleLayout == ScaleLayout::Swizzled;
    for (Side &side : sides)
      if (swizzled) {
        side.chunks = buffer(
            "chunks", {1, tileSide, int(tileSide / block.k), 8, Layout::Chunks},
            type(block.type));
        // What no run overwrites is the layout's padding.
        ClearOp::create(*this, side.chunks);
      }
    SyncOp::create(*this);
    // Some CTAs only fill up the last band.
    when((*this)(item.row) < size(Extent::of(Size::PaddedM)), [&] {
      ScaleOp shared = block.rows > 1 ? blockScale(largestInTile())
                       : block.rows   ? nullptr
                                      : tensorScale;
      for (const Side &side : sides)
        castSide(side, shared);
      if (!swizzled)
        return;
      SyncOp::create(*this);
      for (const Side &side : sides)
        FlushOp::create(*this, side.chunks, side.scales, side.row(item),
                        side.column(item), Value());
    });
  }

  /// `shared` is the scale of all that a thread holds, if there is one.
  void castSide(const Side &side, ScaleOp shared) {
    Value wanted;
    if (job.squareBlocks) {
      SweepSquareOp largest = sweep(side, nullptr);
      largest.setBlocks(true);
      shared = blockScale(largest);
      // The other operand's elements can serve for both.
      wanted = (*this)(side.view().getBase()).differs(0);
    }
    sweep(side, [&](Value x) {
      ScaleOp own = shared;
      if (!own)
        own =
            blockScale(block.k ? AmaxOp::create(*this, getF32Type(), x, block.k)
                               : elementOf(side.scales));
      if (block.k)
        store(own.getCode(), side.scales, side.chunks);
      StoreOp::create(*this, multiply(x, own.getMultiplier()), side.data,
                      Value(), Value(), wanted);
    });
  }

  SmallVector<Side, 2> sides;
  Value source, square;
  WorkItem item;
};

} // namespace
} // namespace scalemm::quant

LogicalResult scalemm::buildQuantizer(Operation *op, Arch arch) {
  using namespace quant;
  if (!isa<smm::QuantizeOp, smm::DequantizeOp, smm::SwizzleOp, smm::DispatchOp,
           smm::CombineOp>(op))
    return success();
  FailureOr<Job> job = jobOf(op);
  FailureOr<Step> step = failed(job) ? FailureOr<Step>() : stepOf(op, *job);
  if (failed(step))
    return failure();
  KernelOp kernel =
      createKernel(op, SymbolTable::getSymbolName(op).strref(), arch);
  if (const auto *dispatch = std::get_if<Dispatch>(&*job)) {
    buildSort(createKernel(kernel, kernel.getEntry() + "_sort", arch),
              *dispatch);
    buildScatter(kernel, *dispatch);
  } else if (const auto *combine = std::get_if<Combine>(&*job))
    buildCombine(kernel, *combine);
  else if (*step == Step::CastRows)
    buildRowQuantizer(kernel, std::get<Quantization>(*job));
  else if (const auto *quantization = std::get_if<Quantization>(&*job))
    QuantizerBuilder(kernel, *quantization).build(*step);
  else if (const auto *swizzle = std::get_if<Swizzle>(&*job))
    InverseBuilder(kernel).build(*swizzle);
  else
    InverseBuilder(kernel).build(std::get<Dequantization>(*job));
  op->erase();
  return success();
}
