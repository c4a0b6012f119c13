// Operations on mbarriers that several instructions share.

#ifndef SCALEMM_RUNTIME_SIMULATOR_MACHINE_MBARRIER_H
#define SCALEMM_RUNTIME_SIMULATOR_MACHINE_MBARRIER_H

#include "runtime/simulator/machine/Step.h"

namespace scalemm::sim {

/// Arrival and byte counts stay within this.
constexpr int64_t largestMbarrierCount = (1 << 20) - 1;

/// The barrier at an address, if the warp can know it to be initialised.
Mbarrier *findMbarrier(Step &step, Space space, uint64_t address);

/// Counts arrivals and changes the bytes expected, which may end the phase.
void updateMbarrier(Cluster &cluster, Site site, Mbarrier &barrier,
                    int64_t arrivals, int64_t bytes);

/// Arrives once, when all that is in `queue` has completed.
void arriveAfter(Step &step, Queue &queue, llvm::ArrayRef<Mbarrier *> barriers);

/// Calls `write` at some later time to fill `target`, and then counts `bytes`
/// as delivered on the current phase of `barrier`.
void deliverLater(Step &step, SharedRange target, Mbarrier &barrier,
                  int64_t bytes, std::function<void()> write);

/// Makes the initialisations that the warp knows of visible to the cluster.
void publishMbarriers(Step &step);

/// Checks that a multicast mask names some CTAs, all of this cluster.
bool checkCtaMask(Step &step, uint16_t mask);

std::string describeMbarrier(const Mbarrier &barrier);

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_MACHINE_MBARRIER_H
