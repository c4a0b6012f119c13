#ifndef SCALEMM_RUNTIME_SIMULATOR_MACHINE_GLOBALMEMORY_H
#define SCALEMM_RUNTIME_SIMULATOR_MACHINE_GLOBALMEMORY_H

#include "llvm/Support/Error.h"

#include <cstdlib>
#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace scalemm::sim {

/// What unwritten memory and registers hold: a NaN in every float type that
/// has one.
constexpr uint8_t poison = 0xFF;

/// Allocations of exact sizes, far apart. A page takes host memory only once
/// it is accessed.
class GlobalMemory {
public:
  llvm::Expected<uint64_t> allocate(uint64_t bytes);
  void release(uint64_t address) { allocations.erase(address); }

  /// Null unless the whole range lies in one allocation.
  uint8_t *find(uint64_t address, uint64_t bytes);
  bool fill(uint64_t address, uint8_t value, uint64_t bytes);
  /// Says where a range that `find` refuses lies.
  std::string describeMiss(uint64_t address, uint64_t bytes) const;

private:
  struct Free {
    void operator()(uint8_t *data) const { std::free(data); }
  };
  struct Allocation {
    uint64_t address = 0;
    uint64_t bytes = 0;
    std::unique_ptr<uint8_t, Free> data;
    /// For each page, the byte that it is yet to be filled with.
    std::vector<std::optional<uint8_t>> pendingFill;
  };

  Allocation *holder(uint64_t address, uint64_t bytes);

  std::map<uint64_t, Allocation> allocations;
  /// Above 4 GiB, so that a truncated pointer is caught.
  uint64_t nextAddress = uint64_t(1) << 40;
};

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_MACHINE_GLOBALMEMORY_H
