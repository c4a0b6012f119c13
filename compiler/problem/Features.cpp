#include "compiler/problem/Features.h"

#include "compiler/problem/Error.h"
#include "compiler/problem/Formats.h"
#include "compiler/problem/Groups.h"
#include "compiler/problem/Kinds.h"
#include "compiler/problem/Legality.h"

#include <cmath>

using llvm::StringRef;

namespace scalemm {
namespace {

/// Something that the problem may have, and what to do about it.
struct Conflict {
  bool present;
  StringRef what, remedy;
};

llvm::Error refuse(const llvm::Twine &feature,
                   std::initializer_list<Conflict> conflicts) {
  for (auto [present, what, remedy] : conflicts)
    if (present)
      return makeError("{0} does not go with {1}; {2}", feature.str(), what,
                       remedy);
  return llvm::Error::success();
}

llvm::Error checkEpilogue(const Problem &problem) {
  for (auto [name, type] :
       {std::pair{"the bias", problem.bias}, {"C", problem.c}})
    if (type && isFp8(*type))
      return makeError("{0} is {1}, but must be bf16, f16 or f32, because it "
                       "has no scale",
                       name, toString(*type));
  if (problem.resultScale && !isFp8(problem.output))
    return makeError("the output is {0} with a result scale, but only e4m3 and "
                     "e5m2 output has one; fold it into alpha",
                     toString(problem.output));
  return llvm::Error::success();
}

llvm::Error checkGroups(const Problem &problem) {
  if (problem.grouping == Grouping::None)
    return problem.groups ? makeError("there are {0} groups, but no grouping; "
                                      "name one, or leave the groups 0",
                                      problem.groups)
                          : llvm::Error::success();
  if (problem.groups < 1 || problem.groups > mostGroups)
    return makeError("there are {0} groups, but there must be from 1 to {1}; "
                     "make several calls",
                     problem.groups, mostGroups);
  Cut cut = cutOf(problem);
  bool ofK = cut == Cut::K;
  const Operand &a = problem.a, &b = problem.b;
  return refuse(
      "the grouping '" + toString(problem.grouping) + "'",
      {{cut == Cut::M && a.order == Order::MNMajor, "an MN-major A",
        "make it K-major"},
       {cut == Cut::N && b.order == Order::MNMajor, "an MN-major B",
        "make it K-major"},
       {ofK && (a.scaleLayout == ScaleLayout::Swizzled ||
                b.scaleLayout == ScaleLayout::Swizzled),
        "swizzled scales", "use the plain layout"},
       {ofK && (problem.bias || problem.c || problem.function ||
                problem.activation != Activation::None),
        "a bias, C, an activation or a function", "apply it afterwards"},
       {(ofK || cut == Cut::N) && (isGated(problem) || problem.quantizedOutput),
        "a gate or a quantised output", "apply it afterwards"}});
}

llvm::Error checkGate(const Problem &problem) {
  const Gate &gate = problem.gate;
  if (!isGated(problem))
    return gate == Gate() ? llvm::Error::success()
                          : makeError("the gate has a limit, a slope or an "
                                      "offset, but no layout; name one");
  if (!(gate.limit > 0) || !std::isnormal(gate.slope) ||
      !std::isfinite(gate.offset))
    return makeError("the gate has limit {0}, slope {1} and offset {2}, but "
                     "needs a positive limit, a finite slope that is not 0, "
                     "and a finite offset",
                     gate.limit, gate.slope, gate.offset);
  if (problem.n % 16)
    return makeError("N is {0}, but a gate needs a multiple of 16: two halves, "
                     "which are read 8 rows at a time; pad each with zeros",
                     problem.n);
  return refuse("a gate", {{bool(problem.c), "C", "add it afterwards"},
                           {problem.b.order == Order::MNMajor, "an MN-major B",
                            "make it K-major"}});
}

llvm::Error checkQuantizedOutput(const Problem &problem) {
  if (!problem.quantizedOutput)
    return llvm::Error::success();
  const Operand &output = *problem.quantizedOutput;
  if (llvm::Error error = checkOptions(output, "the output"))
    return error;
  ScaleBlock block = scaleBlock(output);
  if (!llvm::is_contained(operandKinds(),
                          Operand{output.element, output.scaling}) ||
      block.rows != 1 || !block.k || output.globalPerRow ||
      output.order != Order::KMajor)
    return makeError("the output is {0}, but an epilogue sees only one tile, "
                     "and so writes K-major 1x128, mx or nv, with no global "
                     "scale for each row; quantise it afterwards",
                     inFull(output));
  if (PackedUnit(outputBits(problem)).elements > 2)
    return makeError("the output is {0}, but a thread of an epilogue holds two "
                     "neighbours, which must fill whole bytes; quantise it "
                     "afterwards",
                     toString(output));
  if (outputColumns(problem) % block.k)
    return makeError("the output has {0} columns, but {1} needs whole blocks "
                     "of {2}; quantise it afterwards",
                     outputColumns(problem), toString(output), block.k);
  return refuse(
      "a quantised output",
      {{isWide(problem.a), "a 16-bit A", "quantise it afterwards"},
       {bool(problem.c), "C", "quantise it afterwards"},
       {problem.output != DataType::BF16 || problem.resultScale,
        "an output type or a result scale", "leave those at their defaults"}});
}

} // namespace

llvm::Error checkFeatures(const Problem &problem) {
  for (auto check :
       {checkQuantizedOutput, checkEpilogue, checkGroups, checkGate})
    if (llvm::Error error = check(problem))
      return error;
  return llvm::Error::success();
}

} // namespace scalemm
