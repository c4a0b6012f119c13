#include "compiler/schedule/Workspace.h"

#include "compiler/schedule/Hardware.h"
#include "llvm/Support/MathExtras.h"

namespace scalemm {

int64_t expandedRowBytes(const Problem &problem) {
  return llvm::alignTo(2 * problem.k, 2 * hardware::operandRowBytes);
}

int64_t expandedRowLimit(const Problem &problem) {
  return llvm::alignDown(workspaceLimit / expandedRowBytes(problem),
                         hardware::mmaColumns);
}

bool canExpand(const Problem &problem, Arch arch, Placement placement) {
  return placement.decodes() && !hardware::hasTensorMemory(arch) &&
         placement.a != Site::Promote && placement.b != Site::Promote &&
         problem.a.order == Order::KMajor && problem.b.order == Order::KMajor;
}

int64_t workspaceBound(const Problem &problem, Arch arch, Placement placement,
                       int64_t plannedM, int64_t m) {
  if (plannedM < leastExpandingM || !canExpand(problem, arch, placement))
    return 0;
  // B is expanded only where it has no more rows than were planned for A.
  int64_t rows = std::max(m, problem.n <= plannedM ? problem.n : 0);
  return std::min(rows * expandedRowBytes(problem), workspaceLimit);
}

} // namespace scalemm
