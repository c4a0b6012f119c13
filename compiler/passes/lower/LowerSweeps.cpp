// Expects sweeps, and the ops around them. Leaves loops in which each thread
// reads runs of elements, with the sweep's region unrolled over them.

#include "compiler/emit/Encoding.h"
#include "compiler/emit/Types.h"
#include "compiler/passes/lower/Elementwise.h"
#include "compiler/passes/lower/Lowering.h"
#include "compiler/problem/Hardware.h"
#include "compiler/problem/Job.h"

#include <numeric>

using namespace mlir;
using namespace scalemm::tile;
using scalemm::ptx::Values;

namespace scalemm {
namespace {

using hardware::vectorBytes;
using hardware::warpThreads;
using quant::runLength;
using quant::tileSide;

/// Runs a sweep's region on pieces, and keeps what it measures.
class Sweep {
public:
  Sweep(KernelBuilder &b, Operation *op)
      : b(b), op(op), result(b, b.getI32Type()) {
    result.set(b, b.i32(0));
  }

  /// `values` are one run from each of some consecutive rows.
  void visit(const Place &place, ArrayRef<Value> values) {
    Elementwise elementwise(b, place);
    Block &body = op->getRegion(0).front();
    Piece piece;
    for (int i = 0; i < int(values.size()); ++i)
      piece.offsets.push_back({i / place.run, i % place.run});
    piece.values[body.getArgument(0)].assign(values);
    MeasureOp measure;
    for (Operation &step : body)
      if (isa<MeasureOp>(step))
        measure = cast<MeasureOp>(step);
      else
        elementwise.run(step, piece);
    if (op->use_empty())
      return;
    Values measured =
        piece[measure ? Value(measure.getValue()) : body.getArgument(0)];
    if (measure && measure.getSquares()) {
      Value sum = ptx::floatOf(b, b(result.get(b)));
      for (Value x : measured)
        sum = ptx::fma(b, x, x, sum);
      return result.set(b, ptx::bitsOf(b, sum));
    }
    Int here = elementwise.largest(measured);
    result.set(b, larger(b, b(result.get(b)), here));
  }

  /// Gives the result, over the lanes that differ in the bits of `lanes`.
  void finish(int lanes = 0) {
    op->getResult(0).replaceAllUsesWith(
        ptx::floatOf(b, ptx::maxAcrossLanes(b, b(result.get(b)), lanes)));
  }

private:
  KernelBuilder &b;
  Operation *op;
  ptx::Variable result;
};

/// A square's vectors change places within their row, so that neither way of
/// reading has a bank conflict: one takes every second or fourth vector of a
/// row, and the other the same vector from rows that are a run apart.
Int vectorOffset(Int vector, Int rowGroup) {
  constexpr int bankVectors = 8;
  return (vector ^ vector / bankVectors ^ rowGroup) * vectorBytes;
}

void lower(KernelBuilder &b, StageOp op) {
  View view(b, op.getFrom());
  int size = view.type.getBits() / 8, rowBytes = tileSide * size;
  int vectors = rowBytes / vectorBytes,
      step = hardware::warpgroupWarps * warpThreads / vectors;
  Int thread = b.thread(), vector = thread % vectors, inTile = thread / vectors;
  Int row = b(op.getRow()) + inTile;
  Int column = b(op.getColumn()) + vector * (vectorBytes / size);
  Int bytes =
      (view.columns - column.min(view.columns)).min(vectorBytes / size) * size;
  Int rowsLeft = view.rows - row.min(view.rows);
  Int from = view.address(row, column), to = b.address(op.getTo());
  to = to + inTile * rowBytes;
  for (int down = 0; down < tileSide; down += step) {
    Int inRow = to + vectorOffset(vector, b.i32(down / runLength));
    Int present = b.select(b.i32(down) < rowsLeft, bytes, b.i32(0));
    ptx::copyVectorAsync(b, inRow + down * rowBytes, from, present);
    from = from + view.pitch * step;
  }
  Operation *sync = op;
  while (sync->getNextNode() && !isa<SyncOp>(sync))
    sync = sync->getNextNode();
  b.setInsertionPoint(sync);
  ptx::awaitVectorCopies(b);
}

void lower(KernelBuilder &b, SyncOp) { ptx::syncCta(b); }

void lower(KernelBuilder &b, MaxInCtaOp op) {
  Int mine = ptx::bitsOf(b, op.getValue());
  op.replaceAllUsesWith(
      ptx::floatOf(b, ptx::maxInCta(b, mine, b.address(op.getScratch()))));
}

void lower(KernelBuilder &b, SumInCtaOp op) {
  op.replaceAllUsesWith(
      ptx::sumInCta(b, op.getValue(), b.address(op.getScratch())));
}

/// Each warp takes 32 rows. Neighbouring lanes take the runs of one of them.
void lower(KernelBuilder &b, SweepSquareOp op) {
  constexpr int rowLanes = tileSide / runLength, warpRows = 32;
  Type type = op.getSource().getType().getElement();
  int size = type.getIntOrFloatBitWidth() / 8, rowBytes = tileSide * size;
  Int square = b.address(op.getSource()), lane = ptx::lane(b);
  Int run = lane % rowLanes, line = lane / rowLanes;
  Sweep sweep(b, op);
  auto visit = [&](Int row, ArrayRef<Value> values) {
    sweep.visit({b(op.getRow()), b(op.getColumn()), row, run * runLength,
                 runLength, rowLanes},
                values);
  };
  auto alongRow = [&](Int first) {
    Int row = first + line, start = square + row * rowBytes;
    int vectors = runLength * size / vectorBytes;
    Ints words;
    for (int i = 0; i < vectors; ++i) {
      Int vector = run * vectors + i;
      for (Value word :
           ptx::loadShared(b, start + vectorOffset(vector, first / runLength),
                           b.getI32Type(), 4))
        words.push_back(b(word));
    }
    visit(row, decode(b, type, words, runLength));
  };
  // A word of a 16-bit source belongs to two columns, and so to two runs.
  auto alongColumns = [&](Int first) {
    int perWord = 4 / size;
    Int start = square + run * (runLength * rowBytes);
    start = start + line * 4;
    start = start + vectorOffset(first / (vectorBytes / size), run);
    SmallVector<Values, 2> runs(perWord);
    for (int i = 0; i < runLength; ++i) {
      Int word =
          b(ptx::loadShared(b, start + i * rowBytes, b.getI32Type(), 1)[0]);
      for (auto [values, value] :
           llvm::zip(runs, decode(b, type, word, perWord)))
        values.push_back(value);
    }
    for (int column = 0; column < perWord; ++column)
      visit(first + line * perWord + column, runs[column]);
  };

  Int begin = b.warp() * warpRows, rows = b(op.getRows());
  Int end = (rows - b(op.getRow()).min(rows)).min(begin + warpRows);
  if (op.getTransposed())
    b.rolledLoop(begin, end, b.i32(vectorBytes / size), alongColumns);
  else
    b.rolledLoop(begin, end, b.i32(warpThreads / rowLanes), alongRow);
  // A block is two runs wide, and has all of a warp's rows.
  sweep.finish(op.getBlocks() ? 1 | (warpThreads - rowLanes) : 0);
}

void lower(KernelBuilder &b, SweepRowOp op) {
  constexpr int bytesInFlight = 128;
  View view(b, op.getSource());
  int size = view.type.getBits() / 8,
      batch = op.getSingly() ? 1 : bytesInFlight / (runLength * size);
  Int zero = b.i32(0), source = view.address(b(op.getRow()), zero);
  Int turn = ptx::threadCount(b) * runLength, mine = b.thread() * runLength;
  // The count is of batches, since the loop's bounds are signed.
  Int batches = (view.columns + (turn * batch - 1)) / (turn * batch);
  Sweep sweep(b, op);
  b.rolledLoop(zero, batches, [&](Int index) {
    SmallVector<std::pair<Int, Ints>> runs;
    for (int i = 0; i < batch; ++i) {
      Int column = (index * batch + i) * turn + mine;
      Int address = source + column.toWidth(64) * size,
          inside = view.contains(b(op.getRow()), column);
      Ints words;
      for (int at = 0; at < runLength * size; at += vectorBytes)
        words.append(ptx::loadIf(b, inside, address + at, vectorBytes));
      runs.emplace_back(column, words);
    }
    for (const auto &[column, words] : runs)
      sweep.visit({b(op.getRow()), zero, zero, column, runLength, warpThreads},
                  decode(b, view.type.getElement(), words, runLength));
  });
  sweep.finish();
}

/// A run is aligned only to the largest power of two that divides its bytes.
Ints loadRun(KernelBuilder &b, Int inside, Int address, int bytes) {
  int access = std::gcd(bytes, vectorBytes);
  Ints words;
  for (int at = 0; at < bytes; at += access) {
    Ints part = ptx::loadIf(b, inside, address + at, access);
    if (at % 4)
      words.back() = words.back() | part[0] << at % 4 * 8;
    else
      words.append(part);
  }
  return words;
}

void lower(KernelBuilder &b, SweepTileOp op) {
  constexpr int warpRows = 8;
  int run = op.getRun();
  Place place = {b(op.getRow()),
                 b(op.getColumn()),
                 b.warp() * warpRows,
                 ptx::lane(b) * run,
                 run,
                 warpThreads};
  MatrixAccess source(b, op.getSource(), place);
  ViewType type = source.view.type;
  SmallVector<Ints> rows;
  for (int row = 0; row < warpRows; ++row) {
    Int inside = source.inside({row, 0});
    rows.push_back(
        loadRun(b, inside, source.address({row, 0}), run * type.getBits() / 8));
  }
  Values values;
  for (const Ints &words : rows)
    values.append(decode(b, type.getElement(), words, run));
  Sweep sweep(b, op);
  sweep.visit(place, values);
  sweep.finish();
}

/// Whether a thread can turn the view's elements into f32 for `user`, or back.
bool canConvert(Operation *user, ViewType view) {
  Type type = view.getElement();
  if (isa<StoreOp>(user)
          ? view.hasBlocks()
          : !isa<GetOp, MatrixElementOp, StageOp, SweepRowOp, SweepTileOp>(
                user) ||
                isa<Float8E8M0FNUType>(type))
    return true;
  // Elements that share bytes are only taken in runs, along a row. FP6 is
  // stored as whole words, which takes the longest runs.
  bool runs = isa<StoreOp>(user) ? view.getBits() == 4 ||
                                       user->getParentOfType<SweepSquareOp>() ||
                                       user->getParentOfType<SweepRowOp>()
                                 : isa<SweepTileOp>(user);
  return !type.isInteger() &&
         (elementOf(type) || findFormat(allDataTypes(), type)) &&
         (view.getBits() >= 8 ||
          (runs && view.getStorage() == Storage::RowMajor));
}

} // namespace

LogicalResult lowerSweeps(KernelOp kernel) {
  for (Operation *user : findAll<Operation *>(kernel))
    for (Type type : user->getOperandTypes())
      if (auto view = dyn_cast<ViewType>(type); view && !canConvert(user, view))
        return user->emitOpError()
               << "cannot convert the elements of " << view
               << "; expected f32, bf16, f16, FP8, or whole rows of FP4 or FP6";
  lowerAll<StageOp, SyncOp, MaxInCtaOp, SumInCtaOp, SweepSquareOp, SweepRowOp,
           SweepTileOp>(kernel,
                        [](KernelBuilder &b, auto op) { lower(b, op); });
  return success();
}

} // namespace scalemm
