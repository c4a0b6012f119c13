#include "runtime/harness/Harness.h"

#include "runtime/cuda/Nvrtc.h"

using namespace llvm;

namespace scalemm {

constexpr const char *kernelSource =
#include "HarnessKernels.inc"
    ;

Expected<std::string> compileHarnessKernels(Arch arch) {
  return compileToCubin(kernelSource, "Kernels.cu", arch);
}

Expected<JobBuffer> JobBuffer::allocate(Device &device, uint64_t bytes) {
  JobBuffer result;
  SCALEMM_ASSIGN(result.buffer, Buffer::allocate(device, bytes));
  SCALEMM_TRY(result.buffer.fill(reference::poison));
  if (device.info().simulated)
    result.copy.assign(bytes, reference::poison);
  return result;
}

Expected<Harness> Harness::create(Device &device) {
  Harness harness(device);
  if (device.info().simulated)
    return harness;
  SCALEMM_ASSIGN(std::string cubin, compileHarnessKernels(device.info().arch));
  SCALEMM_ASSIGN(harness.fill, device.load({"fill", {}, cubin}));
  SCALEMM_ASSIGN(harness.expand, device.load({"expand", {}, cubin}));
  SCALEMM_ASSIGN(harness.expect, device.load({"expect", {}, cubin}));
  SCALEMM_ASSIGN(harness.compare, device.load({"compare", {}, cubin}));
  SCALEMM_ASSIGN(harness.readAll, device.load({"readAll", {}, cubin}));
  SCALEMM_ASSIGN(harness.sink, Buffer::allocate(device, sizeof(unsigned)));
  return harness;
}

Error Harness::launch(DeviceFunction &kernel, int64_t count,
                      ArrayRef<void *> parameters, void *stream) {
  // Enough to fill every SM once; the kernels loop over the rest.
  constexpr int threads = reference::blockThreads;
  constexpr int blocksPerSm = 4;
  LaunchShape shape;
  shape.block[0] = threads;
  shape.grid[0] =
      std::clamp<int64_t>((count + threads - 1) / threads, 1,
                          blocksPerSm * target->info().multiprocessors);
  return kernel.launch(shape, parameters, stream);
}

Error Harness::read(const void *data, int64_t bytes, void *stream) {
  int64_t vectors = bytes / 16;
  DeviceAddress sinkAddress = sink.address();
  return launch(*readAll, vectors,
                {static_cast<void *>(&data), &vectors, &sinkAddress}, stream);
}

} // namespace scalemm
