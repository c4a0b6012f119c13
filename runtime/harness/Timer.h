// Times CUDA graphs on one stream.

#ifndef SCALEMM_RUNTIME_HARNESS_TIMER_H
#define SCALEMM_RUNTIME_HARNESS_TIMER_H

#include "runtime/cuda/Driver.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <memory>

namespace scalemm {

/// Waits for a GPU's stream. After a failure, release nothing on the GPU, which
/// could block.
llvm::Error awaitStream(void *stream, int64_t seconds);

class Timer {
public:
  using Graph = std::shared_ptr<CUgraphExec_st>;

  static llvm::Expected<std::unique_ptr<Timer>> create();
  ~Timer();

  /// It is ordered with the default stream, which the harness uses.
  CUstream stream() const { return queue; }

  /// Records what `enqueue` puts on the stream.
  llvm::Expected<Graph> capture(llvm::function_ref<llvm::Error()> enqueue);

  /// Enqueues a timed sample, and returns its number. Samples follow each other
  /// without a pause, so the host's delays do not count.
  llvm::Expected<size_t> sample(const Graph &graph, int replays);

  /// Of a sample that has finished.
  llvm::Expected<double> microseconds(size_t sample) const;

  /// Numbers start again at 0.
  void forgetSamples() { samples = 0; }

private:
  explicit Timer(const Driver &cuda) : cuda(cuda) {}

  const Driver &cuda;
  CUstream queue = nullptr;
  /// A start and an end for each sample.
  std::vector<CUevent> events;
  size_t samples = 0;
};

} // namespace scalemm

#endif // SCALEMM_RUNTIME_HARNESS_TIMER_H
