#include "compiler/emit/Cluster.h"

#include "compiler/emit/Instructions.h"

#include <numeric>

using scalemm::tile::Ctas;
using scalemm::tile::Sharers;

namespace scalemm {

Int CtaGroup::mask(KernelBuilder &b) const {
  int pattern = 0;
  for (int i = 0; i < count; ++i)
    pattern |= 1 << (i * stride);
  return (b.i32(pattern) << first).toWidth(16);
}

Cluster::Cluster(KernelBuilder &b)
    : rows(b.kernel().getCluster()[0]), columns(b.kernel().getCluster()[1]),
      splits(b.kernel().getCluster()[2]), pair(b.kernel().getPair()), b(b) {}

Int Cluster::rank() const {
  return size() == 1 ? b.i32(0) : ptx::rankInCluster(b);
}

Int Cluster::inGrid() const {
  Int first = ptx::clusterIndex(b) * size();
  return first + rank();
}

Int Cluster::gridSize() const { return ptx::clusterCount(b) * size(); }

Int Cluster::warpInGrid() const {
  int together = std::gcd(b.kernel().getWarps(), 8);
  Int warp = b.warp(), before = warp / together * gridSize();
  Int first = (before + inGrid()) * together;
  return first + warp % together;
}

Int Cluster::row() const { return rank() % rows; }

Int Cluster::column() const { return rank() / rows % columns; }

Int Cluster::split() const { return splits == 1 ? b.i32(0) : rank() / plane(); }

Int Cluster::inPair() const { return rank() % pairSize(); }

std::pair<Int, Int> Cluster::blocks(Int count) const {
  Int index = split();
  Int begin = index * count / splits;
  return {begin, (index + 1) * count / splits};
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
    return {rank() % plane() + plane(), splits - 1, plane()};
  case Ctas::SplitEarlier:
    return {rank() - plane(), 1, 1};
  case Ctas::SplitLater:
    return {rank() + plane(), 1, 1};
  }
  return {rank(), 1, 1};
}

Int Cluster::is(Ctas leader) const {
  return (leader == Ctas::PairLeader ? inPair() : split()).equals(0);
}

bool Cluster::reachesOthers(Ctas ctas) const {
  if (ctas == Ctas::PairLeader || ctas == Ctas::Pair)
    return pair;
  if (ctas == Ctas::Sharers)
    return plane() > 1;
  return ctas != Ctas::Self;
}

int Cluster::sharerCount(Sharers of) const {
  return of == Sharers::Rows      ? columns
         : of == Sharers::Columns ? rows / pairSize()
                                  : rows;
}

CtaGroup Cluster::sharers(Sharers of) const {
  int stride = of == Sharers::Rows ? rows : rows / sharerCount(of);
  Int before = amongSharers(of) * stride;
  return {rank() - before, sharerCount(of), stride};
}

Int Cluster::amongSharers(Sharers of) const {
  if (of == Sharers::Rows)
    return column();
  return of == Sharers::Columns ? row() / pairSize() : row();
}

} // namespace scalemm
