#include "runtime/simulator/machine/State.h"

namespace scalemm::sim {

void ThreadBarrier::complete() {
  released = arriving;
  for (Warp *warp : waiting)
    warp->clock.join(released);
  waiting.clear();
  arrived = 0;
  ++generation;
}

void Warp::synchronise(LaneMask lanes) {
  bool pending = unsharedLanes;
  unsharedLanes &= ~lanes;
  if (!pending || unsharedLanes)
    return;
  clock.join(unshared);
  tickLanes();
}

void Warp::releaseTo(Clock &target, LaneMask lanes) {
  synchronise(lanes);
  target.join(clock);
  tick();
}

} // namespace scalemm::sim
