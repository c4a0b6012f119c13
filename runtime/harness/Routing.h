// The offsets of a grouped case, and what they mean.

#ifndef SCALEMM_RUNTIME_HARNESS_ROUTING_H
#define SCALEMM_RUNTIME_HARNESS_ROUTING_H

#include "runtime/harness/Case.h"

namespace scalemm {

/// What the offsets share out: M, N or K.
int64_t cutExtent(const Case &test);

/// Awkward ones: groups that are empty, of one row or at a tile's edge, and
/// rows of no group.
std::vector<int32_t> drawOffsets(const Case &test);

/// Gives each of `count` rows to a group at random, as `GroupSizes` expects.
/// K goes in the least pieces that a group may have.
std::vector<int32_t> routeAtRandom(const Case &test, int64_t count,
                                   uint64_t seed);

/// The group of each index along the axis that is cut, or -1. For
/// Grouping::Masked that is each row of each matrix. Empty with no offsets.
std::vector<int32_t> ownersOf(const Case &test);

/// How many of those have a group.
int64_t extentInUse(const Case &test);

/// The first few, with repeats counted.
std::string describeOffsets(llvm::ArrayRef<int32_t> offsets);

} // namespace scalemm

#endif // SCALEMM_RUNTIME_HARNESS_ROUTING_H
