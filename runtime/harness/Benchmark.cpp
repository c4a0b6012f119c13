#include "runtime/harness/Benchmark.h"

#include "compiler/problem/Formats.h"
#include "compiler/problem/Groups.h"
#include "compiler/schedule/CostModel.h"
#include "compiler/schedule/Rules.h"
#include "compiler/schedule/Workspace.h"
#include "runtime/formats/Scheme.h"
#include "runtime/harness/Routing.h"
#include "runtime/launch/Launcher.h"
#include "llvm/ADT/STLExtras.h"

#include <cmath>
#include <set>

using llvm::Expected;

namespace scalemm {

/// The inputs in rotation exceed this, so no launch finds them in L2.
constexpr int64_t rotationBytes = 200'000'000;
/// Tiny inputs stop short of that. The report says how far they came.
constexpr int64_t copyLimit = 1024;
/// A time is the mean over at least so many routings.
constexpr int64_t fewestRoutings = 4;
constexpr int64_t outputBytesLimit = int64_t{8} << 30;
/// A graph holds about this much work for each microsecond of a sample, in up
/// to so many launches, which hides the pause between two replays.
constexpr double graphFlops = 6e8;
constexpr double graphLaunches = 48;
/// The reference's products: thousands of outputs, in milliseconds.
constexpr int64_t referenceBudget = int64_t{1} << 29;

TimedKernel::Launch TimedKernel::launchOf(Launcher launcher) {
  return [shared = std::make_shared<Launcher>(std::move(launcher))](
             const Arguments &arguments, void *stream) {
    return shared->launch(arguments, stream);
  };
}

double medianOf(std::vector<double> values) {
  llvm::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

int64_t weightBytesOf(const Case &test) {
  const Problem &problem = test.problem;
  int64_t matrices = isStacked(problem, Argument::B) ? problem.groups : 1;
  if (cutOf(problem) == Cut::M) {
    std::vector<int32_t> owners = ownersOf(test);
    std::set<int32_t> used(owners.begin(), owners.end());
    used.erase(-1);
    matrices = std::ssize(used);
  }
  return matrices * quant::dataBytes(problem.b, problem.n, problem.k);
}

Expected<Benchmark> Benchmark::create(Harness &harness, Timer &timer,
                                      const Case &test, int64_t timeout,
                                      double sampleMicroseconds) {
  const Problem &problem = test.problem;
  auto rowsOf = [&](Argument argument) {
    return test.m * (isStacked(problem, argument) ? problem.groups : 1);
  };
  int64_t rowsRead =
      cutOf(problem) == Cut::M ? extentInUse(test) : rowsOf(Argument::A);
  int64_t bytes =
      quant::dataBytes(problem.a, rowsRead, problem.k) + weightBytesOf(test);
  int64_t outputBytes =
      rowsOf(Argument::D) * outputColumns(problem) * outputBits(problem) / 8;
  int copies = std::clamp<int64_t>(
      std::min(rotationBytes / bytes + 1, outputBytesLimit / outputBytes),
      test.offsets.empty() ? 2 : fewestRoutings, copyLimit);
  Case entered = test;
  Arch arch = harness.device().info().arch;
  entered.folds =
      mayFold(problem, arch, plannedM(problem)) || mayLookUp(problem, arch);
  SCALEMM_ASSIGN(Workload workload, Workload::create(harness, entered,
                                                     {copies, referenceBudget,
                                                      /*withWorkspace=*/true}));
  Benchmark benchmark(harness, timer, std::move(workload));
  benchmark.timeout = timeout;
  benchmark.inputBytes = copies * bytes;
  benchmark.copies = copies;
  double flops = 2.0 * (cutOf(problem) == Cut::N ? test.m : rowsRead) *
                 problem.n * problem.k;
  benchmark.launches =
      copies * std::ceil(std::min(graphFlops * sampleMicroseconds / flops,
                                  graphLaunches) /
                         copies);
  return benchmark;
}

llvm::Error Benchmark::await(llvm::Error launched, int64_t seconds) {
  llvm::Error fault = awaitStream(timer->stream(), seconds);
  if (!fault)
    return launched;
  llvm::consumeError(std::move(launched));
  lost = true;
  return fault;
}

llvm::Error Benchmark::validate(TimedKernel &kernel,
                                std::optional<double> slack) {
  auto launch = [&](int copy) {
    return kernel.launch(kernel.expanded ? workload.expandedArguments(copy)
                                         : workload.arguments(copy),
                         timer->stream());
  };
  // cuBLASLt loads its kernel on first use, which must not be in a capture.
  SCALEMM_TRY(await(launch(0), timeout));
  auto enqueue = [&]() -> llvm::Error {
    for (int i = 0; i < launches; ++i) {
      SCALEMM_TRY(launch(i % copies));
      // It knows nothing of dependent launch, so two GEMMs cannot overlap.
      if (Arguments next = arguments(); next.m <= decodeRows)
        SCALEMM_TRY(harness->read(next.a.data, 16, timer->stream()));
    }
    return llvm::Error::success();
  };
  SCALEMM_ASSIGN(kernel.graph, timer->capture(enqueue));

  SCALEMM_TRY(workload.clearOutput());
  timer->forgetSamples();
  SCALEMM_TRY(await(timer->sample(kernel.graph, 1).takeError(), timeout));
  SCALEMM_ASSIGN(kernel.graphMicroseconds, timer->microseconds(0));
  if (!slack)
    return llvm::Error::success();
  return workload.verify(copies - 1, *slack).moveInto(kernel.worstError);
}

/// A hot GPU slows down, so a kernel's place in the order matters. Rounds come
/// in pairs, forward and backward, and each pair starts somewhere else.
llvm::Error Benchmark::run(llvm::ArrayRef<TimedKernel *> kernels, int rounds,
                           double sampleMicroseconds) {
  auto replaysOf = [&](const TimedKernel *kernel) -> int {
    return std::clamp(
        std::round(sampleMicroseconds / kernel->graphMicroseconds), 1.0, 100.0);
  };
  for (TimedKernel *kernel : kernels)
    kernel->samples.clear();
  size_t count = kernels.size();
  for (int round = 0; round < rounds && count; ++round) {
    std::vector<TimedKernel *> order(count);
    size_t start = count * (round / 2) / ((rounds + 1) / 2);
    for (size_t i = 0; i < count; ++i)
      order[i] = kernels[(start + i) % count];
    if (round % 2)
      std::reverse(order.begin(), order.end());

    timer->forgetSamples();
    auto enqueue = [&]() -> llvm::Error {
      // Sample 0 only gets the GPU going, and the host ahead of it.
      SCALEMM_TRY(timer->sample(order.back()->graph, 1).takeError());
      for (TimedKernel *kernel : order)
        SCALEMM_TRY(
            timer->sample(kernel->graph, replaysOf(kernel)).takeError());
      return llvm::Error::success();
    };
    SCALEMM_TRY(await(enqueue(), timeout + count / 10));
    for (auto [i, kernel] : llvm::enumerate(order)) {
      SCALEMM_ASSIGN(double time, timer->microseconds(i + 1));
      kernel->samples.push_back(time / replaysOf(kernel) / launches);
    }
  }
  return llvm::Error::success();
}

} // namespace scalemm
