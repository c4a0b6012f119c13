// Expects tile.cuts and tile.sort. Leaves the code that fills the table of
// groups in front of the roles, and the loops that count and place slots.

#include "compiler/emit/Cluster.h"
#include "compiler/emit/Instructions.h"
#include "compiler/emit/View.h"
#include "compiler/passes/lower/GroupTable.h"
#include "compiler/passes/lower/Lowering.h"
#include "compiler/problem/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

using hardware::warpThreads;

Int wordAt(KernelBuilder &b, const View &view, Int row, int column = 0) {
  return ptx::loadGlobal(b, view.address(row, b.i32(column)), 32);
}

/// The same, but it may come before the wait for the previous kernel.
Int earlyWordAt(KernelBuilder &b, const View &view, Int row) {
  return ptx::loadCoherent(b, view.address(row, b.i32(0)));
}

/// A total that runs through a warp's lanes, and on from one call to the next.
class Scan {
public:
  using Combine = Int (*)(KernelBuilder &, Int, Int);

  /// Zero must change no total.
  Scan(KernelBuilder &b, Combine combine)
      : b(b), combine(combine), carried(b, b.getI32Type()) {
    carried.set(b, b.i32(0));
  }

  /// The total before each of a lane's values, and then that after its last.
  Ints run(ArrayRef<Int> values) {
    Ints totals = {b.i32(0)};
    for (Int value : values)
      totals.push_back(combine(b, totals.back(), value));
    Int through = totals.back();
    for (int distance = 1; distance < warpThreads; distance *= 2)
      through = combine(b, through, earlier(through, distance));
    Int before = combine(b, b(carried.get(b)), earlier(through, 1));
    for (Int &total : totals)
      total = combine(b, before, total);
    carried.set(b, ptx::fromLane(b, totals.back(), b.i32(warpThreads - 1)));
    return totals;
  }

private:
  Int earlier(Int value, int distance) {
    Int lane = ptx::lane(b);
    Int found = ptx::fromLane(b, value, (lane - distance) % warpThreads);
    return b.select(lane < distance, b.i32(0), found);
  }

  KernelBuilder &b;
  Combine combine;
  ptx::Variable carried;
};

class TableBuilder {
public:
  TableBuilder(KernelBuilder &b, CutsOp op)
      : b(b), op(op), table(b, op), offsets(b, op.getOffsets()),
        extent(b(op.getExtent())), warp(ptx::warpInCta(b)),
        warps(b.kernel().getWarps()) {}

  void build() {
    if (!op.getSettled())
      ptx::awaitPredecessor(b);
    if (op.getBounds() == tile::Bounds::Ids)
      findRuns();
    b.when(warp.equals(0), [&] { fill(); });
    ptx::syncCta(b);
    for (Value view : op.getCleared())
      clear(View(b, view));
  }

private:
  using enum GroupTable::Field;

  /// Leaves each group's distance from its start to the extent as its First,
  /// and its end as its Count. Maxima make every CTA agree, whatever the ids
  /// are.
  void findRuns() {
    constexpr int inFlight = 16;
    int threads = warps * warpThreads;
    Int thread = ptx::threadInCta(b);
    b.rolledLoop(thread, b.i32(table.groups), b.i32(threads), [&](Int group) {
      for (GroupTable::Field field : {First, Count})
        ptx::storeShared(b, table.address(field, group), {b.i32(0)});
    });
    ptx::syncCta(b);
    auto idAt = [&](Int at) {
      Int id = wordAt(b, offsets, offsets.clamp(at));
      return b.select(at < extent, id, b.i32(-1));
    };
    Int rounds = extent / (int64_t{inFlight} * threads) + 1;
    b.rolledLoop(b.i32(0), rounds, [&](Int round) {
      SmallVector<std::array<Int, 3>> places;
      for (int i = 0; i < inFlight; ++i) {
        Int at = (round * inFlight + i) * threads + thread;
        places.push_back({at, idAt(at - 1), idAt(at)});
      }
      for (auto [at, before, id] : places) {
        Int changes = before.differs(id);
        ptx::raiseSharedIf(b, changes & (id < table.groups),
                           table.address(First, id), extent - at);
        ptx::raiseSharedIf(b, changes & (before < table.groups),
                           table.address(Count, before), at);
      }
    });
    ptx::syncCta(b);
  }

  /// The offset of a group, inside the extent. It is 0 past the last group.
  Int offsetOf(Int group) {
    Int word = earlyWordAt(b, offsets, offsets.clamp(group));
    Int counts = (group < table.groups) & (word < INT64_C(1) << 31);
    return b.select(counts, word.min(extent), b.i32(0));
  }

  std::pair<Int, Int> runOf(Int group) {
    Int present = group.min(table.groups - 1);
    Int end = table.get(Count, present);
    Int first = (extent - table.get(First, present)).min(end);
    return {first, end - first};
  }

  /// Each lane takes some neighbouring groups.
  void fill() {
    int each = std::min<int>(8, llvm::divideCeil(table.groups, warpThreads));
    Scan ends(b, larger),
        tiles(b, [](KernelBuilder &, Int x, Int y) { return x + y; });
    Int rounds = b.i32(table.groups).ceilDiv(int64_t{each} * warpThreads);
    b.rolledLoop(b.i32(0), rounds, [&](Int round) {
      Int group = (round * warpThreads + ptx::lane(b)) * each;
      Ints firsts(each, b.i32(0)), counts = firsts, lengths;
      for (int i = 0; i < each; ++i)
        if (op.getBounds() == tile::Bounds::Ids)
          std::tie(firsts[i], counts[i]) = runOf(group + i);
        else
          counts[i] = offsetOf(group + i);
      if (op.getBounds() == tile::Bounds::Ends) {
        firsts = ends.run(counts);
        for (int i = 0; i < each; ++i)
          counts[i] = firsts[i + 1] - firsts[i];
      }
      for (Int count : counts)
        lengths.push_back(count.ceilDiv(table.span));
      Ints through = tiles.run(lengths);
      ptx::syncWarp(b);
      for (int i = 0; i < each; ++i)
        b.when(group + i < table.groups, [&] {
          for (auto [field, value] : {std::pair{First, firsts[i]},
                                      {Count, counts[i]},
                                      {TilesThrough, through[i + 1]}})
            ptx::storeShared(b, table.address(field, group + i), {value});
        });
    });
  }

  /// The grid's warps take a line each.
  void clear(const View &view) {
    Cluster cluster(b);
    bool rows = op.getAxis() == Axis::Rows;
    int bits = view.type.getBits();
    int step = rows ? std::max(view.type.getBlockColumns(), 8 / bits) : 1;
    Int last = b.i32(table.groups - 1), end = table.get(First, last);
    end = end + table.get(Count, last);
    Int mine = cluster.inGrid() * warps + warp;
    // Were offsets from it shared with the roles, ptxas could spill them.
    Int lane = ptx::fromLane(b, ptx::lane(b), ptx::lane(b));
    b.rolledLoop(end + mine, extent, cluster.gridSize() * warps, [&](Int line) {
      Int begin = lane * step;
      b.loop(begin, rows ? view.columns : view.rows,
             b.i32(int64_t{warpThreads} * step), [&](Int at) {
               Int address =
                   rows ? view.address(line, at) : view.address(at, line);
               ptx::storeIf(b, b.boolean(true), address, b.i32(0),
                            llvm::divideCeil(bits, 8));
             });
    });
  }

  KernelBuilder &b;
  CutsOp op;
  GroupTable table;
  View offsets;
  Int extent, warp;
  int warps;
};

/// Each warp has a range of the slots, which it reads once to count and once to
/// place.
void lowerSort(KernelBuilder &b, SortOp op) {
  constexpr int inFlight = 4, batch = inFlight * warpThreads;
  View ids(b, op.getIds()), rows(b, op.getRows()), ends(b, op.getEnds());
  Int own = b(op.getId()), lane = ptx::lane(b), zero = b.i32(0);
  Int warp = b.warp(), warps = ptx::threadCount(b) / warpThreads;
  Int batches = (ids.rows.ceilDiv(batch) + warps - 1) / warps;
  auto forEachSlot = [&](function_ref<void(Int slot, Int id)> visit) {
    b.rolledLoop(zero, batches, [&](Int index) {
      Int first = (warp * batches + index) * batch + lane;
      Ints found;
      for (int at = 0; at < batch; at += warpThreads) {
        Int slot = ids.clamp(first + at), id = wordAt(b, ids, slot);
        Int valid = first + at < ids.rows;
        if (ids.columns.asConstant() == 2)
          valid = valid & wordAt(b, ids, slot, 1).equals(0);
        found.push_back(b.select(valid, id, b.i32(-1)));
      }
      for (auto [i, id] : llvm::enumerate(found))
        visit(first + int64_t(i) * warpThreads, id);
    });
  };

  ptx::Variable lower(b, b.getI32Type()), equal(b, b.getI32Type());
  auto add = [&](const ptx::Variable &sum, Int more) {
    sum.set(b, b(sum.get(b)) + more.toWidth(32));
  };
  lower.set(b, zero);
  equal.set(b, zero);
  forEachSlot([&](Int, Int id) {
    add(lower, id < own);
    add(equal, id.equals(own));
  });
  Int scratch = b.address(op.getScratch());
  Value counts[] = {ptx::sumInWarp(b, b(lower.get(b))),
                    ptx::sumInWarp(b, b(equal.get(b)))};
  b.when(lane.equals(0),
         [&] { ptx::storeShared(b, scratch + warp * 8, counts); });
  ptx::syncCta(b);

  ptx::Values theirs =
      ptx::loadShared(b, scratch + lane.min(warps - 1) * 8, b.getI32Type(), 2);
  auto sumBelow = [&](Int limit, Value count) {
    return ptx::sumInWarp(b, b.select(lane < limit, b(count), zero));
  };
  Int start = sumBelow(warps, theirs[0]);
  Int end = start + sumBelow(warps, theirs[1]);
  ends.put(b.thread().equals(0), own, zero, end, /*max=*/false);
  ptx::Variable next(b, b.getI32Type());
  next.set(b, start + sumBelow(warp, theirs[1]));
  Int lanesBefore = (b.i32(1) << lane) - 1;
  forEachSlot([&](Int slot, Int id) {
    Int mine = id.equals(own), all = ptx::ballot(b, mine);
    Int row = b(next.get(b)) + ptx::countBits(b, all & lanesBefore);
    Int stray = own.equals(0) & ((id < ends.rows) ^ 1);
    stray = stray & (slot < ids.rows);
    rows.put(mine | stray, slot, zero, b.select(mine, row, b.i32(-1)),
             /*max=*/false);
    add(next, ptx::countBits(b, all));
  });
}

} // namespace

void lowerGroups(KernelOp kernel) {
  for (CutsOp cuts : kernel.getOps<CutsOp>()) {
    KernelBuilder b(*kernel.getOps<RoleOp>().begin());
    TableBuilder(b, cuts).build();
  }
  lowerEach<SortOp>(kernel, lowerSort);
  lowerEach<IndexAtOp>(kernel, [](KernelBuilder &b, IndexAtOp op) {
    op.replaceAllUsesWith(
        Value(earlyWordAt(b, View(b, op.getView()), b(op.getRow()))));
  });
}

} // namespace scalemm
