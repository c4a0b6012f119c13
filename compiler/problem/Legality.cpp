#include "compiler/problem/Legality.h"

#include "compiler/problem/Enumerators.h"
#include "compiler/problem/Error.h"
#include "compiler/problem/Features.h"
#include "compiler/problem/Formats.h"
#include "compiler/problem/Groups.h"
#include "compiler/problem/Kinds.h"
#include "compiler/problem/Targets.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <vector>

using llvm::ArrayRef;
using llvm::Expected;

namespace scalemm {
namespace {

/// Those of `kinds`, and then these.
std::vector<Operand> joined(ArrayRef<Operand> kinds, ArrayRef<Operand> more) {
  std::vector<Operand> all = kinds;
  llvm::append_range(all, more);
  return all;
}

/// Whether the tensor core can apply both operands' scales itself.
bool isNative(const Operand &a, const Operand &b, Arch arch) {
  if (!capabilitiesOf(arch).blockScales || !hasNarrowScales(a) ||
      a.scaling != b.scaling)
    return false;
  // Only a copy along K pads elements.
  return (!needsPadding(a, b) || a.order == Order::KMajor) &&
         (!needsPadding(b, a) || b.order == Order::KMajor);
}

Site siteOf(const Operand &operand, const Operand &other, bool native) {
  int64_t blockK = scaleBlock(operand.scaling).k;
  if (isWide(operand))
    return Site::None;
  if (hasNarrowScales(operand))
    return native ? Site::Native : Site::Operand;
  if (!blockK)
    return Site::Epilogue;
  // A kernel promotes once in 128 elements of K. Beside 16-bit activations,
  // INT4 weights are rounded to their type, as by the tools that make them.
  return blockK < 128 || (isInteger(operand) && isWide(other)) ? Site::Operand
                                                               : Site::Promote;
}

/// How far a user has to go from `from` to `to`.
int distance(const Operand &from, const Operand &to) {
  ScaleBlock x = scaleBlock(from.scaling), y = scaleBlock(to.scaling);
  return 8 * (from.scaling != to.scaling) + 2 * (x.rows != y.rows) +
         2 * (!x.k != !y.k) + 3 * (from.element != to.element);
}

Operand nearest(ArrayRef<Operand> kinds, const Operand &operand) {
  return *llvm::min_element(kinds, [&](const Operand &x, const Operand &y) {
    return distance(operand, x) < distance(operand, y);
  });
}

/// The rule that a pair breaks.
const char *ruleFor(const Operand &a, const Operand &b) {
  if (isWide(b) || isInteger(a))
    return "only A may be bf16 or f16, and only B int4";
  if (isWide(a) != (a.scaling == Scaling::None) || b.scaling == Scaling::None)
    return "bf16 and f16 take no scales, and every other element needs them";
  for (const Operand &side : {a, b})
    if (isInteger(side) ? !llvm::is_contained(integerKinds(), side)
                        : side.scaling > Scaling::None)
      return "int4 takes 1x32, 1x64, 1x128 or row scales, and is alone in "
             "taking the first two";
  for (const Operand &side : {a, b})
    if (elementBits(side.element) == 6 && side.scaling != Scaling::MX)
      return "e2m3 and e3m2 take only mx scales";
  return "e2m1 takes mx or nv scales, and nv scales take only e2m1";
}

/// Two stages of a wide tile nearly fill its shared memory.
bool hasLittleRoom(Arch arch) {
  return capabilitiesOf(arch).sharedBytes < 128 << 10;
}

/// A block of a quantised output must lie in one warp's registers.
llvm::Error checkOutputFits(const Problem &problem, Arch arch,
                            Placement placement) {
  if (!problem.quantizedOutput)
    return llvm::Error::success();
  bool wideBlocks = problem.quantizedOutput->scaling == Scaling::Block1x128;
  bool gated = isGated(problem);
  bool converts = placement.decodes() || problem.a.order == Order::MNMajor ||
                  problem.b.order == Order::MNMajor;
  if (capabilitiesOf(arch).tensorMemory
          ? wideBlocks || (gated && isInteger(problem.b))
      : hasLittleRoom(arch) ? wideBlocks && (converts || gated)
                            : wideBlocks && gated && placement.decodes())
    return makeError("{0} has no room to write {1} from {2}{3} x {4}; quantise "
                     "it afterwards",
                     toString(arch), toString(*problem.quantizedOutput),
                     gated ? "a gated " : "", toString(problem.a),
                     toString(problem.b));
  return llvm::Error::success();
}

} // namespace

llvm::Error checkOptions(const Operand &operand, llvm::StringRef name) {
  auto refuse = [&](const llvm::Twine &option, const char *rule) {
    return makeError("{0} is {1} with {2}, but {3}", name, toString(operand),
                     option.str(), rule);
  };
  if (operand.scaleLayout == ScaleLayout::Swizzled && !hasNarrowScales(operand))
    return refuse("swizzled scales",
                  "only mx and nv scales have that layout; use the plain one");
  if (operand.globalScale && operand.scaling != Scaling::NV)
    return refuse("a global scale", "only nv has one; fold it into alpha");
  if (operand.globalPerRow && !operand.globalScale)
    return refuse("globalPerRow", "it has no global scale; set globalScale");
  if (operand.zeroPoints && !isInteger(operand))
    return refuse("zero points", "only int4 has them; leave them out");
  if (operand.scaleType != DataType::F32 &&
      (!isInteger(operand) || isFp8(operand.scaleType)))
    return refuse(toString(operand.scaleType) + " as its scale type",
                  "that must be f32, or for int4 bf16 or f16");
  if (operand.order == Order::MNMajor &&
      (isWide(operand) || isInteger(operand)))
    return refuse("MN-major storage",
                  "bf16, f16 and int4 must be K-major; transpose it");
  if (operand.order == Order::MNMajor &&
      PackedUnit(elementBits(operand.element)).bytes > 1)
    return refuse("MN-major storage",
                  "its elements straddle bytes, so it must be K-major; "
                  "quantise the transpose");
  return llvm::Error::success();
}

Expected<Placement> placeScales(const Operand &a, const Operand &b, Arch arch) {
  Operand x = {a.element, a.scaling}, y = {b.element, b.scaling};
  if (!llvm::is_contained(activationKinds(), x) ||
      !llvm::is_contained(weightKinds(), y))
    return makeError("{0} x {1} does not run on {2}: {3}. The nearest pair "
                     "that does is {4} x {5}",
                     toString(a), toString(b), toString(arch), ruleFor(x, y),
                     toString(nearest(activationKinds(), x)),
                     toString(nearest(weightKinds(), y)));
  bool native = isNative(a, b, arch);
  return Placement{siteOf(a, b, native), siteOf(b, a, native),
                   isWide(a) || isInteger(b)};
}

Expected<Placement> checkProblem(const Problem &problem, Arch arch) {
  if (llvm::Error error = checkEnumerators(problem, arch))
    return error;
  if (llvm::Error error = checkOptions(problem.a, "A"))
    return error;
  if (llvm::Error error = checkOptions(problem.b, "B"))
    return error;
  if (llvm::Error error = checkFeatures(problem))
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

  // The copy that pads elements moves 128 elements at a time.
  bool cut = cutOf(problem) == Cut::K;
  if (placement->a == Site::Native && (problem.k % 128 != 0 || cut) &&
      (needsPadding(problem.a, problem.b) ||
       needsPadding(problem.b, problem.a)))
    *placement = {Site::Operand, Site::Operand};

  if (llvm::Error error = checkOutputFits(problem, arch, *placement))
    return error;
  if (int most = 1024; hasLittleRoom(arch) && problem.groups > most)
    return makeError("there are {0} groups, but {1} has room for a table of "
                     "{2}; make several calls",
                     problem.groups, toString(arch), most);

  int multiple =
      std::max(productKMultiple(problem.a), productKMultiple(problem.b));
  const char *reason =
      multiple != 32 ? "rows are copied in units of 16 bytes"
                     : "MX and 4-bit operands are read 32 elements at a time";
  if (cut) {
    multiple = groupKMultiple(problem);
    reason = "groups cut it between whole blocks";
  } else if (problem.varyingK) {
    multiple = KRange::step;
    reason = "it varies";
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
  using enum Element;
  using enum Scaling;
  static constexpr Operand kinds[] = {
      {E4M3, Tensor},       {E5M2, Tensor},
      {E4M3, Row},          {E5M2, Row},
      {E4M3, Block1x128},   {E5M2, Block1x128},
      {E4M3, Block128x128}, {E5M2, Block128x128},
      {E4M3, MX},           {E5M2, MX},
      {E2M1, MX},           {E2M1, NV},
      {E2M3, MX},           {E3M2, MX}};
  return kinds;
}

ArrayRef<Operand> wideKinds() {
  static constexpr Operand kinds[] = {{Element::BF16, Scaling::None},
                                      {Element::F16, Scaling::None}};
  return kinds;
}

ArrayRef<Operand> integerKinds() {
  using enum Scaling;
  constexpr Element int4 = Element::Int4;
  static constexpr Operand kinds[] = {
      {int4, Block1x128}, {int4, Block1x64}, {int4, Block1x32}, {int4, Row}};
  return kinds;
}

ArrayRef<Operand> activationKinds() {
  static const std::vector<Operand> kinds = joined(operandKinds(), wideKinds());
  return kinds;
}

ArrayRef<Operand> weightKinds() {
  static const std::vector<Operand> kinds =
      joined(operandKinds(), integerKinds());
  return kinds;
}

KRange rangeOfK(const Problem &problem) {
  constexpr int64_t step = KRange::step, shortK = 1024, longest = 1 << 18;
  int64_t k = problem.k;
  // One kernel serves every total, and is planned for a group's share.
  if (cutOf(problem) == Cut::K && k > 0)
    return {groupKMultiple(problem), shortK, extentLimit - 1};
  if (!problem.varyingK || k < step || k > longest)
    return {k, k, k};
  // Below this, the epilogue sets the pace.
  if (k < shortK)
    return {step, shortK / 2, shortK - step};
  int64_t middle = 8192;
  // Up to here, all of B fits in a workspace as bf16.
  if (hasNarrowScales(problem.b) && problem.n > 0)
    middle = std::clamp<int64_t>(
        llvm::alignDown(workspaceLimit / 2 / llvm::alignTo(problem.n, 256),
                        step),
        shortK, middle);
  if (k <= middle)
    return {shortK, std::min<int64_t>(middle, 4096), middle};
  return {middle + step, 16384, longest};
}

llvm::Error checkExtent(llvm::StringRef name, int64_t value) {
  if (value < 0 || value >= extentLimit)
    return makeError("{0} is {1}, but must be from 0 to {2}", name, value,
                     extentLimit - 1);
  return llvm::Error::success();
}

} // namespace scalemm
