#include "compiler/emit/Cluster.h"

#include "compiler/emit/Instructions.h"

using scalemm::tile::Ctas;
using scalemm::tile::Sharers;

namespace scalemm {

Int CtaGroup::mask(KernelBuilder &b) const {
  int pattern = 0;
  for (int i = 0; i < count; ++i)
    pattern |= 1 << (i * stride);
  return (b.i32(pattern) << first).toWidth(16);
}

Int Cluster::rank() const {
  return size() == 1 ? b.i32(0) : ptx::rankInCluster(b);
}

Int Cluster::inGrid() const {
  Int first = ptx::clusterIndex(b) * size();
  return first + rank();
}

Int Cluster::gridSize() const { return ptx::clusterCount(b) * size(); }

Int Cluster::row() const { return rank() % schedule.clusterRows; }

Int Cluster::column() const {
  return rank() / schedule.clusterRows % schedule.clusterColumns;
}

Int Cluster::split() const {
  return schedule.splitK == 1 ? b.i32(0) : rank() / plane();
}

Int Cluster::inPair() const { return rank() % pairSize(); }

std::pair<Int, Int> Cluster::blocks(int count) const {
  Int index = split();
  Int begin = index * count / schedule.splitK;
  return {begin, (index + 1) * count / schedule.splitK};
}

CtaGroup Cluster::group(Ctas ctas) const {
  switch (ctas) {
  case Ctas::Self:
    break;
  case Ctas::PairLeader:
    return {rank() & -pairSize(), 1, 1};
  case Ctas::Pair:
    return {rank() & -pairSize(), pairSize(), 1};
  case Ctas::Sharers:
    return {split() * plane(), plane(), 1};
  case Ctas::SplitLeader:
    return {rank() % plane(), 1, 1};
  case Ctas::SplitFollowers:
    return {rank() % plane() + plane(), schedule.splitK - 1, plane()};
  }
  return {rank(), 1, 1};
}

Int Cluster::is(Ctas leader) const {
  return (leader == Ctas::PairLeader ? inPair() : split()).equals(0);
}

bool Cluster::reachesOthers(Ctas ctas) const {
  if (ctas == Ctas::PairLeader || ctas == Ctas::Pair)
    return schedule.pair;
  if (ctas == Ctas::Sharers)
    return plane() > 1;
  return ctas != Ctas::Self;
}

CtaGroup Cluster::sharers(Sharers of) const {
  int stride = of == Sharers::Rows      ? schedule.clusterRows
               : of == Sharers::Columns ? pairSize()
                                        : 1;
  int count = of == Sharers::Rows ? schedule.clusterColumns
                                  : schedule.clusterRows / stride;
  Int before = amongSharers(of) * stride;
  return {rank() - before, count, stride};
}

Int Cluster::amongSharers(Sharers of) const {
  if (of == Sharers::Rows)
    return column();
  return of == Sharers::Columns ? row() / pairSize() : row();
}

} // namespace scalemm
