#include "runtime/simulator/instructions/SharedMatrix.h"

#include "runtime/simulator/machine/TensorMap.h"

using namespace llvm;

namespace scalemm::sim {
namespace {

constexpr unsigned absoluteBit = 52;

/// The fields of a descriptor, in bytes.
struct Layout {
  uint32_t start, leading, stride;
  /// Of the swizzle, or 0.
  unsigned width;
  /// `leading` is the address at which a row goes on past the swizzle's width.
  bool absolute;

  /// The address of the 16 bytes at `byte` of line `line`, before the swizzle.
  /// A line is a row of a K-major matrix, or one K of an MN-major one.
  uint32_t locate(bool mnMajor, unsigned line, unsigned byte) const;
};

} // namespace

uint32_t Layout::locate(bool mnMajor, unsigned line, unsigned byte) const {
  if (!width)
    return start + line % 8 * 16 + line / 8 * (mnMajor ? leading : stride) +
           byte / 16 * (mnMajor ? stride : leading);
  uint32_t down = line / 8 * stride + line % 8 * width;
  if (mnMajor)
    return start + down + byte / width * leading + byte % width;
  uint32_t room = width - start % width;
  return down + (byte < room ? start + byte : leading + byte - room);
}

static std::optional<Layout> decodeLayout(Step &step, uint64_t descriptor) {
  const Chip &chip = step.cluster.grid.chip;
  // The address, two strides and the swizzle. The base offset and 32-byte atoms
  // are not modelled.
  uint64_t modelled = 0xC0003FFF3FFF3FFF | uint64_t(chip.k96) << absoluteBit;
  unsigned code = field(descriptor, 62, 2);
  // The base offset is a phase of the swizzle. Triton sets it with none, too.
  if (!code && !step.strict())
    modelled |= uint64_t(7) << 49;
  uint64_t version = uint64_t(chip.tcgen05) << 46;
  if (uint64_t wrong = (descriptor & ~modelled) ^ version) {
    step.fail("illegal shared-memory descriptor {0:x}: bit {1} must be {2}",
              descriptor, countr_zero(wrong),
              ~descriptor >> countr_zero(wrong) & 1);
    return std::nullopt;
  }
  return Layout{field(descriptor, 0, 14) * 16, field(descriptor, 16, 14) * 16,
                field(descriptor, 32, 14) * 16, code ? 256u >> code : 0,
                bool(field(descriptor, absoluteBit, 1))};
}

/// What is wrong with reading lines of `lineBytes` through `layout`, if
/// anything.
static StringRef findMisuse(const Layout &layout, SharedMatrix::Shape shape,
                            unsigned lineBytes) {
  if (layout.absolute && (layout.width != 128 || shape.rowBytes != 48))
    return "an absolute leading address needs K = 96 and a 128-byte swizzle";
  unsigned offset = layout.width ? layout.start % layout.width : 0;
  if (!offset && shape.mnMajor)
    return {};
  if (!layout.width || offset + lineBytes <= layout.width)
    return {};
  if (!layout.absolute)
    return "the operand runs past the width of its swizzle";
  if (layout.leading % layout.width)
    return "only a leading address at the start of a row is modelled";
  return {};
}

std::optional<SharedMatrix> SharedMatrix::open(Step &step, Cta &cta,
                                               uint64_t descriptor, Shape shape,
                                               Stamp stamp) {
  std::optional<Layout> layout = decodeLayout(step, descriptor);
  if (!layout)
    return std::nullopt;
  unsigned lines = shape.mnMajor ? shape.rowBytes : shape.rows;
  unsigned lineBytes = shape.mnMajor ? shape.rows : shape.rowBytes;
  if (StringRef misuse = findMisuse(*layout, shape, lineBytes);
      !misuse.empty()) {
    step.fail("illegal shared-memory descriptor {0:x}: {1}", descriptor,
              misuse);
    return std::nullopt;
  }

  SharedMatrix matrix;
  matrix.swizzleBytes = layout->width;
  matrix.mnMajor = shape.mnMajor;
  matrix.absolute = layout->absolute;
  matrix.spansSwizzles =
      layout->width &&
      layout->start % layout->width + lineBytes > layout->width;
  matrix.chunksPerLine = lineBytes / 16;
  matrix.chunks.reserve(lines * matrix.chunksPerLine);
  for (unsigned line = shape.firstRow; line < shape.firstRow + lines; ++line) {
    for (unsigned byte = 0; byte < lineBytes; byte += 16) {
      uint32_t offset =
          swizzle(layout->locate(shape.mnMajor, line, byte), layout->width);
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
  if (mnMajor) {
    for (unsigned i = 0; i < k; ++i, values += stride)
      *values = table[chunk(i, row / 16)[row % 16]];
    return;
  }
  unsigned bits = format.bits(), perChunk = k / chunksPerLine;
  for (unsigned index = 0; index < chunksPerLine; ++index) {
    const uint8_t *bytes = chunk(row, index);
    for (unsigned i = 0; i < perChunk; ++i, values += stride)
      *values = table[packedElement(bytes, i, bits)];
  }
}

} // namespace scalemm::sim
