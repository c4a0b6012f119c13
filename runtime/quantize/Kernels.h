// A job's kernels on a device.

#ifndef SCALEMM_RUNTIME_QUANTIZE_KERNELS_H
#define SCALEMM_RUNTIME_QUANTIZE_KERNELS_H

#include "runtime/launch/LoadedModule.h"
#include "runtime/quantize/Parameters.h"
#include "runtime/support/Try.h"

namespace scalemm::quant {

/// One module with all of the job's kernels. A GPU's goes through the cache.
llvm::Expected<KernelBinary> build(const DeviceInfo &device, const Job &job);

/// They must not outlive the device.
class Kernels {
public:
  static llvm::Expected<Kernels> load(Device &device, const Job &job);

  /// Checks the arguments and enqueues the kernels, without allocating. `Kind`
  /// is the alternative that the job holds.
  template <typename Kind, typename Arguments>
  llvm::Error launch(const Arguments &arguments, void *stream = nullptr) const {
    Bindings bindings;
    SCALEMM_TRY(bindArguments(std::get<Kind>(job), arguments, bindings));
    return enqueue(bindings, stream);
  }

  /// The same for arguments that are checked already.
  llvm::Error enqueue(Bindings &bindings, void *stream) const;

  Device &device() const { return *kernels.device; }

  /// The most tiles, one below the other, that are started together. It changes
  /// only the order in which memory is visited.
  int band = 1;

private:
  Job job;
  LoadedModule kernels;
};

} // namespace scalemm::quant

#endif // SCALEMM_RUNTIME_QUANTIZE_KERNELS_H
