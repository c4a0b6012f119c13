// Expects tile.read_rows, tile.decode and tile.convert. Leaves shared-memory
// accesses and the arithmetic of decoding.
//
// Four neighbouring lanes share a row. Each decodes a quarter of its K block,
// and its register i becomes its word of the row's 16-byte chunk i. That is the
// layout of both wgmma's A registers and stmatrix, so the two ops agree on the
// order of K.

#include "compiler/emit/Decoding.h"
#include "compiler/passes/Passes.h"
#include "compiler/passes/Skeleton.h"
#include "compiler/schedule/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;
using scalemm::ptx::Values;

namespace scalemm {
namespace {

using namespace hardware;

constexpr int rowLanes = 4;

/// One K block of one side, as a thread sees it.
class StageReader {
public:
  template <typename Op>
  StageReader(KernelBuilder &b, Op op, const Plan &plan)
      : side(sideOf(plan, op.getStage())), b(b), plan(plan),
        rowBytes(plan.stageRowBytes(side)), lane(ptx::lane(b)),
        start(b.address(op.getStage(), op.getSlot())) {
    if (op.getScales())
      scales = b.address(op.getScales(), op.getSlot());
  }

  /// This thread's run of row `first + lane / 4`. `first` is a multiple of 8.
  StoredRun read(Int first) {
    int bytes = rowBytes / rowLanes;
    StoredRun run;
    for (int at = 0; at < bytes; at += chunkBytes) {
      Int offset = lane * bytes + at;
      if (rowBytes == operandRowBytes)
        offset = swizzled(offset, rowBytes);
      llvm::append_range(run.words,
                         ptx::loadShared(b, start + offset + first * rowBytes,
                                         b.getI32Type(), chunkBytes / 4));
    }
    run.scales = readScales(lane / rowLanes + first);
    return run;
  }

  /// From an MN-major stage, this thread's words of rows `first + lane / 4 * 2`
  /// and the next. `first` is a multiple of 16.
  SmallVector<StoredRun, 2> readTransposed(Int first) {
    int width = Plan::boxWidth(side);
    Int box = start + first / width * (width * rowBytes);
    // To be decoded a thread takes a run, and otherwise a word of each chunk.
    int laneBytes = plan.decodes ? rowBytes / rowLanes : 4;
    int wordBytes = plan.decodes ? 4 : chunkBytes;
    // Each matrix gives each thread two bytes of K for both of its rows.
    Int matrix = lane / matrixRows;
    Int k = lane % matrixRows / 2 * laneBytes + lane % 2;
    k = k + matrix / 2 * wordBytes;
    k = k + matrix % 2 * 2;
    SmallVector<StoredRun, 2> runs(2);
    for (int word = 0; word < rowBytes / rowLanes / 4; word += 2) {
      Int offset = (k + word * wordBytes) * width + first % width;
      Values pieces =
          ptx::loadTransposedMatrices(b, box + swizzled(offset, width));
      for (int i : {0, 2})
        for (int row : {0, 1})
          runs[row].words.push_back(ptx::permuteBytes(
              b, b(pieces[i]), b(pieces[i + 1]), row ? 0x7531 : 0x6420));
    }
    for (int row : {0, 1})
      runs[row].scales = readScales(lane / rowLanes * 2 + first + row);
    return runs;
  }

  const Side &side;

private:
  Value readScales(Int row) {
    if (!scales)
      return nullptr;
    int count = runElements / side.block.k;
    Int run = row * rowLanes + lane % rowLanes;
    return ptx::loadShared(b, b(scales) + run * count,
                           b.getIntegerType(8 * count), 1)
        .front();
  }

  KernelBuilder &b;
  const Plan &plan;
  int rowBytes;
  Int lane, start;
  Value scales;
};

void lower(KernelBuilder &b, ConvertOp op, const Plan &plan) {
  StageReader stage(b, op, plan);
  const Side &side = stage.side;
  Int target = b.address(op.getTo(), op.getToSlot());
  int perThread = side.mnMajor() ? 2 : 1;
  int perWarp = perThread * matrixRows, perTurn = warpgroupWarps * perWarp;
  Int own = b.warp() * perWarp;
  auto read = [&](int turn) -> SmallVector<StoredRun, 2> {
    // In a last, partial turn, idle warps read rows that others have too.
    Int first = turn + perTurn <= side.held
                    ? own + turn
                    : (own + turn).min(side.held - perWarp);
    if (side.mnMajor())
      return stage.readTransposed(first);
    return {stage.read(first)};
  };
  auto write = [&](int turn, ArrayRef<StoredRun> runs) {
    Int rows = target + turn * operandRowBytes;
    Int row = ptx::lane(b) % matrixRows * perThread + own;
    for (auto [i, run] : llvm::enumerate(runs)) {
      SmallVector<Values, 2> panels = {run.words};
      if (plan.decodes)
        panels = decodeRuns(b, side, {run.inHalf(0), run.inHalf(1)});
      for (auto [panel, words] : llvm::enumerate(panels))
        writeChunks(b, rows + int64_t(panel) * side.held * operandRowBytes,
                    row + int64_t(i), words);
    }
  };

  // Shared memory is slow to answer while MMAs read it, so each turn's reads go
  // out a turn early, unless they would fill the registers.
  bool ahead = !side.mnMajor();
  SmallVector<StoredRun, 2> next;
  for (int turn = 0; turn < side.held; turn += perTurn) {
    SmallVector<StoredRun, 2> runs = next.empty() ? read(turn) : next;
    if (ahead && turn + perTurn < side.held)
      next = read(turn + perTurn);
    b.when(turn + perTurn <= side.held ? b.boolean(true)
                                       : own < side.held - turn,
           [&] { write(turn, runs); });
  }
}

void lowerDecodes(KernelBuilder &b, ReadRowsOp op, const Plan &plan) {
  StageReader stage(b, op, plan);
  Int first = b.warp() * stripRows + op.getRow();
  StoredRun runs[] = {stage.read(first), stage.read(first + matrixRows)};
  for (Operation *user : llvm::to_vector(op->getUsers())) {
    auto decode = cast<DecodeOp>(user);
    b.setInsertionPoint(decode);
    for (StoredRun &run : runs)
      run.half = decode.getHalf();
    auto rows = decodeRuns(b, stage.side, runs);
    for (auto [i, result] : llvm::enumerate(decode.getRegisters()))
      result.replaceAllUsesWith(rows[i % 2][i / 2]);
    decode.erase();
  }
}

} // namespace

void lowerConversions(KernelOp kernel, const Plan &plan) {
  lowerEach<ConvertOp>(
      kernel, [&](KernelBuilder &b, ConvertOp op) { lower(b, op, plan); });
  lowerEach<ReadRowsOp>(kernel, [&](KernelBuilder &b, ReadRowsOp op) {
    lowerDecodes(b, op, plan);
  });
}

} // namespace scalemm
