// What tells the groupings apart. Code asks this table, never for a name.

#ifndef SCALEMM_COMPILER_PROBLEM_GROUPS_H
#define SCALEMM_COMPILER_PROBLEM_GROUPS_H

#include "dialects/smm/Argument.h"
#include "scalemm/Problem.h"

namespace scalemm {

/// The extent of which each group has a part.
enum class Cut { None, M, N, K };
/// What the offsets hold.
enum class Bounds { None, Ends, Counts, Ids };

struct GroupLayout {
  Grouping value;
  llvm::StringLiteral names;
  Cut cut = Cut::None;
  Bounds bounds = Bounds::None;
  /// Which tensors have a leading G.
  bool stacksA = false, stacksB = false, stacksD = false;
  /// D becomes zero past the last end.
  bool clears = false;
  /// The offsets may be read while the previous kernel runs.
  bool settled = false;
};

/// In the order of the enumerators.
constexpr GroupLayout groupLayouts[] = {{Grouping::None, "none"},
                                        {.value = Grouping::Rows,
                                         .names = "rows m",
                                         .cut = Cut::M,
                                         .bounds = Bounds::Ends,
                                         .stacksB = true,
                                         .clears = true},
                                        {.value = Grouping::Columns,
                                         .names = "columns n",
                                         .cut = Cut::N,
                                         .bounds = Bounds::Ends,
                                         .stacksA = true,
                                         .clears = true},
                                        {.value = Grouping::K,
                                         .names = "k",
                                         .cut = Cut::K,
                                         .bounds = Bounds::Ends,
                                         .stacksD = true},
                                        {.value = Grouping::Batched,
                                         .names = "batched",
                                         .stacksA = true,
                                         .stacksB = true,
                                         .stacksD = true},
                                        {.value = Grouping::Masked,
                                         .names = "masked",
                                         .cut = Cut::M,
                                         .bounds = Bounds::Counts,
                                         .stacksA = true,
                                         .stacksB = true,
                                         .stacksD = true},
                                        {.value = Grouping::RowIds,
                                         .names = "row_ids row-ids contiguous",
                                         .cut = Cut::M,
                                         .bounds = Bounds::Ids,
                                         .stacksB = true},
                                        {.value = Grouping::Routed,
                                         .names = "routed",
                                         .cut = Cut::M,
                                         .bounds = Bounds::Ends,
                                         .stacksB = true,
                                         .settled = true}};

/// It may be asked of a value before `checkEnumerators` has refused it.
constexpr const GroupLayout &layoutOf(Grouping grouping) {
  auto index = static_cast<size_t>(grouping);
  return groupLayouts[index < std::size(groupLayouts) ? index : 0];
}

inline Cut cutOf(const Problem &problem) {
  return layoutOf(problem.grouping).cut;
}

/// A kernel keeps 12 bytes of shared memory for each.
constexpr int64_t mostGroups = 4096;

/// Whether the argument has a matrix for each group.
bool isStacked(const Problem &problem, Argument argument);

/// Where K is cut, each end is a multiple of this.
int64_t groupKMultiple(const Problem &problem);

} // namespace scalemm

#endif // SCALEMM_COMPILER_PROBLEM_GROUPS_H
