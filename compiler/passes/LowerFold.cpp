// Expects the two kernels of a gemm that folds. Leaves the fallback with a
// branch for its first launch, which rewrites both MXFP4 operands as e5m2 with
// one scale a row and notes whether that was exact. Either kernel then returns
// at once unless the product is its job.

#include "compiler/emit/Cluster.h"
#include "compiler/emit/Instructions.h"
#include "compiler/emit/ScaleAccess.h"
#include "compiler/passes/Gemm.h"
#include "compiler/passes/Passes.h"
#include "compiler/schedule/Hardware.h"
#include "compiler/schedule/Workspace.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

using hardware::warpThreads;

/// A lane folds half of an MX block at a time, and has this many in flight.
constexpr int runElements = 16;
constexpr int depth = 8;

/// The e5m2 codes of e2m1's eight magnitudes times 2^13, the most that fits.
constexpr int lift = 13;
constexpr int64_t lowCodes = 0x72706c00, highCodes = 0x7a787674;
/// Halving them this often leaves the least one normal.
constexpr int span = 26;
/// Row scales stay this near to 1, so that their product with alpha is in
/// range.
constexpr int unitScale = 127, scaleReach = 36;

Int workspace(KernelBuilder &b) {
  return b(b.parameter(ParameterKind::Pointer, Argument::Workspace));
}

/// A warp folds a row at a time, B's and then A's.
class Fold {
public:
  Fold(KernelBuilder &b, const Plan &plan)
      : b(b), plan(plan), layout(plan.problem), lane(ptx::lane(b)),
        failed(b, b.getI32Type()) {}

  /// `scratch` is free shared memory, a word for each warp.
  void emit(Int scratch) {
    int warps = plan.threads() / warpThreads;
    Int warp = ptx::warpInCta(b);
    Cluster cluster(b, plan.schedule);
    Int cta = cluster.inGrid();
    // Each CTA needs a flag of its own.
    Int ctas = cluster.gridSize().min(layout.flags);
    b.when(cta < ctas, [&] {
      failed.set(b, b.i32(0));
      Int all = ctas * warps;
      Int first = cta * warps + warp;
      bool swap = plan.schedule.swap;
      foldRows(swap ? plan.rows : plan.columns, layout.flagBytes, first, all);
      // A's rows start with the warp after the one that had B's last.
      first = (first + all - b.i32(plan.problem.n) % all) % all;
      foldRows(swap ? plan.columns : plan.rows, layout.startOfA, first, all);

      Int inWarp = ptx::maxInWarp(b, b(failed.get(b)));
      b.when(ptx::elect(b),
             [&] { ptx::storeShared(b, scratch + warp * 4, {inWarp}); });
      ptx::syncCta(b);
      b.when(warp.equals(0), [&] {
        Int word = scratch + lane.min(warps - 1) * 4;
        writeFlags(b(ptx::loadShared(b, word, b.getI32Type(), 1)[0]), cta,
                   ctas);
      });
    });
    ptx::exitThread(b);
  }

private:
  /// The CTAs write all flags between them, so none needs clearing first.
  void writeFlags(Int ofWarp, Int cta, Int ctas) {
    Int flag = ptx::maxInWarp(b, ofWarp);
    Int leader = ptx::elect(b);
    b.rolledLoop(cta, b.i32(layout.flags), ctas, [&](Int index) {
      Int address = workspace(b);
      ptx::storeGlobalIf(b, leader, address + (index * 4).toWidth(64), flag);
    });
  }

  Int loadScale(const Side &side, Int row, Int block) {
    Int address = scaleAddress(b, plan, side, row, block);
    return ptx::loadGlobal(b, address, 8).toWidth(32);
  }

  /// Gives each lane `depth` of `count` indices at a time. Past the end, the
  /// last repeats.
  void forEachBatch(int64_t count, function_ref<void(ArrayRef<Int>)> visit) {
    int64_t deep =
        std::min<int64_t>(depth, llvm::divideCeil(count, warpThreads));
    Int begin = b.i32(0);
    b.rolledLoop(
        begin, b.i32(llvm::divideCeil(count, deep * warpThreads)),
        [&](Int batch) {
          SmallVector<Int> indices;
          for (int64_t i = 0; i < deep; ++i)
            indices.push_back(
                ((batch * deep + i) * warpThreads + lane).min(count - 1));
          visit(indices);
        });
  }

  Int largestScale(const Side &side, Int row) {
    ptx::Variable largest(b, b.getI32Type());
    largest.set(b, b.i32(unitScale - scaleReach));
    forEachBatch(plan.problem.k / side.block.k, [&](ArrayRef<Int> blocks) {
      Int top = b(largest.get(b));
      for (Int block : blocks)
        top = larger(b, top, loadScale(side, row, block));
      largest.set(b, top);
    });
    return ptx::maxInWarp(b, b(largest.get(b)));
  }

  void fail(Int condition) {
    failed.set(b, b(failed.get(b)) | condition.toWidth(32));
  }

  /// The 16 bytes of a run whose scale is `halvings` below its row's.
  ptx::Values foldRun(Int packed, Int halvings) {
    Int low = b.i32(lowCodes) - halvings * 0x04040400;
    Int high = b.i32(highCodes) - halvings * 0x04040404;
    ptx::Values words;
    for (int shift : {0, 32}) {
      Int codes = (packed >> shift).toWidth(32);
      Int magnitudes = codes & 0x77777777;
      // Zeros stay zeros under any scale.
      fail((b.i32(span) < halvings) & magnitudes.differs(0));
      for (int half : {0, 1}) {
        Int signs =
            ptx::permuteBytes(b, codes << 4, codes, half ? 0x7362 : 0x5140);
        Int bytes = ptx::permuteBytes(b, low, high, magnitudes >> 16 * half);
        words.push_back(ptx::selectBits(b, 0x80808080, signs, bytes));
      }
    }
    return words;
  }

  void foldRow(const Side &side, Int row, Int target) {
    Int source = b(b.parameter(ParameterKind::Pointer, side.data));
    Int pitch = b(b.parameter(ParameterKind::RowStride, side.data));
    source = source + row.toWidth(64) * pitch;
    Int top = largestScale(side, row);
    // NaN is the largest code of all.
    fail(b.i32(unitScale + scaleReach) < top);
    constexpr int fractionBits = 23;
    Int first = lane.equals(0);
    ptx::storeGlobalIf(b, first, target + plan.problem.k,
                       (top - lift) << fractionBits);
    forEachBatch(plan.problem.k / runElements, [&](ArrayRef<Int> runs) {
      // All loads go first, so that their latencies overlap.
      SmallVector<std::pair<Int, Int>> loaded;
      for (Int run : runs) {
        Int packed = ptx::loadGlobal(
            b, source + (run * (runElements / 2)).toWidth(64), 64);
        loaded.emplace_back(
            packed, loadScale(side, row, run / (side.block.k / runElements)));
      }
      for (auto [run, values] : llvm::zip(runs, loaded)) {
        ptx::Values words = foldRun(values.first, top - values.second);
        ptx::storeGlobalVector(b, target + (run * runElements).toWidth(64),
                               words);
      }
    });
  }

  void foldRows(const Side &side, int64_t start, Int first, Int step) {
    b.rolledLoop(first, b.extent(side.extent), step, [&](Int row) {
      Int target = workspace(b) + start;
      foldRow(side, row, target + row.toWidth(64) * layout.rowBytes);
    });
  }

  KernelBuilder &b;
  const Plan &plan;
  FoldLayout layout;
  Int lane;
  ptx::Variable failed;
};

/// Every warp of the grid reads all flags, and so comes to the same answer.
Int foldFailed(KernelBuilder &b) {
  constexpr int vectorBytes = 16;
  Int address = workspace(b);
  address = address + (ptx::lane(b) * vectorBytes).toWidth(64);
  Int any = b.i32(0);
  for (int at = 0; at < FoldLayout::flagBytes; at += warpThreads * vectorBytes)
    for (Value flag : ptx::loadGlobalVector(b, address + at))
      any = any | b(flag);
  return ptx::maxInWarp(b, any).differs(0);
}

} // namespace

void lowerFold(KernelOp kernel, const Plan &plan) {
  std::optional<StringRef> step = gemmOf(kernel).getStep();
  if (!step)
    return;
  BufferOp stages = *kernel.getOps<BufferOp>().begin();
  KernelBuilder b(*kernel.getOps<RoleOp>().begin());
  ptx::awaitPredecessor(b);
  ptx::launchDependents(b);
  bool fallback = step == fallbackStep;
  if (fallback) {
    Int phase = b(b.parameter(ParameterKind::Phase, Argument::Workspace));
    b.when(phase.equals(0), [&] { Fold(b, plan).emit(b.address(stages)); });
  }
  b.when(foldFailed(b).differs(fallback), [&] { ptx::exitThread(b); });
}

} // namespace scalemm
