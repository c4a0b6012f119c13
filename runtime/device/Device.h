// What the runtime needs from a GPU. The CUDA driver and the simulator both
// stand behind it.

#ifndef SCALEMM_RUNTIME_DEVICE_DEVICE_H
#define SCALEMM_RUNTIME_DEVICE_DEVICE_H

#include "scalemm/Problem.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <array>
#include <memory>
#include <string>

namespace scalemm {

using DeviceAddress = uint64_t;

/// A checked tensor, in bytes. An empty one has no address.
struct Span {
  llvm::StringRef name;
  DeviceAddress address = 0;
  int64_t rowStride = 0;
  int64_t columnStride = 0;
  /// From a row's first byte to the end of its last.
  int64_t rowBytes = 0;
  /// From `address` to the end of the last row.
  int64_t bytes = 0;
  /// From one matrix of a stack to the next.
  int64_t groupStride = 0;
};

struct DeviceInfo {
  std::string name;
  Arch arch = Arch::Sm90a;
  int multiprocessors = 0;
  /// Runs PTX text, and so needs no assembler.
  bool simulated = false;
};

/// The arguments of cuTensorMapEncodeTiled, with element strides of 1, no
/// interleave and zero fill.
struct TensorMapSpec {
  /// A CUtensorMapDataType.
  int dataType = 0;
  int rank = 0;
  DeviceAddress address = 0;
  std::array<uint64_t, 5> extents = {};
  /// In bytes, for each dimension but the first.
  std::array<uint64_t, 4> strides = {};
  std::array<uint32_t, 5> box = {};
  /// 0, 32, 64 or 128.
  int swizzleBytes = 0;
};

struct alignas(128) TensorMap {
  std::array<uint8_t, 128> bytes;
};

struct KernelImage {
  llvm::StringRef entry;
  llvm::StringRef ptx;
  llvm::StringRef cubin;
  /// The most dynamic shared memory that a launch will ask for.
  int sharedBytes = 0;
};

struct LaunchShape {
  /// In CTAs.
  std::array<unsigned, 3> grid = {1, 1, 1};
  std::array<unsigned, 3> block = {1, 1, 1};
  std::array<unsigned, 3> cluster = {1, 1, 1};
  int sharedBytes = 0;
  /// The kernel may start early, because it waits for its predecessor itself.
  bool dependent = false;
};

/// A loaded kernel. It must not outlive its device.
class DeviceFunction {
public:
  virtual ~DeviceFunction() = default;

  /// How many clusters of this shape the device holds at once.
  virtual llvm::Expected<int> residentClusters(const LaunchShape &shape) = 0;

  /// `parameters` point to each parameter's bytes, as for cuLaunchKernel.
  virtual llvm::Error launch(const LaunchShape &shape,
                             llvm::ArrayRef<void *> parameters,
                             void *stream) = 0;
};

class Device {
public:
  virtual ~Device() = default;

  virtual const DeviceInfo &info() const = 0;

  /// Readies this thread for `checkPointer`, `borrow`, `encode` and launches.
  virtual llvm::Error enter() { return llvm::Error::success(); }
  /// Fails if a kernel would fault on the span, in a way that cannot be
  /// reported afterwards.
  virtual llvm::Error checkPointer(const Span &, void * /*stream*/) {
    return llvm::Error::success();
  }

  virtual llvm::Expected<DeviceAddress> allocate(uint64_t bytes) = 0;
  virtual void release(DeviceAddress address) = 0;
  /// For the work that is enqueued on `stream` until the result is dropped. A
  /// device whose launches do not wait must override this.
  virtual llvm::Expected<std::shared_ptr<void>> borrow(uint64_t bytes,
                                                       void * /*stream*/) {
    llvm::Expected<DeviceAddress> address = allocate(bytes);
    if (!address)
      return address.takeError();
    return std::shared_ptr<void>(
        reinterpret_cast<void *>(*address),
        [this, at = *address](void *) { release(at); });
  }
  /// Ready for any stream on return. It disturbs no capture.
  virtual llvm::Expected<std::shared_ptr<void>> allocateZeros(uint64_t bytes) {
    llvm::Expected<std::shared_ptr<void>> memory =
        Device::borrow(bytes, nullptr);
    if (memory)
      if (llvm::Error error =
              fill(reinterpret_cast<DeviceAddress>(memory->get()), 0, bytes))
        return error;
    return memory;
  }
  virtual llvm::Error upload(DeviceAddress to, const void *from,
                             uint64_t bytes) = 0;
  virtual llvm::Error download(void *to, DeviceAddress from,
                               uint64_t bytes) = 0;
  virtual llvm::Error fill(DeviceAddress to, uint8_t value, uint64_t bytes) = 0;

  virtual llvm::Error encode(const TensorMapSpec &spec, TensorMap &map) = 0;
  virtual llvm::Expected<std::unique_ptr<DeviceFunction>>
  load(const KernelImage &image) = 0;
  virtual llvm::Error synchronize() = 0;
};

} // namespace scalemm

#endif // SCALEMM_RUNTIME_DEVICE_DEVICE_H
