// Expects tile.expand. Leaves a loop in which every warp of the grid decodes
// its share of the operand.

#include "compiler/emit/Cluster.h"
#include "compiler/emit/Decoding.h"
#include "compiler/emit/View.h"
#include "compiler/passes/lower/Lowering.h"
#include "compiler/problem/Hardware.h"

#include <numeric>

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

using namespace hardware;

/// A warp decodes a batch of 8 K blocks at a time, four lanes to each. Blocks
/// are numbered as the workspace has them: along K, and row by row.
constexpr int batchBlocks = 8;
constexpr int blockLanes = warpThreads / batchBlocks;
constexpr int blockElements = blockLanes * runElements,
              blockBytes = 2 * blockElements;
constexpr int batchBytes = batchBlocks * blockBytes;
/// Batches whose loads are in flight together.
constexpr int depth = 4;
constexpr int wordBytes = 4;

class Expansion {
public:
  Expansion(KernelBuilder &b, ExpandOp op)
      : b(b), from(b, op.getFrom()), to(b, op.getTo()), lane(ptx::lane(b)),
        rowBlocks(to.columns / blockElements), blocks(to.rows * rowBlocks),
        scratch(b.address(op.getScratch(), b.warp())) {
    if (op.getScales())
      scales.emplace(b, op.getScales());
  }

  void emit() {
    int warps = b.kernel().getWarps();
    Cluster cluster(b);
    Int first = cluster.warpInGrid();
    Int step = cluster.gridSize() * warps;
    if (from.type.getStorage() == Storage::ColumnMajor)
      expandColumnMajor(first, step);
    else
      expandRowMajor(first, step);
  }

private:
  void expandRowMajor(Int warp, Int warps) {
    Int first = warp * (depth * batchBlocks);
    b.rolledLoop(first, blocks, warps * (depth * batchBlocks), [&](Int block) {
      SmallVector<StoredRun, depth> runs;
      for (int i = 0; i < depth; ++i)
        runs.push_back(load(block + i * batchBlocks));
      for (int i = 0; i < depth; ++i)
        store(block + i * batchBlocks, b.i32(1), runs[i]);
    });
  }

  /// A word holds an element of four rows, so a warp takes one K block of 32
  /// rows, and each batch has every fourth of them.
  void expandColumnMajor(Int warp, Int warps) {
    Int across = from.rows.ceilDiv(wordBytes * batchBlocks);
    b.rolledLoop(warp, across * rowBlocks, warps, [&](Int index) {
      Int block = index / across;
      Int row = (index - block * across) * (wordBytes * batchBlocks);
      for (auto [i, run] : llvm::enumerate(loadFourRows(row, block))) {
        Int batch = (row + int64_t(i)) * rowBlocks + block;
        store(batch, rowBlocks * wordBytes, run);
      }
    });
  }

  /// This lane's run in a K block, counted from the start of the row.
  Int runIn(Int block) { return block * blockLanes + lane % blockLanes; }
  /// Runs past the row's end read its last one, and `finish` clears them.
  Int columnOf(Int run) {
    return run.min(from.columns / runElements - 1) * runElements;
  }

  StoredRun load(Int batch) {
    Int block = (batch + lane / blockLanes).min(blocks - 1);
    Int row = block / rowBlocks;
    Int run = runIn(block - row * rowBlocks);
    Int address = from.address(row, columnOf(run));
    int bytes = runElements * from.type.getBits() / 8;
    int access = std::gcd(bytes, vectorBytes);
    ptx::Values words;
    for (int at = 0; at < bytes; at += access)
      if (access == vectorBytes) {
        llvm::append_range(words, ptx::loadGlobalVector(b, address + at));
      } else {
        Int two = ptx::loadGlobal(b, address + at, 64);
        words.append({two.toWidth(32), (two >> 32).toWidth(32)});
      }
    return finish(words, row, run);
  }

  SmallVector<StoredRun> loadFourRows(Int firstRow, Int block) {
    Int row = firstRow + lane / blockLanes * wordBytes;
    row = row.min(from.rows - wordBytes);
    Int run = runIn(block);
    Int address = from.address(row, columnOf(run));
    Ints stored;
    for (int i = 0; i < runElements; ++i, address = address + from.pitch)
      stored.push_back(ptx::loadGlobal(b, address, 32));
    // Each four words are a square of bytes, which is transposed.
    std::array<ptx::Values, wordBytes> rows;
    for (int i = 0; i < runElements; i += wordBytes)
      for (int first : {0, 2}) {
        int interleave = first ? 0x7362 : 0x5140;
        Int low = ptx::permuteBytes(b, stored[i], stored[i + 1], interleave);
        Int high =
            ptx::permuteBytes(b, stored[i + 2], stored[i + 3], interleave);
        rows[first].push_back(ptx::permuteBytes(b, low, high, 0x5410));
        rows[first + 1].push_back(ptx::permuteBytes(b, low, high, 0x7632));
      }
    SmallVector<StoredRun> runs;
    for (auto [i, words] : llvm::enumerate(rows))
      runs.push_back(finish(words, row + int64_t(i), run));
    return runs;
  }

  /// Adds the scales to a run's words.
  StoredRun finish(const ptx::Values &words, Int row, Int index) {
    StoredRun run = {from.type.getElement(), nullptr};
    run.words = words;
    if (!from.columns.isMultipleOf(blockElements)) {
      Int inside = index < from.columns / runElements;
      for (Value &word : run.words)
        word = b.select(inside, b(word), b.i32(0));
    }
    if (!scales)
      return run;

    Int address = scales->address(row, columnOf(index));
    Int codes = ptx::loadGlobal(b, address, 8);
    if (scales->type.getBlockColumns() < runElements)
      codes = codes.toWidth(16) | ptx::loadGlobal(b, address + 1, 8).toWidth(16)
                                      << 8;
    run.scale = scales->type.getElement();
    run.scales = {codes};
    return run;
  }

  /// A chunk is spread over four lanes, so it goes through shared memory. The
  /// batch's blocks are `stride` apart.
  void store(Int batch, Int stride, const StoredRun &run) {
    constexpr int panelBytes = batchBlocks * operandRowBytes;
    auto panels =
        decodeRuns(b, {run.inHalf(0), run.inHalf(1)}, to.type.getElement());
    ptx::syncWarp(b);
    for (auto [panel, words] : llvm::enumerate(panels))
      writeChunks(b, scratch + int64_t(panel) * panelBytes, lane % batchBlocks,
                  words);
    ptx::syncWarp(b);
    Int target = to.base + (batch * blockBytes).toWidth(64);
    for (int at = 0; at < batchBytes; at += warpThreads * vectorBytes) {
      Int offset = lane * vectorBytes + at;
      Int block = offset / blockBytes;
      Int source = scratch + offset / operandRowBytes % 2 * panelBytes;
      source =
          source + swizzled(block * operandRowBytes + offset % operandRowBytes,
                            operandRowBytes);
      ptx::Values words = ptx::loadShared(b, source, b.getI32Type(), 4);
      Int place = offset + block * ((stride - 1) * blockBytes);
      b.when(batch + block * stride < blocks, [&] {
        ptx::storeGlobalVector(b, target + place.toWidth(64), words);
      });
    }
  }

  KernelBuilder &b;
  View from, to;
  std::optional<View> scales;
  Int lane, rowBlocks, blocks, scratch;
};

} // namespace

void lowerExpansion(KernelOp kernel) {
  lowerEach<ExpandOp>(
      kernel, [&](KernelBuilder &b, ExpandOp op) { Expansion(b, op).emit(); });
}

} // namespace scalemm
