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

/// A matrix in chunks of 16 bytes. Its rows run along K.
class SharedMatrix {
public:
  struct Shape {
    unsigned rows = 0;
    /// What most MMAs read of each row.
    unsigned rowBytes = 32;
    /// Elements are bytes, and those of one K are neighbours.
    bool mnMajor = false;
    /// Of a K-major matrix.
    unsigned firstRow = 0;
  };

  /// Decodes a descriptor of the simulated architecture, and records that
  /// these rows of `cta` are being read until `stamp`.
  static std::optional<SharedMatrix>
  open(Step &step, Cta &cta, uint64_t descriptor, Shape shape, Stamp stamp);

  /// A line is a row, or one K of an MN-major matrix.
  const uint8_t *chunk(unsigned line, unsigned index) const {
    return chunks[line * chunksPerLine + index];
  }
  /// Writes the `k` elements of a row to `values`, `stride` apart. Elements
  /// that do not fill their chunks lie at the start of each.
  void decodeRow(unsigned row, FloatFormat format, unsigned k, double *values,
                 size_t stride) const;

  unsigned swizzleBytes = 0;
  bool mnMajor = false;
  /// The descriptor's leading field is an address, and not an offset.
  bool absolute = false;
  /// A line goes on past the swizzle's width, where that field says.
  bool spansSwizzles = false;

private:
  std::vector<const uint8_t *> chunks;
  unsigned chunksPerLine = 1;
};

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_SHAREDMATRIX_H
