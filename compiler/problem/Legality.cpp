#include "compiler/problem/Legality.h"

#include "compiler/problem/Error.h"
#include "compiler/problem/Formats.h"
#include "llvm/Support/MathExtras.h"

#include <vector>

using llvm::ArrayRef;
using llvm::Expected;

namespace scalemm {
namespace {

bool hasNarrowScales(const Operand &operand) {
  return scaleBlock(operand.scaling).type != ScaleType::F32;
}

/// f32 scales go with FP8, e8m0 ones with anything, and e4m3 ones with FP4.
bool isKnownKind(const Operand &operand) {
  ScaleType type = scaleBlock(operand.scaling).type;
  bool fp4 = elementBits(operand.element) == 4;
  return type == ScaleType::E8M0 || fp4 == (type == ScaleType::E4M3);
}

/// Why the pair cannot run, or null.
const char *obstacle(const Operand &a, const Operand &b, Arch arch) {
  if (!isKnownKind(a) || !isKnownKind(b))
    return "e2m1 takes mx or nv scales, and nv scales take only e2m1";
  if (!hasNarrowScales(a) && !hasNarrowScales(b))
    return nullptr;
  if (a.scaling != b.scaling)
    return "the tensor core takes mx scales only with mx, and nv only with nv";
  if (arch == Arch::Sm90a)
    return "its tensor core has no block scaling, which needs sm_100a or "
           "sm_103a";
  return nullptr;
}

Site siteOf(const Operand &operand) {
  if (hasNarrowScales(operand))
    return Site::Native;
  return scaleBlock(operand.scaling).k ? Site::Promote : Site::Epilogue;
}

/// How far a user has to go from `from` to `to`.
int distance(const Operand &from, const Operand &to) {
  ScaleBlock x = scaleBlock(from.scaling), y = scaleBlock(to.scaling);
  return 8 * (from.scaling != to.scaling) + 2 * (x.rows != y.rows) +
         2 * (!x.k != !y.k) + 3 * (from.element != to.element);
}

std::pair<Operand, Operand> nearestPair(const Operand &a, const Operand &b,
                                        Arch arch) {
  std::pair<Operand, Operand> nearest;
  int least = std::numeric_limits<int>::max();
  for (const Operand &x : operandKinds())
    for (const Operand &y : operandKinds()) {
      // On a tie keep B: weights are the harder side to requantise.
      int cost = 4 * distance(a, x) + 5 * distance(b, y);
      if (!obstacle(x, y, arch) && cost < least) {
        least = cost;
        nearest = {x, y};
      }
    }
  return nearest;
}

llvm::Error checkOptions(const Operand &operand, const char *side) {
  if (operand.scaleLayout == ScaleLayout::Swizzled && !hasNarrowScales(operand))
    return makeError("{0} is {1} with swizzled scales, but only mx and nv "
                     "scales have that layout; use the plain one",
                     side, toString(operand));
  if (operand.globalScale && operand.scaling != Scaling::NV)
    return makeError("{0} is {1} with a global scale, but only nv has one; "
                     "fold it into alpha",
                     side, toString(operand));
  return llvm::Error::success();
}

} // namespace

Expected<Placement> placeScales(const Operand &a, const Operand &b, Arch arch) {
  if (const char *reason = obstacle(a, b, arch)) {
    auto [x, y] = nearestPair(a, b, arch);
    return makeError("{0} x {1} does not run on {2}: {3}. The nearest pair "
                     "that does is {4} x {5}",
                     toString(a), toString(b), toString(arch), reason,
                     toString(x), toString(y));
  }
  return Placement{siteOf(a), siteOf(b)};
}

Expected<Placement> checkProblem(const Problem &problem, Arch arch) {
  if (llvm::Error error = checkOptions(problem.a, "A"))
    return error;
  if (llvm::Error error = checkOptions(problem.b, "B"))
    return error;
  for (auto [name, value, least] : {std::tuple{"N", problem.n, 1},
                                    {"K", problem.k, 1},
                                    {"the expected M", problem.expectedM, 0}})
    if (value < least || value >= extentLimit)
      return makeError("{0} is {1}, but must be from {2} to {3}", name, value,
                       least, extentLimit - 1);

  Expected<Placement> placement = placeScales(problem.a, problem.b, arch);
  if (!placement)
    return placement;

  int multiple = 16;
  const char *reason = "rows are copied in units of 16 bytes";
  if (elementBits(problem.a.element) != elementBits(problem.b.element)) {
    multiple = 128;
    reason = "FP4 beside FP8 is unpacked 128 elements at a time";
  } else if (placement->a == Site::Native) {
    multiple = 32;
    reason = "MX and FP4 operands are read 32 elements at a time";
  }
  if (problem.k % multiple)
    return makeError("K is {0}, but must be a multiple of {1}, because {2}; "
                     "pad both operands with zeros to K = {3}",
                     problem.k, multiple, reason,
                     llvm::alignTo(problem.k, multiple));
  return placement;
}

ArrayRef<std::pair<Operand, Operand>> standardPairs() {
  using enum Scaling;
  constexpr Element fp8 = Element::E4M3, fp4 = Element::E2M1;
  static const std::pair<Operand, Operand> pairs[] = {
      {{fp8, Tensor}, {fp8, Tensor}},
      {{fp8, Row}, {fp8, Row}},
      {{fp8, Block128x128}, {fp8, Block1x128}},
      {{fp8, Block1x128}, {fp8, Block128x128}},
      {{fp8, Block1x128}, {fp8, Block1x128}},
      {{fp8, MX}, {fp8, MX}},
      {{fp4, MX}, {fp4, MX}},
      {{fp4, NV}, {fp4, NV}}};
  return pairs;
}

ArrayRef<Operand> operandKinds() {
  static const std::vector<Operand> kinds = [] {
    std::vector<Operand> all;
    for (Scaling scaling : allScalings())
      for (Element element : {Element::E4M3, Element::E5M2, Element::E2M1})
        if (isKnownKind({element, scaling}))
          all.push_back({element, scaling});
    return all;
  }();
  return kinds;
}

} // namespace scalemm
