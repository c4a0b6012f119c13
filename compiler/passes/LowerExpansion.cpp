// Expects tile.expand. Leaves a branch that the first of a GEMM's two launches
// takes: every warp of the grid decodes its share of an operand into the
// workspace, and exits. One cubin so serves both launches.

#include "compiler/emit/Cluster.h"
#include "compiler/emit/Decoding.h"
#include "compiler/emit/ScaleAccess.h"
#include "compiler/passes/Passes.h"
#include "compiler/schedule/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

using namespace hardware;

/// A warp decodes a batch of 8 K blocks at a time, four lanes to each. Blocks
/// are numbered as the workspace has them: along K, and row by row.
constexpr int batchBlocks = 8;
constexpr int blockLanes = warpThreads / batchBlocks;
constexpr int vectorBytes = 16;
/// Batches whose loads are in flight together.
constexpr int depth = 4;

class Expansion {
public:
  Expansion(KernelBuilder &b, ExpandOp op, const Plan &plan)
      : b(b), plan(plan), side(plan.columns), lane(ptx::lane(b)),
        blocks(b.extent(side.extent) * plan.kBlocks),
        scratch(b.address(op.getScratch()) + ptx::warpInCta(b) * batchBytes()) {
  }

  void emit() {
    int warps = plan.threads() / warpThreads;
    Cluster cluster(b, plan.schedule);
    Int cta = cluster.inGrid();
    Int first = (cta * warps + ptx::warpInCta(b)) * (depth * batchBlocks);
    Int step = cluster.gridSize() * (warps * depth * batchBlocks);
    ptx::awaitPredecessor(b);
    ptx::launchDependents(b);
    b.rolledLoop(first, blocks, step, [&](Int block) {
      SmallVector<StoredRun, depth> runs;
      for (int i = 0; i < depth; ++i)
        runs.push_back(load(block + i * batchBlocks));
      for (int i = 0; i < depth; ++i)
        store(block + i * batchBlocks, runs[i]);
    });
    ptx::exitThread(b);
  }

private:
  int batchBytes() const { return batchBlocks * plan.mmaBlockBytes(); }

  StoredRun load(Int batch) {
    Int block = (batch + lane / blockLanes).min(blocks - 1);
    Int row = block / plan.kBlocks;
    Int wanted = block % plan.kBlocks * blockLanes + lane % blockLanes;
    int64_t rowRuns = plan.problem.k / runElements;
    Int index = wanted.min(rowRuns - 1);
    int bytes = plan.stageRowBytes(side) / blockLanes;
    Int pitch = b(b.parameter(ParameterKind::RowStride, side.data));
    Int address = b(b.parameter(ParameterKind::Pointer, side.data));
    address = address + row.toWidth(64) * pitch;
    address = address + (index * bytes).toWidth(64);
    StoredRun run;
    for (int at = 0; at < bytes; at += vectorBytes)
      llvm::append_range(run.words, ptx::loadGlobalVector(b, address + at));
    if (rowRuns % blockLanes)
      for (Value &word : run.words)
        word = b.select(wanted < rowRuns, b(word), b.i32(0));
    if (side.site != Site::Operand)
      return run;

    int count = runElements / side.block.k;
    Int scales = scaleAddress(b, plan, side, row, index * count);
    Int codes = ptx::loadGlobal(b, scales, 8);
    if (count == 2)
      codes = codes.toWidth(16) | ptx::loadGlobal(b, scales + 1, 8).toWidth(16)
                                      << 8;
    run.scales = codes;
    return run;
  }

  /// A chunk is spread over four lanes, so it goes through shared memory.
  void store(Int batch, const StoredRun &run) {
    constexpr int panelBytes = batchBlocks * operandRowBytes;
    auto panels = decodeRuns(b, side, {run.inHalf(0), run.inHalf(1)});
    ptx::syncWarp(b);
    for (auto [panel, words] : llvm::enumerate(panels))
      writeChunks(b, scratch + int64_t(panel) * panelBytes, lane % batchBlocks,
                  words);
    ptx::syncWarp(b);
    Int target = b(b.parameter(ParameterKind::Pointer, Argument::Workspace));
    target = target + (batch * plan.mmaBlockBytes()).toWidth(64);
    for (int at = 0; at < batchBytes(); at += warpThreads * vectorBytes) {
      Int offset = lane * vectorBytes + at;
      Int block = offset / plan.mmaBlockBytes();
      Int source = scratch + offset / operandRowBytes % 2 * panelBytes;
      source =
          source + swizzled(block * operandRowBytes + offset % operandRowBytes,
                            operandRowBytes);
      ptx::Values words = ptx::loadShared(b, source, b.getI32Type(), 4);
      b.when(batch + block < blocks, [&] {
        ptx::storeGlobalVector(b, target + offset.toWidth(64), words);
      });
    }
  }

  KernelBuilder &b;
  const Plan &plan;
  const Side &side;
  Int lane, blocks, scratch;
};

} // namespace

void lowerExpansion(KernelOp kernel, const Plan &plan) {
  lowerEach<ExpandOp>(kernel, [&](KernelBuilder &b, ExpandOp op) {
    Int phase = b(b.parameter(ParameterKind::Phase, Argument::Workspace));
    b.when(phase.equals(0), [&] { Expansion(b, op, plan).emit(); });
  });
}

} // namespace scalemm
