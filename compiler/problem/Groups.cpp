#include "compiler/problem/Groups.h"

#include "compiler/problem/Formats.h"
#include "compiler/problem/Kinds.h"

namespace scalemm {

bool isStacked(const Problem &problem, Argument argument) {
  using enum Argument;
  const GroupLayout &layout = layoutOf(problem.grouping);
  if (llvm::is_contained({C, D, DScale}, argument))
    return layout.stacksD;
  bool ofA = llvm::is_contained({A, AScale, AGlobalScale}, argument);
  if (!ofA &&
      !llvm::is_contained({B, BScale, BGlobalScale, BZero, Bias}, argument))
    return false;
  if (layout.cut != Cut::K)
    return ofA ? layout.stacksA : layout.stacksB;
  // What does not vary along K cannot be cut there.
  return argument == AGlobalScale || argument == BGlobalScale ||
         (argument != A && argument != B &&
          !scaleBlock((ofA ? problem.a : problem.b).scaling).k);
}

int64_t groupKMultiple(const Problem &problem) {
  int64_t multiple = 1;
  for (const Operand &operand : {problem.a, problem.b})
    multiple = std::max<int64_t>(
        {multiple, productKMultiple(operand), scaleBlock(operand.scaling).k});
  return multiple;
}

} // namespace scalemm
