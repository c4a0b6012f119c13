// Pinned and device memory that outlives a call, and copies on a stream. None
// of it disturbs a graph that is being captured.

#ifndef SCALEMM_RUNTIME_CUDA_MEMORY_H
#define SCALEMM_RUNTIME_CUDA_MEMORY_H

#include "llvm/Support/Error.h"

#include <memory>

namespace scalemm {

/// In this thread's context, as `currentContextId` finds it. Any thread may
/// drop the result, which waits for the device.
llvm::Expected<std::shared_ptr<void>> allocateOnDevice(size_t bytes);
llvm::Expected<std::shared_ptr<void>> allocatePinned(size_t bytes);

/// Device memory for the work that is enqueued on `stream` until the result is
/// dropped. Neither end waits, and a graph gets memory of its own.
llvm::Expected<std::shared_ptr<void>> allocateOnStream(size_t bytes,
                                                       void *stream);

llvm::Expected<bool> isCapturing(void *stream);

/// A copy that a stream has been given.
class Transfer {
public:
  /// Null if the stream is being captured, and so copies nothing yet.
  static llvm::Expected<std::shared_ptr<Transfer>>
  start(void *to, const void *from, size_t bytes, void *stream);

  virtual ~Transfer() = default;
  virtual bool isPending() const = 0;
  virtual llvm::Error wait() const = 0;
};

} // namespace scalemm

#endif // SCALEMM_RUNTIME_CUDA_MEMORY_H
