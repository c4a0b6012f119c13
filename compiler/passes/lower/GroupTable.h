// The table of a tile.cuts, which every CTA builds for itself.

#ifndef SCALEMM_COMPILER_PASSES_LOWER_GROUPTABLE_H
#define SCALEMM_COMPILER_PASSES_LOWER_GROUPTABLE_H

#include "compiler/emit/KernelBuilder.h"

namespace scalemm {

class GroupTable {
public:
  /// A group's part of the cut axis, and how many cluster tiles along it there
  /// are up to its end.
  enum Field { First, Count, TilesThrough };

  GroupTable(KernelBuilder &b, tile::CutsOp cuts);

  Int address(Field field, Int group) const;
  Int get(Field field, Int group) const;
  /// The group of one of those tiles.
  Int find(Int tile) const;

  int groups;
  /// A cluster tile's length along the axis.
  int span;

private:
  KernelBuilder &b;
  tile::CutsOp cuts;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_PASSES_LOWER_GROUPTABLE_H
