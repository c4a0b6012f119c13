#include "compiler/passes/lower/GroupTable.h"

#include "compiler/emit/Cluster.h"
#include "compiler/emit/Instructions.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

GroupTable::GroupTable(KernelBuilder &b, CutsOp cuts) : b(b), cuts(cuts) {
  auto work = cast<DenseWorkOp>(*cuts->user_begin());
  Cluster cluster(b);
  groups = work.getBatch();
  span = cuts.getAxis() == Axis::Rows ? work.getTileRows() * cluster.rows
                                      : work.getTileColumns() * cluster.columns;
}

Int GroupTable::address(Field field, Int group) const {
  Int start = b.address(CutsOp(cuts).getTable(), b.i32(field));
  return start + group * 4;
}

Int GroupTable::get(Field field, Int group) const {
  return b(ptx::loadShared(b, address(field, group), b.getI32Type(), 1)[0]);
}

/// Three probes at a time, since a math warp waits for each round.
Int GroupTable::find(Int tile) const {
  constexpr int ways = 4;
  int step = 1;
  while (step * ways < groups)
    step *= ways;
  Int group = b.i32(0);
  for (; step; step /= ways) {
    Int passed = b.i32(0);
    for (int ahead = step; ahead < std::min(ways * step, groups);
         ahead += step) {
      Int through = get(TilesThrough, (group + (ahead - 1)).min(groups - 1));
      passed = passed + (through < tile + 1).toWidth(32);
    }
    group = group + passed * step;
  }
  return group;
}

} // namespace scalemm
