// The cost model with constants of the caller's, for fit.py. The script so fits
// the code that ships, and not a copy of it.

#include "compiler/problem/Kinds.h"
#include "compiler/schedule/CostModel.h"
#include "compiler/schedule/Machine.h"
#include "runtime/support/Try.h"
#include "llvm/Support/raw_ostream.h"

#include <cstring>

using namespace scalemm;

static std::vector<Plan> plans;

static llvm::Error setForm(Problem &problem, const char *grouping,
                           const char *gate, const char *output) {
  SCALEMM_ASSIGN(problem.grouping, parseGrouping(grouping));
  SCALEMM_ASSIGN(problem.gate.layout, parseGateLayout(gate));
  if (llvm::StringRef(output) != "none") {
    SCALEMM_ASSIGN(problem.quantizedOutput, parseOperand(output));
  }
  return llvm::Error::success();
}

static llvm::Error addPlan(Problem problem, const char *a, const char *b,
                           int mnMajor, const char *text) {
  SCALEMM_ASSIGN(problem.a, parseOperand(a));
  SCALEMM_ASSIGN(problem.b, parseOperand(b));
  problem.b.scaleType = usualScaleType(problem.a, problem.b);
  problem.a.order = mnMajor & 1 ? Order::MNMajor : Order::KMajor;
  problem.b.order = mnMajor & 2 ? Order::MNMajor : Order::KMajor;
  SCALEMM_ASSIGN(Placement placement, checkProblem(problem, Arch::Sm90a));
  SCALEMM_ASSIGN(Schedule schedule, parseSchedule(text));
  SCALEMM_ASSIGN(Plan plan,
                 Plan::make(problem, Arch::Sm90a, placement, schedule));
  plans.push_back(plan);
  return llvm::Error::success();
}

#pragma GCC visibility push(default)
extern "C" {

int countConstants() { return sizeof(Machine) / sizeof(double); }

/// Bits 0 and 1 of `mnMajor` stand for A and B. Says why if it fails.
bool addKernel(const char *a, const char *b, int m, int n, int k, int groups,
               int fastAccum, int mnMajor, const char *grouping,
               const char *gate, const char *output, const char *schedule) {
  Problem problem = {.n = n,
                     .k = k,
                     .expectedM = m,
                     .fastAccum = fastAccum != 0,
                     .groups = groups};
  llvm::Error error = setForm(problem, grouping, gate, output);
  if (!error)
    error = addPlan(problem, a, b, mnMajor, schedule);
  bool added = !error;
  llvm::logAllUnhandledErrors(std::move(error), llvm::errs());
  return added;
}

/// Gives a time for each kernel that was added.
void predict(const double *constants, int multiprocessors, double *times) {
  Machine machine;
  std::memcpy(&machine, constants, sizeof machine);
  for (const Plan &plan : plans)
    *times++ =
        CostModel(plan, machine, multiprocessors).time(plan.problem.expectedM);
}
}
#pragma GCC visibility pop
