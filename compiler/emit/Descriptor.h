// Shared-memory matrix descriptors (PTX ISA, "Matrix Descriptor Format" for
// wgmma and "Shared memory descriptor" for tcgen05).

#ifndef SCALEMM_COMPILER_EMIT_DESCRIPTOR_H
#define SCALEMM_COMPILER_EMIT_DESCRIPTOR_H

#include "compiler/emit/KernelBuilder.h"
#include "compiler/schedule/Hardware.h"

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

  /// A K-major operand tile with the 128-byte swizzle.
  static Descriptor operand(KernelBuilder &b, mlir::Value buffer,
                            mlir::Value slot, uint64_t layout) {
    return {b, buffer, slot, layout,
            hardware::swizzleRows * hardware::operandRowBytes};
  }

  void skipRows(Int rows) {
    start = start + rows * (hardware::operandRowBytes / unit);
  }

  /// The i64 descriptor of the matrix that starts `bytes` further on.
  Int at(int bytes) const {
    return (start + bytes / unit).toWidth(64) | fields;
  }

private:
  static constexpr int unit = 16;
  /// In a cluster, higher bits of a shared address name the CTA.
  static constexpr int addressMask = 0x3FFFF;

  Int start;
  int64_t fields;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_EMIT_DESCRIPTOR_H
