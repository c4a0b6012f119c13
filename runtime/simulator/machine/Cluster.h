// Runs the CTAs of one cluster to their end.

#ifndef SCALEMM_RUNTIME_SIMULATOR_MACHINE_CLUSTER_H
#define SCALEMM_RUNTIME_SIMULATOR_MACHINE_CLUSTER_H

#include "runtime/simulator/Simulator.h"
#include "runtime/simulator/machine/Chip.h"
#include "runtime/simulator/machine/GlobalMemory.h"
#include "runtime/simulator/machine/State.h"

#include <random>

namespace scalemm::sim {

inline uint64_t volume(Dim3 dims) {
  return uint64_t(dims[0]) * dims[1] * dims[2];
}

/// What the clusters of one launch have in common.
struct Grid {
  const Program &program;
  const SimulatorOptions &options;
  const Chip &chip;
  GlobalMemory &memory;
  LaunchShape shape;
  std::vector<uint8_t> parameters;
  std::mt19937_64 random;
  /// The first cluster that has neither started nor been cancelled.
  uint64_t nextCluster = 0;

  Dim3 clusters() const;
  Dim3 firstCta(uint64_t cluster) const;
};

class Cluster {
public:
  Cluster(Grid &grid, uint64_t index);
  llvm::Error run();

  /// Keeps the first fault, which ends the run.
  void fail(Site site, const std::string &message);
  bool failed() const { return !fault.empty(); }
  /// As in "PTX line 12 (st.shared.b32), warp 3 of CTA 1".
  std::string describe(Site site) const;

  uint32_t addAgent(AgentKind kind, const Warp &owner);
  /// Runs `work` at some later time.
  void defer(std::function<void()> work);
  /// Runs `work` at some later time, after all that is in `queue`.
  void enqueue(Queue &queue, std::function<void()> work);
  /// Something happened that another warp could be spinning on.
  void noteProgress() { idleSteps = 0; }
  void completeBarrierIfFull();

  Grid &grid;
  std::vector<Cta> ctas;
  std::vector<Agent> agents;
  ThreadBarrier barrier;

private:
  void startWarp(Warp &warp, Cta &cta, unsigned index);
  bool runWarp(Warp &warp, unsigned steps);
  void execute(Warp &warp, Path &path);
  bool gather(Site site, Path &path, LaneMask active);
  void exitLanes(Site site, Warp &warp, LaneMask lanes);
  void checkExit(Site site, Cta &cta);
  void completeOne();
  void reportStall(llvm::StringRef headline);

  std::vector<std::function<void()>> inFlight;
  uint64_t liveThreads = 0;
  uint64_t idleSteps = 0;
  std::string fault;
};

/// As in "3", or "(3, 1, 0)" in a grid of more dimensions.
std::string describeCta(const Cta &cta);

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_MACHINE_CLUSTER_H
