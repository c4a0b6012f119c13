// How a workload's result is judged.

#include "compiler/problem/Formats.h"
#include "compiler/problem/Legality.h"
#include "runtime/harness/Workload.h"
#include "runtime/jit/Build.h"

using llvm::Expected;
using llvm::formatv;

namespace scalemm {

using reference::Compare;
using reference::Tally;
using reference::Verdict;

static reference::Function functionOf(Activation activation) {
  using enum reference::Function;
  switch (activation) {
  case Activation::None:
    break;
  case Activation::Relu:
    return Relu;
  case Activation::Gelu:
    return Gelu;
  case Activation::GeluTanh:
    return GeluTanh;
  case Activation::Silu:
    return Silu;
  }
  return None;
}

static reference::Gating gatingOf(const Problem &problem) {
  const Gate &gate = problem.gate;
  bool interleaved = gate.layout == GateLayout::Interleaved;
  return {interleaved ? 2 : 1,
          gate.layout == GateLayout::Halves ? problem.n / 2 : interleaved,
          gate.limit, gate.slope, gate.offset};
}

llvm::Error Workload::expect(int64_t budget) {
  const Problem &problem = test.problem;
  Device &device = harness->device();
  bool cutsK = problem.grouping == Grouping::K;
  int64_t outputs = d.view.size();
  int64_t productsEach =
      (isGated(problem) ? 2 : 1) *
      std::max<int64_t>(1, problem.k / (cutsK ? problem.groups : 1));
  sampling = {
      outputs, outputs / std::max<int64_t>(1, budget / productsEach) + 1,
      problem.quantizedOutput ? scaleBlock(problem.quantizedOutput->scaling).k
                              : 1};
  SCALEMM_ASSIGN(expectations, JobBuffer::allocate(
                                   device, sampling.count() *
                                               sizeof(reference::Expectation)));
  SCALEMM_ASSIGN(tallyMemory,
                 JobBuffer::allocate(device, sizeof(reference::Tally)));

  Arch arch = device.info().arch;
  SCALEMM_ASSIGN(Problem compiled, compiledProblem(problem, arch));
  SCALEMM_ASSIGN(Placement sites, checkProblem(compiled, arch));
  // SM90's FP8 accumulator keeps 13 fraction bits, and the others are f32.
  bool shortSums = arch == Arch::Sm90a && (!sites.decodes() || test.folds);
  bool promotes = sites.a == Site::Promote || sites.b == Site::Promote ||
                  (shortSums && !problem.fastAccum) || test.folds;
  int last = copies - 1;
  SCALEMM_TRY(harness->run(reference::Expect{
      .a = a.scaled(problem.a, problem.b, last),
      .b = b.scaled(problem.b, problem.a, last),
      .c = (test.inPlace ? d : c).viewOf(last),
      .bias = bias.view,
      .deviceAlpha = deviceAlpha.view,
      .resultScale = resultScale.view,
      .activation = functionOf(problem.activation),
      .gate = gatingOf(problem),
      .d = d.view,
      .owners = dOwners,
      .kEnds = cutsK ? reinterpret_cast<const int *>(offsets.viewOf(last).data)
                     : nullptr,
      .alpha = test.alpha,
      .beta = test.beta,
      .sumBits = shortSums ? 13 : 23,
      .chainK = promotes ? 128 : problem.k,
      .sampling = sampling,
      .expectations =
          reinterpret_cast<reference::Expectation *>(expectations.forJobs())}));
  SCALEMM_TRY(expectations.publish());
  return device.synchronize();
}

static std::string describe(const Verdict &verdict) {
  std::string found = formatv("is {0:e6} ({1:x})", verdict.found, verdict.code);
  switch (verdict.rule) {
  case Verdict::Padding:
    return "is padding, and was overwritten";
  case Verdict::LeftAlone:
    return found + ", but belongs to no group and must be left alone";
  case Verdict::Zero:
    return found + ", but no group adds to it and it must be zero";
  case Verdict::Expected:
    return formatv("{0}, expected {1:e6} within {2:e1}", found,
                   verdict.expected.value, verdict.expected.tolerance);
  case Verdict::Anything:
  case Verdict::Finite:
    break;
  }
  return found;
}

Expected<Tally> Workload::tallyOf(Compare job) {
  Tally tally = {0, ~reference::Bits{0}, 0, {}};
  SCALEMM_TRY(tallyMemory.onDevice().upload(&tally));
  SCALEMM_TRY(tallyMemory.fetch());
  job.tally = reinterpret_cast<Tally *>(tallyMemory.forJobs());
  SCALEMM_TRY(harness->run(job));
  SCALEMM_TRY(tallyMemory.publish());
  SCALEMM_TRY(tallyMemory.onDevice().download(&tally));
  return tally;
}

Expected<double> Workload::compare(Compare job) {
  SCALEMM_ASSIGN(Tally tally, tallyOf(job));
  auto worst = reference::bitCast<double>(tally.worst);
  if (!tally.failures)
    return worst;
  job.explains = static_cast<reference::Index>(tally.first);
  SCALEMM_ASSIGN(Tally first, tallyOf(job));
  reference::Position where = job.visited().locate(job.explains);
  return makeError(
      "{0}[{1}{2}, {3}] {4}; {5} wrong of {6} compared, the worst by {7:f1} "
      "tolerances",
      job.visitsScales ? "d_scale" : "d",
      d.stacked ? std::to_string(where.matrix) + ", " : "", where.row,
      where.column, describe(first.verdict), tally.failures,
      job.visitsScales ? sampling.blocks() : sampling.count(), worst);
}

Expected<double> Workload::verify(int copy, double slack) {
  if (sampling.outputs == 0)
    return 0.0;
  if (!test.offsets.empty() && copy != copies - 1)
    return makeError("only the last of the {0} sets has the case's offsets, so "
                     "set {1} cannot be verified",
                     copies, copy);
  SCALEMM_TRY(d.memory.fetch());
  SCALEMM_TRY(dScales.memory.fetch());
  Grouping grouping = test.problem.grouping;
  Compare job = {
      .d = d.viewOf(copy),
      .scales = dScales.viewOf(copy),
      .globalScale = dGlobalScale.view,
      .visitsScales = true,
      .owners = dOwners,
      .clears = grouping == Grouping::Rows || grouping == Grouping::Columns ||
                grouping == Grouping::K,
      .sampling = sampling,
      .expectations = reinterpret_cast<const reference::Expectation *>(
          expectations.forJobs()),
      .slack = slack,
      .tally = nullptr};
  // The elements' tolerance rests on the scales, so those come first.
  if (job.scales.data)
    SCALEMM_TRY(compare(job).takeError());
  job.visitsScales = false;
  return compare(job);
}

} // namespace scalemm
