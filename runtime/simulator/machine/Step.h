// The machine as an executing instruction sees it.

#ifndef SCALEMM_RUNTIME_SIMULATOR_MACHINE_STEP_H
#define SCALEMM_RUNTIME_SIMULATOR_MACHINE_STEP_H

#include "runtime/simulator/machine/Cluster.h"
#include "llvm/Support/FormatVariadic.h"

namespace scalemm::sim {

enum class Space { Generic, Global, Shared, SharedCluster, Local, Parameter };

/// The generic address of a space's address 0.
uint64_t windowStart(Space space);

/// An address operand.
struct Address {
  Reg base = 0;
  int64_t offset = 0;
  /// The bits that the base register has.
  uint64_t mask = 0;
};

/// Bytes of some CTA's shared memory. Null after a fault.
struct SharedRange {
  Cta *cta = nullptr;
  uint32_t offset = 0;
  uint32_t bytes = 0;

  explicit operator bool() const { return cta; }
  uint8_t *data() const { return cta->shared.data() + offset; }
};

/// Lanes and columns of some CTA's tensor memory.
struct TensorRange {
  Cta *cta = nullptr;
  unsigned lane = 0;
  unsigned lanes = 0;
  unsigned column = 0;
  unsigned columns = 0;
};

/// One execution of one instruction by the active lanes of a warp. Members
/// that can fail report the fault themselves, and return null or false.
class Step {
public:
  Step(Cluster &cluster, Warp &warp, Path &path, LaneMask active)
      : cluster(cluster), cta(*warp.cta), warp(warp), path(path),
        active(active), site{&warp, path.next} {}

  LaneValues &operator[](Reg reg) { return warp.registers[reg]; }
  SetBits lanes() const { return {active}; }
  unsigned firstLane() const { return *lanes(); }
  uint64_t at(Address address, unsigned lane) {
    return ((*this)[address.base][lane] + address.offset) & address.mask;
  }
  /// The 32-bit value that all active lanes must agree on.
  std::optional<uint32_t> uniform(Reg reg);
  bool strict() const { return cluster.grid.options.strict; }

  template <typename... Args>
  bool fail(const char *format, Args &&...args) {
    cluster.fail(site, llvm::formatv(format, std::forward<Args>(args)...));
    return false;
  }
  void noteForm(const std::string &form) {
    if (const auto &observer = cluster.grid.options.onTensorCoreForm)
      observer(form);
  }
  template <typename... Args>
  void noteForm(const char *format, Args &&...args) {
    if (const auto &observer = cluster.grid.options.onTensorCoreForm)
      observer(llvm::formatv(format, std::forward<Args>(args)...).str());
  }

  /// Stops after this instruction until `counter` reaches `target`.
  void sleep(const uint64_t &counter, uint64_t target,
             std::function<std::string()> describe);
  /// Whether `counter` has reached `target`. If not, this instruction executes
  /// again once it has.
  bool await(const uint64_t &counter, uint64_t target,
             std::function<std::string()> describe);
  /// Awaits the first `count` operations of a queue.
  bool await(Queue &queue, uint64_t count);
  /// A lane's queue. Those of the whole warp go by lane 0.
  Queue &queue(AgentKind kind, unsigned lane = 0);

  /// The bytes of an ordinary access, aligned to their size.
  uint8_t *access(Space space, uint64_t address, unsigned bytes, Effect effect,
                  unsigned lane);
  uint8_t *global(uint64_t address, uint64_t bytes, unsigned alignment);
  SharedRange shared(Space space, uint64_t address, uint32_t bytes,
                     unsigned alignment);
  /// `track` for an ordinary access by the active lanes.
  bool track(SharedRange range, Effect effect);
  /// Checks an access for races, and records it as over at `stamp`.
  bool track(SharedRange range, Effect effect, Stamp stamp, bool asyncProxy);
  bool track(TensorRange range, Effect effect, Stamp stamp);
  /// Forbids `host` to exit before `stamp`.
  void visit(Cta &host, Stamp stamp);
  /// The CTA that forms a pair with this one.
  Cta *peer();

  Cluster &cluster;
  Cta &cta;
  Warp &warp;
  Path &path;
  const LaneMask active;
  const Site site;
  /// The lanes that go on at statement `target`.
  LaneMask jumps = 0;
  uint32_t target = 0;
  bool exits = false;

private:
  bool checkAlignment(uint64_t address, unsigned alignment);
  std::string describe(const Access &access) const;
  bool reportRace(const std::string &place, const Access &earlier);
};

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_MACHINE_STEP_H
