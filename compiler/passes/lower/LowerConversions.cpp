// Expects tile.read_rows, tile.decode and tile.convert. Leaves shared-memory
// accesses and the arithmetic of decoding.
//
// Four neighbouring lanes share a row. Each decodes a quarter of its K block,
// and its register i becomes its word of the row's 16-byte chunk i. That is the
// layout of both wgmma's A registers and stmatrix, so the two ops agree on the
// order of K. To keep that order, a thread must instead decode the elements
// that are its words, or else write its quarter as whole chunks.

#include "compiler/emit/Decoding.h"
#include "compiler/passes/lower/Lowering.h"
#include "compiler/passes/lower/StageReader.h"
#include "compiler/problem/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;
using scalemm::ptx::Values;

namespace scalemm {
namespace {

using namespace hardware;

/// Of a run that `decodeRuns` has left as pairs (j, j + 4).
void writeInOrder(KernelBuilder &b, Int panels, int panelBytes, Int row,
                  ArrayRef<Value> pairs) {
  Int quarter = ptx::lane(b) % rowLanes;
  Int start = panels + quarter / 2 * panelBytes;
  Int offset =
      swizzled(row * operandRowBytes + quarter % 2 * (operandRowBytes / 2),
               operandRowBytes);
  for (size_t i = 0; i < pairs.size(); i += 4) {
    Values words;
    for (int halves : {0x5410, 0x7632})
      for (size_t j : {i, i + 2})
        words.push_back(
            ptx::permuteBytes(b, b(pairs[j]), b(pairs[j + 1]), halves));
    ptx::storeShared(b, start + (offset ^ int64_t(i) / 4 * chunkBytes), words);
  }
}

void lower(KernelBuilder &b, ConvertOp op) {
  StageReader stage(b, op);
  BufferType to = op.getTo().getType();
  bool decodes = to.getBits() == 16;
  bool transposes = stage.type.getLayout() == Layout::MnMajor;
  int held = stage.type.getRows(), panelBytes = held * operandRowBytes;
  int terms = to.getColumns() / stage.type.getColumns();
  Int target = b.address(op.getTo(), op.getToSlot());
  int perThread = transposes ? 2 : 1;
  int perWarp = perThread * matrixRows, perTurn = warpgroupWarps * perWarp;
  Int own = b.warp() * perWarp;
  bool inPlace = op.getTo() == op.getStage();
  auto read = [&](int turn) -> SmallVector<StoredRun, 2> {
    // In a last, partial turn, idle warps read rows that others have too.
    Int first = own + turn;
    if (turn + perTurn > held && !inPlace)
      first = first.min(held - perWarp);
    if (transposes)
      return stage.readTransposed(first, decodes);
    return {stage.read(first)};
  };
  auto write = [&](int turn, ArrayRef<StoredRun> runs) {
    Int rows = target + turn * operandRowBytes;
    Int row = ptx::lane(b) % matrixRows * perThread + own;
    for (auto [i, run] : llvm::enumerate(runs)) {
      if (!decodes) {
        writeChunks(b, rows, row + int64_t(i), run.words);
        continue;
      }
      auto halves =
          decodeRuns(b, {run.inHalf(0), run.inHalf(1)}, to.getElement(), terms);
      size_t size = halves[0].size() / terms;
      for (int term = 0; term < terms; ++term) {
        Int panels = rows + 2 * term * panelBytes;
        ArrayRef<Value> first = ArrayRef(halves[0]).slice(term * size, size),
                        second = ArrayRef(halves[1]).slice(term * size, size);
        if (op.getInOrder()) {
          writeInOrder(
              b, panels, panelBytes,
              ptx::lane(b) / rowLanes * perThread + own + int64_t(i),
              llvm::to_vector(llvm::concat<const Value>(first, second)));
          continue;
        }
        writeChunks(b, panels, row + int64_t(i), first);
        writeChunks(b, panels + panelBytes, row + int64_t(i), second);
      }
    }
  };

  if (inPlace) {
    // Turns go in pairs, whose reads overlap.
    for (int turn = 0; turn < held;) {
      int count = turn + 2 * perTurn <= held && !decodes ? 2 : 1;
      b.when(turn + perTurn <= held ? b.boolean(true) : own < held - turn, [&] {
        SmallVector<SmallVector<StoredRun, 2>, 2> runs;
        for (int i = 0; i < count; ++i)
          runs.push_back(read(turn + i * perTurn));
        ptx::syncWarp(b);
        for (int i = 0; i < count; ++i)
          write(turn + i * perTurn, runs[i]);
      });
      turn += count * perTurn;
    }
    return;
  }
  // Lanes may have parted at a release, and no stmatrix brings them together.
  if (op.getInOrder())
    ptx::syncWarp(b);
  // Shared memory is slow to answer while MMAs read it, so each turn's reads go
  // out a turn early, unless they would fill the registers.
  bool ahead = !transposes && stage.type.getBits() <= 8 &&
               !stage.type.getElement().isInteger();
  SmallVector<StoredRun, 2> next;
  for (int turn = 0; turn < held; turn += perTurn) {
    SmallVector<StoredRun, 2> runs = next.empty() ? read(turn) : next;
    if (ahead && turn + perTurn < held)
      next = read(turn + perTurn);
    b.when(turn + perTurn <= held ? b.boolean(true) : own < held - turn,
           [&] { write(turn, runs); });
  }
}

/// Leaves out the scales, and all runs of a row but one.
void keepOnly(KernelBuilder &b, MutableArrayRef<StoredRun> runs, Int index) {
  Int kept = (ptx::lane(b) % rowLanes).equals(index);
  for (StoredRun &run : runs) {
    for (Value &word : run.words)
      word = b.select(kept, b(word), b.i32(0));
    run.scales = {b.i32(lookup::unitCode)};
  }
}

void lower(KernelBuilder &b, ReadRowsOp op) {
  StageReader stage(b, op);
  Int first = b.warp() * stripRows + op.getRow();
  auto read = [&](Int row) {
    return op.getInOrder() ? stage.readInOrder(row) : stage.read(row);
  };
  StoredRun runs[] = {read(first), read(first + matrixRows)};
  for (Operation *user : llvm::to_vector(op->getUsers())) {
    auto decode = cast<DecodeOp>(user);
    b.setInsertionPoint(decode);
    SmallVector<StoredRun, 2> halves;
    for (const StoredRun &run : runs)
      halves.push_back(run.inHalf(decode.getHalf()));
    if (decode.getOnly())
      keepOnly(b, halves, b(decode.getOnly()));
    auto rows = decodeRuns(b, halves, decode.getType().getElement());
    for (Operation *reader : llvm::to_vector(decode->getUsers())) {
      for (auto [i, result] : llvm::enumerate(reader->getResults()))
        result.replaceAllUsesWith(rows[i % 2][i / 2]);
      reader->erase();
    }
    decode.erase();
  }
}

} // namespace

void lowerConversions(KernelOp kernel) {
  lowerLookups(kernel);
  lowerAll<ConvertOp, ReadRowsOp>(
      kernel, [](KernelBuilder &b, auto op) { lower(b, op); });
}

} // namespace scalemm
