// Where the Python module's kernels run: on a GPU, or on the simulator.

#ifndef SCALEMM_RUNTIME_PYTHON_BACKEND_H
#define SCALEMM_RUNTIME_PYTHON_BACKEND_H

#include "runtime/experts/Layer.h"
#include "runtime/support/Once.h"

namespace scalemm::python {

class Backend : public KernelSource {
public:
  virtual const DeviceInfo &info() const = 0;
  /// Runs `work`, which alone may find kernels and launch them.
  virtual llvm::Error enter(llvm::function_ref<llvm::Error()> work) = 0;
};

/// It works in the thread's context if that is on this GPU, and otherwise in
/// the GPU's primary one for the length of a call.
llvm::Expected<std::unique_ptr<Backend>> openGpu(int ordinal);

/// The bytes of a tensor in host memory.
struct HostSpan {
  uint64_t address = 0;
  uint64_t bytes = 0;
  bool written = false;
};

class Simulator final : public Backend {
public:
  explicit Simulator(Arch arch);

  const DeviceInfo &info() const override { return device->info(); }
  llvm::Error enter(llvm::function_ref<llvm::Error()> work) override {
    return work();
  }
  llvm::Expected<const Launcher *> find(const Problem &problem) override;
  llvm::Expected<const quant::Kernels *> find(const quant::Job &job) override;

  /// Copies the spans in, gives `work` their addresses on the device, and
  /// copies the written ones back. Spans keep their overlaps and misalignments.
  llvm::Error
  stage(llvm::ArrayRef<HostSpan> spans,
        llvm::function_ref<void(const std::vector<uint64_t> &)> work);

private:
  std::unique_ptr<Device> device;
  OnceMap<Problem, Launcher> launchers;
  OnceMap<quant::Job, quant::Kernels> quantizers;
};

} // namespace scalemm::python

#endif // SCALEMM_RUNTIME_PYTHON_BACKEND_H
