// Expects tile.for_each_tile and tile.for_each_k. Leaves scf loops: clusters
// are persistent and take tiles in turn, and each split takes its share of K.

#include "compiler/emit/Cluster.h"
#include "compiler/emit/Instructions.h"
#include "compiler/passes/Passes.h"
#include "compiler/schedule/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

void inlineBody(KernelBuilder &b, Block *body, ValueRange arguments) {
  for (auto [argument, value] : llvm::zip(body->getArguments(), arguments))
    argument.replaceAllUsesWith(value);
  b.getInsertionBlock()->getOperations().splice(b.getInsertionPoint(),
                                                body->getOperations());
}

/// Each team waits at a named barrier of its own, which the one before signals.
void lowerTurns(ForEachTileOp op, Value index, Int step, Int end) {
  auto role = op->getParentOfType<RoleOp>();
  int teams = role.getTeams();
  int threads = 2 * role.getWarps() / teams * hardware::warpThreads;
  // Barrier 0 is the whole CTA's.
  lowerEach<TakeTurnOp>(op, [&](KernelBuilder &b, TakeTurnOp) {
    b.when(b(step) < b(index) + 1,
           [&] { ptx::syncAt(b, b.team() + 1, threads); });
  });
  lowerEach<PassTurnOp>(op, [&](KernelBuilder &b, PassTurnOp) {
    b.when(b(index) + step < end,
           [&] { ptx::arriveAt(b, (b.team() + 1) % teams + 1, threads); });
  });
}

void lowerTileLoop(KernelBuilder &b, ForEachTileOp op, const Plan &plan) {
  const Schedule &s = plan.schedule;
  Cluster cluster(b, s);
  Int rowTiles = b.extent(plan.rows.extent).ceilDiv(s.rows * s.clusterRows);
  Int columnTiles =
      b.extent(plan.columns.extent).ceilDiv(s.columns * s.clusterColumns);
  Int first = ptx::clusterIndex(b), step = ptx::clusterCount(b);
  Int end = rowTiles * columnTiles;

  Int lastHeight = (rowTiles - 1) % s.group + 1;
  int teams = op->getParentOfType<RoleOp>().getTeams();
  if (teams > 1)
    first = first + b.team() * step;

  b.loop(first, end, step * teams, [&](Int index) {
    // A group of rows sweeps all columns, and the next one sweeps back, so
    // that tiles which run together, or one after another, share operands.
    Int perGroup = columnTiles * s.group;
    Int group = index / perGroup;
    Int within = index - group * perGroup;
    Int firstRow = group * s.group;
    Int height = (rowTiles - firstRow).min(s.group);
    // ptxas prepares a divisor that is the same for all tiles only once.
    Int inFull = within / s.group, inLast = within / lastHeight;
    Int forward = b.select(height.equals(s.group), inFull, inLast);
    Int row = firstRow + within - forward * height;
    Int backward = columnTiles - 1 - forward;
    Int column = b.select((group % 2).equals(0), forward, backward);
    row = row * s.clusterRows + cluster.row();
    column = column * s.clusterColumns + cluster.column();
    lowerTurns(op, index, step, end);
    lowerEach<TurnOp>(op, [&](KernelBuilder &here, TurnOp turn) {
      turn.replaceAllUsesWith(Value(here(index) / step));
    });
    lowerEach<MoreTilesOp>(op, [&](KernelBuilder &here, MoreTilesOp more) {
      more.replaceAllUsesWith(Value(here(index) + step < end));
    });
    inlineBody(b, op.getBody(), {row * s.rows, column * s.columns});
  });
}

void lowerKLoop(KernelBuilder &b, ForEachKOp op, const Plan &plan) {
  auto [begin, end] = Cluster(b, plan.schedule).blocks(plan.kBlocks);
  b.rolledLoop(begin, end, [&](Int k) {
    inlineBody(b, op.getBody(), {k, k.differs(begin)});
  });
}

} // namespace

void lowerLoops(KernelOp kernel, const Plan &plan) {
  lowerEach<ForEachKOp>(kernel, [&](KernelBuilder &b, ForEachKOp op) {
    lowerKLoop(b, op, plan);
  });
  lowerEach<ForEachTileOp>(kernel, [&](KernelBuilder &b, ForEachTileOp op) {
    lowerTileLoop(b, op, plan);
  });
}

} // namespace scalemm
