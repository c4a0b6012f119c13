#include "compiler/schedule/Workspace.h"

#include "compiler/problem/Formats.h"
#include "compiler/problem/Hardware.h"
#include "compiler/problem/Targets.h"
#include "llvm/Support/MathExtras.h"

namespace scalemm {

int64_t expandedRowBytes(const Problem &problem) {
  return llvm::alignTo(2 * problem.k, 2 * hardware::operandRowBytes);
}

int64_t expandedRowLimit(const Problem &problem) {
  int64_t rowBytes = expandedRowBytes({.k = rangeOfK(problem).most});
  return llvm::alignDown(workspaceLimit / rowBytes, hardware::mmaColumns);
}

bool canExpand(const Problem &problem, Arch arch, Placement placement) {
  return placement.decodes() && !placement.widens && !problem.groups &&
         capabilitiesOf(arch).registerOperand && placement.a != Site::Promote &&
         placement.b != Site::Promote && problem.a.order == Order::KMajor &&
         (problem.b.order == Order::KMajor ||
          elementBits(problem.b.element) == 8);
}

bool mayExpandB(const Problem &problem, int64_t plannedM) {
  return problem.n <= plannedM || problem.b.order == Order::MNMajor;
}

bool canFold(const Problem &problem, Arch arch) {
  auto folds = [](const Operand &operand) {
    return operand.element == Element::E2M1 && operand.scaling == Scaling::MX &&
           operand.order == Order::KMajor;
  };
  return !capabilitiesOf(arch).blockScales && !problem.varyingK &&
         !problem.groups && folds(problem.a) && folds(problem.b);
}

bool mayFold(const Problem &problem, Arch arch, int64_t plannedM) {
  return canFold(problem, arch) && problem.output != DataType::F32 &&
         plannedM >= leastExpandingM;
}

Problem foldedProblem(Problem problem) {
  problem.a = problem.b = {.element = Element::E5M2, .scaling = Scaling::Row};
  problem.fastAccum = false;
  return problem;
}

FoldLayout::FoldLayout(const Problem &problem)
    : rowBytes(llvm::alignTo(problem.k + 4, hardware::operandRowBytes)),
      startOfA(flagBytes + problem.n * rowBytes) {
  uint64_t rows = std::max<int64_t>(0, workspaceLimit - startOfA) / rowBytes;
  // A power of two cuts the usual M into equal pieces.
  rowLimit = rows < hardware::mmaColumns ? 0 : llvm::bit_floor(rows);
}

int64_t workspaceBound(const Problem &problem, Arch arch, Placement placement,
                       int64_t plannedM, int64_t m) {
  if (plannedM < leastExpandingM || !canExpand(problem, arch, placement))
    return 0;
  int64_t rows = std::max(m, mayExpandB(problem, plannedM) ? problem.n : 0);
  int64_t bytes = rows * expandedRowBytes(problem);
  if (mayFold(problem, arch, plannedM)) {
    FoldLayout layout(problem);
    bytes = std::max(bytes, std::min(layout.startOfA, workspaceLimit) +
                                m * layout.rowBytes);
  }
  return std::min(bytes, workspaceLimit);
}

} // namespace scalemm
