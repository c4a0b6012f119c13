// Runs the reference's jobs beside a device: on a GPU as kernels, and for the
// simulator on the host.

#ifndef SCALEMM_RUNTIME_HARNESS_HARNESS_H
#define SCALEMM_RUNTIME_HARNESS_HARNESS_H

#include "runtime/device/Buffer.h"
#include "runtime/harness/Compare.h"

#include <vector>

namespace scalemm {

/// Device memory that jobs can reach. On the simulator they work on a copy in
/// the host's memory.
class JobBuffer {
public:
  /// Starts as poison.
  static llvm::Expected<JobBuffer> allocate(Device &device, uint64_t bytes);

  const Buffer &onDevice() const { return buffer; }
  unsigned char *forJobs() {
    return copy.empty() ? static_cast<unsigned char *>(buffer.pointer())
                        : copy.data();
  }

  /// Shows the device what jobs wrote.
  llvm::Error publish() const {
    return copy.empty() ? llvm::Error::success() : buffer.upload(copy.data());
  }
  /// Shows jobs what the device wrote.
  llvm::Error fetch() {
    return copy.empty() ? llvm::Error::success() : buffer.download(copy.data());
  }

private:
  Buffer buffer;
  std::vector<unsigned char> copy;
};

/// The cubin of Kernels.cu.
llvm::Expected<std::string> compileHarnessKernels(Arch arch);

class Harness {
public:
  /// The device must outlive the harness. A GPU needs NVRTC.
  static llvm::Expected<Harness> create(Device &device);

  Device &device() const { return *target; }

  llvm::Error run(const reference::Fill &job) { return run(job, fill.get()); }
  llvm::Error run(const reference::Expand &job) {
    return run(job, expand.get());
  }
  llvm::Error run(const reference::Expect &job) {
    return run(job, expect.get());
  }
  llvm::Error run(const reference::Compare &job) {
    return run(job, compare.get());
  }

  /// Enqueues a kernel that does nothing but read. GPUs only.
  llvm::Error read(const void *data, int64_t bytes, void *stream);

private:
  explicit Harness(Device &device) : target(&device) {}

  template <typename Job>
  llvm::Error run(Job job, DeviceFunction *kernel) {
    reference::Index count = job.count();
    if (kernel)
      return launch(*kernel, count, {&job}, nullptr);
    for (reference::Index index = 0; index < count; ++index)
      job(index);
    return llvm::Error::success();
  }
  llvm::Error launch(DeviceFunction &kernel, int64_t count,
                     llvm::ArrayRef<void *> parameters, void *stream);

  Device *target;
  std::unique_ptr<DeviceFunction> fill, expand, expect, compare, readAll;
  Buffer sink;
};

} // namespace scalemm

#endif // SCALEMM_RUNTIME_HARNESS_HARNESS_H
