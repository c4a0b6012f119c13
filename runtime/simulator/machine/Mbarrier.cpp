#include "runtime/simulator/machine/Mbarrier.h"

using namespace llvm;

namespace scalemm::sim {

std::string describeMbarrier(const Mbarrier &barrier) {
  return formatv("the mbarrier at {0:x} of CTA {1} (phase {2}, with {3} of {4} "
                 "arrivals and {5} bytes pending)",
                 barrier.offset, describeCta(*barrier.cta), barrier.phase,
                 barrier.pendingArrivals, barrier.expectedArrivals,
                 barrier.pendingBytes);
}

Mbarrier *findMbarrier(Step &step, Space space, uint64_t address) {
  SharedRange range = step.shared(space, address, 8, 8);
  if (!range)
    return nullptr;
  auto found = range.cta->mbarriers.find(range.offset);
  if (found == range.cta->mbarriers.end() || !found->second.valid ||
      !step.warp.clock.covers(found->second.initialised)) {
    step.fail("no mbarrier.init of shared address {0:x} of CTA {1} is ordered "
              "before this",
              range.offset, describeCta(*range.cta));
    return nullptr;
  }
  Mbarrier &barrier = found->second;
  if (step.strict() && range.cta != &step.cta && !barrier.published) {
    step.fail("missing fence.mbarrier_init before this remote use of {0}",
              describeMbarrier(barrier));
    return nullptr;
  }
  return &barrier;
}

void publishMbarriers(Step &step) {
  for (auto &[offset, barrier] : step.cta.mbarriers)
    barrier.published |= step.warp.clock.covers(barrier.initialised);
}

bool checkCtaMask(Step &step, uint16_t mask) {
  size_t size = step.cluster.ctas.size();
  return (mask && !(mask >> size)) ||
         step.fail("the CTA mask {0:x} does not suit a cluster of {1}", mask,
                   size);
}

void updateMbarrier(Cluster &cluster, Site site, Mbarrier &barrier,
                    int64_t arrivals, int64_t bytes) {
  cluster.noteProgress();
  if (arrivals > barrier.pendingArrivals)
    return cluster.fail(site,
                        "too many arrivals on " + describeMbarrier(barrier));
  if (std::abs(barrier.pendingBytes + bytes) > largestMbarrierCount)
    return cluster.fail(site, formatv("{0} more bytes overflow {1}", bytes,
                                      describeMbarrier(barrier)));
  barrier.pendingArrivals -= arrivals;
  barrier.pendingBytes += bytes;
  if (barrier.pendingArrivals || barrier.pendingBytes)
    return;
  barrier.arriving.learn(barrier.completion());
  barrier.released = barrier.arriving;
  barrier.pendingArrivals = barrier.expectedArrivals;
  ++barrier.phase;
}

void arriveAfter(Step &step, Queue &queue, ArrayRef<Mbarrier *> barriers) {
  Clock clock;
  step.warp.releaseTo(clock, step.active);
  clock.learn(queue.next());
  for (Mbarrier *barrier : barriers)
    if (barrier->cta != &step.cta)
      step.visit(*barrier->cta, queue.next());
  step.cluster.enqueue(queue,
                       [&cluster = step.cluster, site = step.site,
                        clock = std::move(clock), barriers = barriers.vec()] {
                         for (Mbarrier *barrier : barriers) {
                           barrier->arriving.join(clock);
                           updateMbarrier(cluster, site, *barrier, 1, 0);
                         }
                       });
}

void deliverLater(Step &step, SharedRange target, Mbarrier &barrier,
                  int64_t bytes, std::function<void()> write) {
  step.visit(*barrier.cta, barrier.completion());
  step.cluster.defer([&cluster = step.cluster, site = step.site, target,
                      &barrier, bytes, phase = barrier.phase,
                      write = std::move(write)] {
    if (barrier.phase != phase)
      return cluster.fail(
          site,
          formatv("phase {0} ended before these {1} bytes reached shared "
                  "address {2:x}: too few bytes were expected on {3}",
                  phase, bytes, target.offset, describeMbarrier(barrier)));
    write();
    updateMbarrier(cluster, site, barrier, 0, -bytes);
  });
}

} // namespace scalemm::sim
