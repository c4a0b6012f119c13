#ifndef SCALEMM_RUNTIME_HARNESS_DICE_H
#define SCALEMM_RUNTIME_HARNESS_DICE_H

#include "runtime/harness/Data.h"
#include "llvm/ADT/ArrayRef.h"

namespace scalemm {

/// Gives the same draws with every standard library, as <random> does not.
class Dice {
public:
  /// Each topic has its own stream.
  enum Topic {
    Pair,
    Shape,
    Options,
    Layout,
    Tiling,
    Form,
    Fusion,
    Stacks,
    Routing
  };

  Dice(uint64_t seed, Topic topic) : state(reference::mix(seed + topic)) {}

  int64_t between(int64_t low, int64_t high) {
    state = reference::mix(state);
    return low + static_cast<int64_t>(state % (high - low + 1));
  }
  bool oneIn(int count) { return between(1, count) == 1; }
  template <typename T>
  T among(llvm::ArrayRef<T> values) {
    return values[between(0, values.size() - 1)];
  }

private:
  uint64_t state;
};

} // namespace scalemm

#endif // SCALEMM_RUNTIME_HARNESS_DICE_H
