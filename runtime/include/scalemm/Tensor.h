// Quantised tensors that own their memory. Failure is reported by throwing
// scalemm::Error.
//
// These classes are handles: copies are cheap and share the memory, and `const`
// does not protect its contents. Any thread may use or drop one.

#ifndef SCALEMM_TENSOR_H
#define SCALEMM_TENSOR_H

#include "scalemm/scalemm.h"
#include <vector>

namespace scalemm {

enum class MemoryKind {
  Host,   ///< Pageable. It needs no GPU.
  Pinned, ///< Page-locked, so that copies overlap with the host's work.
  Device, ///< In the CUDA context that was current when it was allocated.
};

/// A block of memory. Dropping the last handle waits for any `copyFrom` that
/// still reads or writes it.
class SCALEMM_API Bytes {
public:
  Bytes() = default;
  /// Uninitialised.
  Bytes(std::size_t size, MemoryKind kind);
  /// Takes over the caller's memory. A deleter that does nothing borrows it.
  Bytes(std::shared_ptr<void> data, std::size_t size, MemoryKind kind);

  void *data() const;
  std::size_t size() const;
  MemoryKind kind() const;

  /// Between equal sizes. If either end is on the device the copy is enqueued
  /// on `stream`, and waited for only if it ends in pageable memory.
  void copyFrom(const Bytes &source, Stream stream = nullptr) const;

  /// New memory with these contents. A copy to the device is enqueued on
  /// `stream`, and any other is complete on return.
  Bytes copyTo(MemoryKind kind, Stream stream = nullptr) const;

private:
  struct Impl;
  std::shared_ptr<Impl> impl;
};

/// A dense operand of [rows, K]: its elements, its scales (row-major if plain)
/// and its global scale or zero points, if the operand has those.
class SCALEMM_API QuantizedTensor {
public:
  /// Uninitialised.
  QuantizedTensor(const Operand &operand, std::int64_t rows, std::int64_t k,
                  MemoryKind kind);
  /// Shares the parts, which may be in different kinds of memory. Each has
  /// exactly the size that the operand needs.
  QuantizedTensor(const Operand &operand, std::int64_t rows, std::int64_t k,
                  Bytes data, Bytes scales, Bytes globalScale = {});
  QuantizedTensor(const Operand &operand, std::int64_t rows, std::int64_t k,
                  Bytes data, Bytes scales, Bytes globalScale,
                  Bytes zeroPoints);
  // With no moves, no tensor is ever without its parts.
  QuantizedTensor(const QuantizedTensor &) = default;
  QuantizedTensor &operator=(const QuantizedTensor &) = default;

  const Operand &operand() const;
  std::int64_t rows() const;
  std::int64_t k() const;
  const Bytes &data() const;
  const Bytes &scales() const;
  const Bytes &globalScale() const;
  const Bytes &zeroPoints() const;

  /// Whether every part is.
  bool isPinned() const;
  bool isOnDevice() const;

  /// Each makes a new tensor, by `Bytes::copyTo` on every part.
  QuantizedTensor pin(Stream stream = nullptr) const;
  QuantizedTensor upload(Stream stream = nullptr) const;
  QuantizedTensor download(Stream stream = nullptr) const;

  /// `Bytes::copyFrom` on every part, from the same operand and shape. Scales
  /// in the other layout are rearranged on the host, which waits for `stream`.
  void copyFrom(const QuantizedTensor &source, Stream stream = nullptr) const;

private:
  struct Impl;
  std::shared_ptr<const Impl> impl;
};

/// The parameters of Y = X * weight^T + bias.
struct SCALEMM_API Layer {
  /// [N, K].
  QuantizedTensor weight;
  /// N values, or empty.
  Bytes bias = {};
  DataType biasType = DataType::BF16;
  /// One f32, or empty to measure each X. It is the global scale of an NV X,
  /// and otherwise X's one scale: X = element * scale.
  Bytes inputScale = {};
  /// What the checkpoint quantises X to. If unset, what suits the weight. BF16
  /// leaves an X of either 16-bit type as it is.
  std::optional<Operand> input = std::nullopt;
  /// Empty, or K indices: the weight's column i goes with X's column
  /// `inputOrder[i]`. `Linear` refuses a layer that has them.
  std::vector<std::int32_t> inputOrder = {};

  /// As for a tensor, with the bias and the input scale. On Blackwell, `pin`
  /// and `upload` swizzle MX and NV scales, as the new weight's operand tells.
  bool isPinned() const;
  bool isOnDevice() const;
  Layer pin(Stream stream = nullptr) const;
  Layer upload(Stream stream = nullptr) const;
  void copyFrom(const Layer &source, Stream stream = nullptr) const;
};

} // namespace scalemm

#endif // SCALEMM_TENSOR_H
