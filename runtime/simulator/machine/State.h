// The state of warps and CTAs.

#ifndef SCALEMM_RUNTIME_SIMULATOR_MACHINE_STATE_H
#define SCALEMM_RUNTIME_SIMULATOR_MACHINE_STATE_H

#include "runtime/simulator/machine/Ordering.h"
#include "runtime/simulator/machine/WgmmaRegisters.h"
#include "llvm/ADT/bit.h"

#include <bitset>
#include <deque>
#include <map>

namespace scalemm::sim {

constexpr unsigned warpSize = 32;
/// A shared address holds the rank of its CTA from this bit up.
constexpr unsigned rankShift = 24;
constexpr unsigned cellBytes = 16;

using LaneMask = uint32_t;
constexpr LaneMask allLanes = ~LaneMask(0);
/// One register of every lane. Bits above the register's width are arbitrary.
using LaneValues = std::array<uint64_t, warpSize>;

/// Iterates over the positions of the bits of a mask.
struct SetBits {
  uint32_t mask;

  SetBits begin() const { return *this; }
  SetBits end() const { return {0}; }
  unsigned operator*() const { return llvm::countr_zero(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const SetBits &) const = default;
};

struct Cta;

/// Who executed which statement.
struct Site {
  const Warp *warp = nullptr;
  uint32_t statement = 0;
};

struct Mbarrier {
  Cta *cta = nullptr;
  uint32_t offset = 0;
  uint32_t agent = 0;
  Stamp initialised;
  bool valid = false;
  /// A fence has made the initialisation visible to the cluster.
  bool published = false;
  int64_t expectedArrivals = 0;
  int64_t pendingArrivals = 0;
  int64_t pendingBytes = 0;
  /// The number of completed phases.
  uint64_t phase = 0;
  Clock arriving;
  Clock released;

  /// The end of the current phase.
  Stamp completion() const { return {agent, uint32_t(phase + 1)}; }
};

/// A barrier that counts threads: a named one, or the cluster's.
struct ThreadBarrier {
  unsigned arrived = 0;
  /// 0 stands for all threads that have not exited.
  unsigned expected = 0;
  uint64_t generation = 0;
  Clock arriving;
  Clock released;
  std::vector<Warp *> waiting;

  void complete();
};

/// Asynchronous operations that complete in the order of their issue.
struct Queue {
  uint32_t agent = 0;
  uint64_t issued = 0;
  uint64_t completed = 0;
  std::deque<std::function<void()>> work;
  /// The value of `issued` at each commit.
  std::vector<uint64_t> groups;

  Stamp next() const { return {agent, uint32_t(issued + 1)}; }
  /// How many operations precede the latest `pending` groups.
  uint64_t before(uint64_t pending) const {
    return pending < groups.size() ? groups[groups.size() - 1 - pending] : 0;
  }
};

/// Holds lanes back until `*counter` reaches `target`.
struct Wait {
  const uint64_t *counter = nullptr;
  uint64_t target = 0;
  uint32_t statement = 0;
  std::function<std::string()> describe;

  bool over() const { return !counter || *counter >= target; }
};

/// Lanes of a warp that are at the same statement.
struct Path {
  LaneMask lanes = 0;
  uint32_t next = 0;
  /// Lanes that must join before the next statement can execute.
  LaneMask missing = 0;
  /// The mbarrier test that last failed. To fail there again is to spin.
  std::optional<uint32_t> failedTest = std::nullopt;
  Wait wait = {};
};

struct Warp {
  Cta *cta = nullptr;
  unsigned index = 0;
  uint32_t agent = 0;
  LaneMask live = 0;
  std::vector<Path> paths;
  std::vector<LaneValues> registers;
  std::vector<uint8_t> local;
  std::map<std::pair<AgentKind, unsigned>, Queue> queues;

  Clock clock;
  /// The clock at the last tcgen05.fence::after_thread_sync.
  Clock tensorClock;
  /// Accesses by several lanes at once have an agent of their own. Its time
  /// stays in `unshared` until all of `unsharedLanes` have synchronised, so one
  /// lane cannot vouch for the others.
  uint32_t lanesAgent = 0;
  Clock unshared;
  LaneMask unsharedLanes = 0;
  WgmmaRegisters wgmma;
  /// For each lane, the generation of the cluster barrier that it has arrived
  /// at and not yet waited for, or 0.
  std::array<uint64_t, warpSize> clusterArrival = {};
  /// Registers per thread, as setmaxnreg counts them.
  unsigned registerBudget = 0;
  /// Half-way through an instruction that it shares with the peer CTA.
  bool awaitsPeer = false;

  Stamp now() const { return clock.latest(agent); }
  void tick() { clock.learn({agent, now().time + 1}); }
  void tickLanes() {
    unshared.learn({lanesAgent, unshared.latest(lanesAgent).time + 1});
  }
  void synchronise(LaneMask lanes);
  /// Orders all that these lanes know of before whoever acquires `target`.
  void releaseTo(Clock &target, LaneMask lanes);
};

struct TensorMemory {
  static constexpr unsigned lanes = 128;
  static constexpr unsigned columns = 512;
  static constexpr unsigned cellLanes = 16;

  struct Allocation {
    unsigned columns;
    Site site;
  };

  /// Empty until the first allocation.
  std::vector<uint32_t> words;
  std::vector<History> history;
  /// By first column.
  std::map<unsigned, Allocation> allocations;
  std::bitset<columns> allocated;
  unsigned lastRequest = columns;
  bool relinquished = false;
  uint64_t deallocations = 0;
  /// Allocations and deallocations begun together with the peer CTA.
  uint64_t pairOperations = 0;

  uint32_t *row(unsigned lane) { return &words[lane * columns]; }
};

struct Cta {
  /// An access that must be over before the CTA exits.
  struct Visit {
    uint32_t time = 0;
    Site site;
  };

  Dim3 id = {};
  unsigned rank = 0;
  std::vector<Warp> warps;
  unsigned liveWarps = 0;
  std::vector<uint8_t> shared;
  std::vector<History> history;
  std::map<uint32_t, Mbarrier> mbarriers;
  std::array<ThreadBarrier, 16> namedBarriers;
  TensorMemory tensorMemory;
  /// The latest asynchronous or remote access of each agent.
  std::map<uint32_t, Visit> visits;
  /// Registers per thread that setmaxnreg has freed, summed over warps.
  uint64_t spareRegisters = 0;

  /// This CTA's counterpart of any CTA's shared address.
  uint32_t address(uint32_t other) const {
    return rank << rankShift | other % (1u << rankShift);
  }
  bool exited() const { return liveWarps == 0; }
};

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_MACHINE_STATE_H
