// The GPU behind the mock driver. Its memory is the host's, the harness's
// kernels run on the host, and every other kernel runs on the simulator.

#ifndef SCALEMM_TEST_UNIT_MOCK_CUDA_MACHINE_H
#define SCALEMM_TEST_UNIT_MOCK_CUDA_MACHINE_H

#include "runtime/simulator/Simulator.h"

#include <functional>
#include <map>

namespace scalemm::mock {

/// A launch with its parameters copied, to run now or from a graph.
using Work = std::function<llvm::Error()>;

struct Function {
  std::string name;
  /// Empty for one of the harness's kernels.
  std::string ptx;
  int sharedBytes = 0;
};

class Machine {
public:
  static constexpr int multiprocessors = 4;
  /// That of its compute capability, or Hopper's if scalemm has none.
  static Arch arch();

  /// An allocation, and the simulator's copy of it.
  struct Twin {
    DeviceAddress address;
    size_t bytes;
    /// The context that alone can reach it, or null.
    const void *owner;
    /// The stream in whose order it was taken from a pool, if it was.
    std::optional<const void *> stream = std::nullopt;
  };

  void *allocate(size_t bytes, const void *owner);
  void lendTo(uint64_t start, const void *stream) {
    twins.at(start).stream = stream;
  }
  void release(void *memory);
  /// The allocation that holds an address, under its start. Null if none does.
  const std::pair<const uint64_t, Twin> *find(uint64_t address) const;
  size_t allocatedBytes() const;
  llvm::Error encode(TensorMapSpec spec, TensorMap &map);
  /// The work fails if it names another stream's workspace. Kernels run one at
  /// a time here, so their results would not show that.
  Work prepare(const Function &function, const LaunchShape &shape,
               void **parameters, const void *stream);

private:
  /// Anything but an address in an allocation stays as it is.
  uint64_t translate(uint64_t value) const;
  llvm::Error simulate(const Function &function, const LaunchShape &shape,
                       std::vector<std::string> parameters);

  std::unique_ptr<Device> simulator =
      createSimulator({arch(), multiprocessors});
  std::map<uint64_t, Twin> twins;
};

} // namespace scalemm::mock

#endif // SCALEMM_TEST_UNIT_MOCK_CUDA_MACHINE_H
