// Expects tile.for_each_tile and tile.for_each_k. Leaves scf loops, and the
// arithmetic that finds a CTA's work items in its list of work.

#include "compiler/emit/Cluster.h"
#include "compiler/emit/Instructions.h"
#include "compiler/passes/lower/GroupTable.h"
#include "compiler/passes/lower/Lowering.h"
#include "compiler/problem/Hardware.h"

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

/// A cluster's tiles cover `span` together.
Int keepInside(Int origin, Int extent, int tile, int span, int step) {
  if (!step || extent.isMultipleOf(span))
    return origin;
  return origin.min((extent - extent.min(tile)).ceilDiv(step) * step);
}

/// One product of a list of work.
struct Product {
  Int rows, columns, blocks;
  /// Its cluster tiles, and the rows of them in its last group.
  Int rowTiles, columnTiles, lastHeight;
};

/// Finds the product, and the tile in it, that a work item stands for.
class WorkList {
public:
  WorkList(KernelBuilder &b, ForEachTileOp loop, DenseWorkOp work)
      : b(b), loop(loop), work(work),
        whole(productOf(b(work.getRows()), b(work.getColumns()))) {
    if (work.getCuts())
      table.emplace(b, cuts = work.getCuts().getDefiningOp<CutsOp>());
  }

  Int size() {
    if (!cutsAnAxis())
      return whole.rowTiles * whole.columnTiles * work.getBatch();
    Int along = table->get(GroupTable::TilesThrough, b.i32(table->groups - 1));
    return uniform(along) * across();
  }

  /// Also gives each tile.group its results. `index` becomes the product's own.
  Product find(Int &index) {
    Product product = whole;
    Int group = b.i32(0), first = group, count = group;
    if (cutsAnAxis()) {
      group = uniform(table->find(index / across()));
    } else if (work.getBatch() > 1) {
      Int each = whole.rowTiles * whole.columnTiles;
      group = index / each;
      index = index - group * each;
    }
    if (table) {
      first = uniform(table->get(GroupTable::First, group));
      count = uniform(table->get(GroupTable::Count, group));
    }
    if (cutsAnAxis()) {
      Int through = uniform(table->get(GroupTable::TilesThrough, group));
      Int before = through - count.ceilDiv(table->span);
      index = index - before * across();
      product = cuts.getAxis() == Axis::Rows ? productOf(count, whole.columns)
                                             : productOf(whole.rows, count);
    } else if (table) {
      product.blocks = larger(b, count.ceilDiv(*cuts.getDepth()), b.i32(1));
    }
    lowerEach<GroupOp>(loop, [&](KernelBuilder &, GroupOp op) {
      op.replaceAllUsesWith(ValueRange{group, first, count});
    });
    return product;
  }

  /// A group of rows sweeps all columns, and the next one sweeps back, so that
  /// tiles which run together, or one after another, share operands.
  std::pair<Int, Int> locate(const Product &product, Int index) {
    int groupRows = work.getGroup();
    Int perGroup = product.columnTiles * groupRows;
    Int group = index / perGroup;
    Int within = index - group * perGroup;
    Int firstRow = group * groupRows;
    Int height = (product.rowTiles - firstRow).min(groupRows);
    // ptxas prepares a divisor that is the same for all tiles only once.
    Int inFull = within / groupRows, inLast = within / product.lastHeight;
    Int forward = b.select(height.equals(groupRows), inFull, inLast);
    Int row = firstRow + within - forward * height;
    Int backward = product.columnTiles - 1 - forward;
    return {row, b.select((group % 2).equals(0), forward, backward)};
  }

private:
  Product productOf(Int rows, Int columns) {
    Cluster cluster(b);
    Int down = rows.ceilDiv(int64_t{work.getTileRows()} * cluster.rows);
    Int along =
        columns.ceilDiv(int64_t{work.getTileColumns()} * cluster.columns);
    return {rows, columns, b(work.getBlocks()),
            down, along,   (down - 1) % work.getGroup() + 1};
  }

  bool cutsAnAxis() { return cuts && cuts.getAxis(); }
  /// The tiles along the axis that is not cut.
  Int across() {
    return cuts.getAxis() == Axis::Rows ? whole.columnTiles : whole.rowTiles;
  }

  /// ptxas keeps MMAs in flight only in loops that it knows a warp to agree on.
  Int uniform(Int value) {
    return loop->getParentOfType<RoleOp>().getElected()
               ? value
               : ptx::fromLane(b, value, b.i32(0));
  }

  KernelBuilder &b;
  ForEachTileOp loop;
  DenseWorkOp work;
  Product whole;
  CutsOp cuts;
  std::optional<GroupTable> table;
};

void lowerTileLoop(KernelBuilder &b, ForEachTileOp op, DenseWorkOp work) {
  Cluster cluster(b);
  int tileRows = work.getTileRows(), tileColumns = work.getTileColumns();
  WorkList list(b, op, work);
  Int first = ptx::clusterIndex(b), step = ptx::clusterCount(b);
  Int end = list.size();
  int teams = op->getParentOfType<RoleOp>().getTeams();
  if (teams > 1)
    first = first + b.team() * step;

  b.loop(first, end, step * teams, [&](Int index) {
    Int inProduct = index;
    Product product = list.find(inProduct);
    auto [row, column] = list.locate(product, inProduct);
    row = row * cluster.rows + cluster.row();
    column = column * cluster.columns + cluster.column();
    lowerTurns(op, index, step, end);
    lowerEach<TurnOp>(op, [&](KernelBuilder &here, TurnOp turn) {
      turn.replaceAllUsesWith(Value(here(index) / step));
    });
    lowerEach<MoreTilesOp>(op, [&](KernelBuilder &here, MoreTilesOp more) {
      more.replaceAllUsesWith(Value(here(index) + step < end));
    });
    auto [firstBlock, lastBlock] = cluster.blocks(product.blocks);
    row = keepInside(row * tileRows, product.rows, tileRows,
                     tileRows * cluster.rows, work.getRowStep());
    column = keepInside(column * tileColumns, product.columns, tileColumns,
                        tileColumns * cluster.columns, work.getColumnStep());
    inlineBody(b, op.getBody(), {row, column, firstBlock, lastBlock});
  });
}

void lowerTileLoop(KernelBuilder &b, ForEachTileOp op, GridWorkOp work) {
  Int across = b(work.getColumns()).ceilDiv(work.getTileColumns());
  if (work.getAlways())
    across = larger(b, across, b.i32(1));
  Int shift = work.getBand() ? b(work.getBand()) : b.i32(0);
  Int cta = ptx::ctaIndex(b), stack = cta >> shift;
  Int inBand = cta - (stack << shift), band = stack / across;
  Int row = ((band << shift) + inBand) * work.getTileRows();
  Int column = (stack - band * across) * work.getTileColumns();
  inlineBody(b, op.getBody(), {row, column, b.i32(0), b.i32(1)});
}

} // namespace

void lowerLoops(KernelOp kernel) {
  lowerEach<ForEachKOp>(kernel, [&](KernelBuilder &b, ForEachKOp op) {
    Int begin = b(op.getFirst());
    b.rolledLoop(begin, b(op.getLast()), [&](Int k) {
      inlineBody(b, op.getBody(), {k, k.differs(begin)});
    });
  });
  lowerEach<ForEachTileOp>(kernel, [&](KernelBuilder &b, ForEachTileOp op) {
    if (auto dense = op.getWork().getDefiningOp<DenseWorkOp>())
      lowerTileLoop(b, op, dense);
    else
      lowerTileLoop(b, op, op.getWork().getDefiningOp<GridWorkOp>());
  });
}

} // namespace scalemm
