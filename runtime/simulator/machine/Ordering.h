// Which accesses are known to precede which. Races are found with vector
// clocks, so a report does not depend on the order that a seed happens to give.

#ifndef SCALEMM_RUNTIME_SIMULATOR_MACHINE_ORDERING_H
#define SCALEMM_RUNTIME_SIMULATOR_MACHINE_ORDERING_H

#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <vector>

namespace scalemm::sim {

struct Warp;

/// Something that accesses memory and has a time of its own.
enum class AgentKind {
  Warp,        ///< Time advances at each release and fence.
  Mbarrier,    ///< Copies that signal one barrier. Time counts its phases.
  AsyncCopy,   ///< A thread's cp.async. Here and below, time counts operations.
  BulkRead,    ///< The reading half of a thread's bulk stores.
  BulkWrite,   ///< Their writing half.
  Wgmma,       ///< A warp's wgmma.
  TensorCore,  ///< A thread's tcgen05.mma, cp and commit.
  TensorLoad,  ///< A warp's tcgen05.ld.
  TensorStore, ///< A warp's tcgen05.st.
};

struct Agent {
  AgentKind kind;
  const Warp *owner;
};

/// A moment in the life of agent number `agent`.
struct Stamp {
  uint32_t agent = 0;
  uint32_t time = 0;
};

/// How much of each agent's work is known to be over.
class Clock {
public:
  bool covers(Stamp stamp) const {
    return stamp.agent < times.size() && times[stamp.agent].done >= stamp.time;
  }
  /// Whether a fence also followed: a proxy fence for shared memory, or
  /// tcgen05.fence::before_thread_sync for tensor memory.
  bool coversFenced(Stamp stamp) const {
    return stamp.agent < times.size() &&
           times[stamp.agent].fenced >= stamp.time;
  }
  Stamp latest(uint32_t agent) const {
    return {agent, agent < times.size() ? times[agent].done : 0};
  }

  void learn(Stamp stamp);
  void join(const Clock &other);
  void fence(uint32_t agent) {
    if (agent < times.size())
      times[agent].fenced = times[agent].done;
  }

private:
  struct Time {
    uint32_t done = 0;
    uint32_t fenced = 0;
  };
  std::vector<Time> times;
};

enum class Effect : uint8_t {
  Read,
  Write,
  AtomicRead,
  AtomicWrite,
  /// The bytes hold an mbarrier until it is invalidated.
  Mbarrier,
};

struct Access {
  Stamp stamp;
  uint32_t statement = 0;
  Effect effect = Effect::Read;
  bool asyncProxy = false;
  /// The cell's bytes or lanes for which this access is still the latest.
  uint16_t mask = 0;

  bool writes() const {
    return effect != Effect::Read && effect != Effect::AtomicRead;
  }
  bool atomic() const {
    return effect == Effect::AtomicRead || effect == Effect::AtomicWrite;
  }
};

/// The last write to 16 bytes of shared memory, or to 16 lanes of a column of
/// tensor memory, and each agent's last access since.
class History {
public:
  /// The first access that conflicts with `next` and that `isSafe` refuses.
  template <typename Predicate>
  const Access *findConflict(const Access &next, Predicate isSafe) const {
    for (const Access &earlier : accesses)
      if ((earlier.mask & next.mask) && (earlier.writes() || next.writes()) &&
          !(earlier.atomic() && next.atomic()) && !isSafe(earlier))
        return &earlier;
    return nullptr;
  }
  void record(const Access &next);

private:
  llvm::SmallVector<Access, 2> accesses;
};

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_MACHINE_ORDERING_H
