// Tensor-core operands in shared memory, as their descriptors lay them out.

#ifndef SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_SHAREDMATRIX_H
#define SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_SHAREDMATRIX_H

#include "runtime/simulator/instructions/FloatFormat.h"
#include "runtime/simulator/machine/Step.h"

namespace scalemm::sim {

/// The bits `first` to `first + count - 1` of a descriptor.
inline uint32_t field(uint64_t descriptor, unsigned first, unsigned count) {
  return descriptor >> first & ((uint64_t(1) << count) - 1);
}

/// One MMA reads this many bytes of each row.
constexpr unsigned mmaRowBytes = 32;

/// Rows of a K-major matrix, in chunks of 16 bytes.
class SharedMatrix {
public:
  /// Decodes a descriptor of the simulated architecture, and records that
  /// these rows of `cta` are being read until `stamp`.
  static std::optional<SharedMatrix> open(Step &step, Cta &cta,
                                          uint64_t descriptor,
                                          unsigned firstRow, unsigned rows,
                                          unsigned rowBytes, Stamp stamp);

  const uint8_t *chunk(unsigned row, unsigned index) const {
    return chunks[row * chunksPerRow + index];
  }
  unsigned rows() const { return chunks.size() / chunksPerRow; }
  /// Writes the `k` elements of a row to `values`, `stride` apart. Elements
  /// that do not fill their chunks lie at the start of each.
  void decodeRow(unsigned row, FloatFormat format, unsigned k, double *values,
                 size_t stride) const;

  unsigned swizzleBytes = 0;

private:
  std::vector<const uint8_t *> chunks;
  unsigned chunksPerRow = 1;
};

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_SHAREDMATRIX_H
