#include "runtime/simulator/instructions/SharedMatrix.h"

#include "runtime/simulator/machine/TensorMap.h"

using namespace llvm;

namespace scalemm::sim {

/// The swizzle width of a descriptor, if all its other bits are in order.
static std::optional<unsigned> checkDescriptor(Step &step,
                                               uint64_t descriptor) {
  bool sm90 = step.cluster.grid.chip.wgmma;
  // The address, two strides and the swizzle. The base offset, absolute strides
  // and 32-byte atoms are not modelled.
  uint64_t modelled = 0xC0003FFF3FFF3FFF;
  unsigned code = field(descriptor, 62, 2);
  // The base offset is a phase of the swizzle. Triton sets it with none, too.
  if (!code && !step.strict())
    modelled |= uint64_t(7) << 49;
  uint64_t version = uint64_t(!sm90) << 46;
  if (uint64_t wrong = (descriptor & ~modelled) ^ version) {
    step.fail("illegal shared-memory descriptor {0:x}: bit {1} must be {2}",
              descriptor, countr_zero(wrong),
              ~descriptor >> countr_zero(wrong) & 1);
    return std::nullopt;
  }
  return code ? 256 >> code : 0;
}

std::optional<SharedMatrix> SharedMatrix::open(Step &step, Cta &cta,
                                               uint64_t descriptor,
                                               unsigned firstRow, unsigned rows,
                                               unsigned rowBytes, Stamp stamp) {
  std::optional<unsigned> width = checkDescriptor(step, descriptor);
  if (!width)
    return std::nullopt;
  uint32_t start = field(descriptor, 0, 14) * 16;
  uint32_t chunkStride = *width ? 16 : field(descriptor, 16, 14) * 16;
  uint32_t rowStride = *width ? *width : 16;
  uint32_t eightRowStride = field(descriptor, 32, 14) * 16;

  SharedMatrix matrix;
  matrix.swizzleBytes = *width;
  matrix.chunksPerRow = rowBytes / 16;
  matrix.chunks.reserve(rows * matrix.chunksPerRow);
  for (unsigned row = firstRow; row < firstRow + rows; ++row) {
    for (unsigned index = 0; index < matrix.chunksPerRow; ++index) {
      uint32_t offset = swizzle(start + row / 8 * eightRowStride +
                                    row % 8 * rowStride + index * chunkStride,
                                *width);
      SharedRange chunk =
          step.shared(Space::SharedCluster, cta.address(offset), 16, 16);
      if (!chunk || !step.track(chunk, Effect::Read, stamp, true))
        return std::nullopt;
      matrix.chunks.push_back(chunk.data());
    }
  }
  return matrix;
}

void SharedMatrix::decodeRow(unsigned row, FloatFormat format, unsigned k,
                             double *values, size_t stride) const {
  const double *table = valuesOf(format);
  unsigned bits = format.bits(), perChunk = k / chunksPerRow;
  for (unsigned index = 0; index < chunksPerRow; ++index) {
    const uint8_t *bytes = chunk(row, index);
    for (unsigned i = 0; i < perChunk; ++i, values += stride)
      *values = table[packedElement(bytes, i, bits)];
  }
}

} // namespace scalemm::sim
