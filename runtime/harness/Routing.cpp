#include "runtime/harness/Routing.h"

#include "compiler/problem/Groups.h"
#include "compiler/schedule/GroupSizes.h"
#include "runtime/harness/Dice.h"

#include <algorithm>
#include <numeric>

#include <random>

namespace scalemm {

using Offsets = std::vector<int32_t>;

int64_t cutExtent(const Case &test) {
  Cut cut = cutOf(test.problem);
  return cut == Cut::K   ? test.problem.k
         : cut == Cut::N ? test.problem.n
                         : test.m;
}

/// Every group's size is a multiple of this.
static int64_t unitOf(const Problem &problem) {
  return problem.grouping == Grouping::K ? groupKMultiple(problem) : 1;
}

/// The offsets of groups that have these sizes, in units, and no gaps.
static Offsets fromSizes(const Case &test, Offsets sizes) {
  switch (layoutOf(test.problem.grouping).bounds) {
  case Bounds::None:
    return {};
  case Bounds::Counts:
    return sizes;
  case Bounds::Ends:
    std::partial_sum(sizes.begin(), sizes.end(), sizes.begin());
    for (int32_t &end : sizes)
      end *= unitOf(test.problem);
    return sizes;
  case Bounds::Ids:
    break;
  }
  Offsets ids;
  for (int32_t group = 0; group < std::ssize(sizes); ++group)
    ids.insert(ids.end(), sizes[group], group);
  ids.resize(test.m, -1);
  return ids;
}

static int64_t drawSize(Dice &dice, int64_t usual, int64_t most) {
  int64_t sizes[] = {0, 1, 64 * dice.between(1, 2) + dice.between(-1, 1),
                     usual};
  int64_t size = dice.oneIn(2) ? dice.among<int64_t>(sizes)
                               : dice.between(0, 2 * usual + 1);
  // One group must not take what is meant for many.
  return std::min({size, 4 * usual + 1, most});
}

/// Moves the rows of no group from the end to between the groups.
static void scatterGaps(Dice &dice, int32_t groups, Offsets &ids) {
  auto used = std::ranges::find(ids, -1);
  Offsets packed(ids.begin(), used);
  if (dice.oneIn(3))
    std::ranges::reverse(packed);
  int64_t spare = ids.end() - used;
  int32_t outside = dice.oneIn(4) ? groups : -1;
  ids.clear();
  for (int32_t id : packed) {
    if ((ids.empty() || id != ids.back()) && dice.oneIn(2)) {
      int64_t gap = dice.between(0, (spare + 1) / 2);
      ids.insert(ids.end(), gap, outside);
      spare -= gap;
    }
    ids.push_back(id);
  }
  ids.insert(ids.end(), spare, outside);
}

Offsets drawOffsets(const Case &test) {
  Bounds bounds = layoutOf(test.problem.grouping).bounds;
  if (bounds == Bounds::None)
    return {};
  Dice dice(test.seed, Dice::Routing);
  int64_t groups = test.problem.groups;
  int64_t left = cutExtent(test) / unitOf(test.problem);
  Offsets sizes(groups);
  if (bounds == Bounds::Counts) {
    for (int32_t &size : sizes)
      size = drawSize(dice, (left + 1) / 2, left);
    return sizes;
  }
  if (dice.oneIn(bounds == Bounds::Ids ? 2 : 3))
    left = dice.between(0, left);
  for (int64_t group = 0; group < groups; ++group) {
    int64_t others = groups - group - 1;
    sizes[group] = others ? drawSize(dice, left / (others + 1), left) : left;
    left -= sizes[group];
  }
  std::ranges::rotate(sizes, sizes.begin() + dice.between(0, groups - 1));
  Offsets offsets = fromSizes(test, std::move(sizes));
  if (bounds == Bounds::Ids)
    scatterGaps(dice, groups, offsets);
  return offsets;
}

Offsets routeAtRandom(const Case &test, int64_t count, uint64_t seed) {
  if (layoutOf(test.problem.grouping).bounds == Bounds::None)
    return {};
  Dice dice(seed, Dice::Routing);
  Offsets sizes(test.problem.groups);
  std::mt19937_64 random(dice.between(0, INT32_MAX));
  std::normal_distribution<double> drift(1, GroupSizes::drift);
  std::vector<double> shares;
  for (int64_t i = 1; i <= test.problem.groups; ++i)
    shares.push_back(std::abs(drift(random)) * (i % GroupSizes::popularOneIn
                                                    ? 1
                                                    : GroupSizes::popularity));
  std::ranges::shuffle(shares, random);
  std::discrete_distribution<size_t> group(shares.begin(), shares.end());
  for (int64_t left = count / unitOf(test.problem); left > 0; --left) {
    int32_t &size = sizes[group(random)];
    size = std::min<int64_t>(size + 1, cutExtent(test));
  }
  return fromSizes(test, std::move(sizes));
}

Offsets ownersOf(const Case &test) {
  int64_t groups = test.problem.groups;
  Offsets owners;
  switch (layoutOf(test.problem.grouping).bounds) {
  case Bounds::None:
    break;
  case Bounds::Ends:
    for (int32_t group = 0; group < groups; ++group)
      owners.resize(test.offsets[group], group);
    owners.resize(cutExtent(test), -1);
    break;
  case Bounds::Counts:
    for (int32_t group = 0; group < groups; ++group) {
      owners.insert(owners.end(), test.offsets[group], group);
      owners.resize((group + 1) * test.m, -1);
    }
    break;
  case Bounds::Ids:
    for (int32_t id : test.offsets)
      owners.push_back(id >= 0 && id < groups ? id : -1);
    break;
  }
  return owners;
}

int64_t extentInUse(const Case &test) {
  Offsets owners = ownersOf(test);
  return std::ssize(owners) - std::ranges::count(owners, -1);
}

std::string describeOffsets(llvm::ArrayRef<int32_t> offsets) {
  constexpr int mostRuns = 20;
  std::string text;
  for (int run = 0; !offsets.empty(); ++run) {
    if (run == mostRuns)
      return text + ",...";
    int32_t value = offsets.front();
    size_t count =
        offsets.take_while([&](int32_t each) { return each == value; }).size();
    text += (run ? "," : "") + std::to_string(value);
    if (count > 1)
      text += "x" + std::to_string(count);
    offsets = offsets.drop_front(count);
  }
  return text;
}

} // namespace scalemm
