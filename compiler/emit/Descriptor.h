// Shared-memory matrix descriptors (PTX ISA, "Matrix Descriptor Format" for
// wgmma and "Shared memory descriptor" for tcgen05).

#ifndef SCALEMM_COMPILER_EMIT_DESCRIPTOR_H
#define SCALEMM_COMPILER_EMIT_DESCRIPTOR_H

#include "compiler/emit/KernelBuilder.h"
#include "compiler/schedule/Hardware.h"
#include "compiler/schedule/Plan.h"

namespace scalemm {

class Descriptor {
public:
  /// `layout` has the target's bits for swizzle and version. `groupBytes` is
  /// the distance from one group of 8 rows to the next.
  Descriptor(KernelBuilder &b, mlir::Value buffer, mlir::Value slot,
             uint64_t layout, int groupBytes)
      : start((b.address(buffer) & addressMask) / unit),
        fields(layout | uint64_t(groupBytes / unit) << 32) {
    start = start + b(slot) * (allocationOf(buffer).slotStride() / unit);
  }

  /// One operand of an MMA: a K-major tile with the 128-byte swizzle.
  static Descriptor operand(KernelBuilder &b, tile::MmaOp mma,
                            mlir::Value buffer, const Side &side,
                            uint64_t layout) {
    Descriptor descriptor(
        b, buffer,
        side.route == Route::Converted || side.route == Route::Expanded
            ? mma.getConverted()
            : mma.getSlot(),
        layout, hardware::swizzleRows * hardware::operandRowBytes);
    descriptor.panelBytes = side.held * hardware::operandRowBytes;
    return descriptor;
  }

  void skipRows(Int rows) {
    start = start + rows * (hardware::operandRowBytes / unit);
  }

  /// The i64 descriptor of the matrix that starts `bytes` further on.
  Int at(int bytes) const {
    return (start + bytes / unit).toWidth(64) | fields;
  }

  /// The same for an operand, `bytes` along its rows. Rows longer than the
  /// swizzle's are cut into panels that follow one another.
  Int alongK(int bytes) const {
    return at(bytes / hardware::operandRowBytes * panelBytes +
              bytes % hardware::operandRowBytes);
  }

private:
  static constexpr int unit = 16;
  /// In a cluster, higher bits of a shared address name the CTA.
  static constexpr int addressMask = 0x3FFFF;

  Int start;
  int64_t fields;
  int panelBytes = 0;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_EMIT_DESCRIPTOR_H
