#include "runtime/harness/Timer.h"

#include "llvm/ADT/ScopeExit.h"

#include <chrono>
#include <thread>

using namespace llvm;

namespace scalemm {

Error awaitStream(void *stream, int64_t seconds) {
  SCALEMM_ASSIGN(const Driver *cuda, loadDriver());
  using Clock = std::chrono::steady_clock;
  Clock::time_point deadline = Clock::now() + std::chrono::seconds(seconds);
  while (true) {
    CUresult state = cuda->cuStreamQuery(static_cast<CUstream>(stream));
    if (state != CUDA_ERROR_NOT_READY)
      return cuda->check(state, "the kernel");
    if (Clock::now() > deadline)
      return makeError("the kernel did not finish in {0} s; if it is only "
                       "slow, give check or bench a longer --timeout",
                       seconds);
    std::this_thread::yield();
  }
}

Expected<std::unique_ptr<Timer>> Timer::create() {
  SCALEMM_ASSIGN(const Driver *cuda, loadDriver());
  std::unique_ptr<Timer> timer(new Timer(*cuda));
  SCALEMM_CUDA(*cuda, cuStreamCreate, &timer->queue, CU_STREAM_DEFAULT);
  return timer;
}

Timer::~Timer() {
  for (CUevent event : events)
    cuda.cuEventDestroy(event);
  if (queue)
    cuda.cuStreamDestroy(queue);
}

Expected<Timer::Graph> Timer::capture(function_ref<Error()> enqueue) {
  SCALEMM_CUDA(cuda, cuStreamBeginCapture, queue,
               CU_STREAM_CAPTURE_MODE_RELAXED);
  Error error = enqueue();
  // The capture must end even if a launch failed.
  CUgraph graph = nullptr;
  CUresult ended = cuda.cuStreamEndCapture(queue, &graph);
  scope_exit destroy([&] {
    if (graph)
      cuda.cuGraphDestroy(graph);
  });
  SCALEMM_TRY(std::move(error));
  SCALEMM_TRY(cuda.check(ended, "cuStreamEndCapture"));
  CUgraphExec executable = nullptr;
  SCALEMM_CUDA(cuda, cuGraphInstantiate, &executable, graph, 0);
  return Graph(executable, cuda.cuGraphExecDestroy);
}

Expected<size_t> Timer::sample(const Graph &graph, int replays) {
  while (events.size() < 2 * samples + 2) {
    CUevent event = nullptr;
    SCALEMM_CUDA(cuda, cuEventCreate, &event, CU_EVENT_DEFAULT);
    events.push_back(event);
  }
  SCALEMM_CUDA(cuda, cuEventRecord, events[2 * samples], queue);
  for (int replay = 0; replay < replays; ++replay)
    SCALEMM_CUDA(cuda, cuGraphLaunch, graph.get(), queue);
  SCALEMM_CUDA(cuda, cuEventRecord, events[2 * samples + 1], queue);
  return samples++;
}

Expected<double> Timer::microseconds(size_t sample) const {
  float milliseconds = 0;
  SCALEMM_CUDA(cuda, cuEventElapsedTime, &milliseconds, events[2 * sample],
               events[2 * sample + 1]);
  return 1000.0 * milliseconds;
}

} // namespace scalemm
