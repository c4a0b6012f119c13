// Checks and times kernels that compete on one case, with a cold L2 cache.

#ifndef SCALEMM_RUNTIME_HARNESS_BENCHMARK_H
#define SCALEMM_RUNTIME_HARNESS_BENCHMARK_H

#include "runtime/harness/Timer.h"
#include "runtime/harness/Workload.h"

#include <functional>

namespace scalemm {

class Launcher;

/// Up to this M, reading B is the whole job, and launches are short. A model
/// has other kernels between them, and so has a benchmark.
constexpr int64_t decodeRows = 128;

struct TimedKernel {
  using Launch = std::function<llvm::Error(const Arguments &, void *stream)>;
  static Launch launchOf(Launcher launcher);

  Launch launch = nullptr;
  /// It takes the operands as bf16, after `Benchmark::expand`.
  bool expanded = false;
  Timer::Graph graph = nullptr;
  /// Of one replay.
  double graphMicroseconds = 0;
  /// In tolerances.
  double worstError = 0;
  /// Microseconds for each launch, one for each round of the last benchmark.
  std::vector<double> samples = {};
};

/// There must be at least one value.
double medianOf(std::vector<double> values);

/// The bytes of B's elements that a launch reads: those of groups with rows.
int64_t weightBytesOf(const Case &test);

class Benchmark {
public:
  /// A kernel counts as hung after `timeout` seconds. Graphs are sized for
  /// samples of that length.
  static llvm::Expected<Benchmark> create(Harness &harness, Timer &timer,
                                          const Case &test, int64_t timeout,
                                          double sampleMicroseconds);

  Arguments arguments() const { return workload.arguments(); }
  llvm::Error expand() { return workload.expand(); }
  /// The size of the inputs that launches rotate through.
  int64_t rotatingBytes() const { return inputBytes; }

  /// Captures the kernel's graph, and checks what one replay computes, to
  /// within `slack` tolerances. With no slack there is no result to check.
  llvm::Error validate(TimedKernel &kernel, std::optional<double> slack = 1);

  /// Gives each valid kernel a sample of about that length in each
  /// round.
  llvm::Error run(llvm::ArrayRef<TimedKernel *> kernels, int rounds,
                  double sampleMicroseconds);

  /// The last error was a fault or a hang. Release nothing on the GPU after
  /// one, because that could block.
  bool lostGpu() const { return lost; }

private:
  Benchmark(Harness &harness, Timer &timer, Workload workload)
      : harness(&harness), timer(&timer), workload(std::move(workload)) {}
  llvm::Error await(llvm::Error launched, int64_t seconds);

  Harness *harness;
  Timer *timer;
  Workload workload;
  int64_t timeout = 0;
  int64_t inputBytes = 0;
  int copies = 0;
  /// In one graph.
  int launches = 0;
  bool lost = false;
};

} // namespace scalemm

#endif // SCALEMM_RUNTIME_HARNESS_BENCHMARK_H
