// Shared-memory matrix descriptors (PTX ISA, "Matrix Descriptor Format" for
// wgmma and "Shared memory descriptor" for tcgen05).

#ifndef SCALEMM_COMPILER_EMIT_DESCRIPTOR_H
#define SCALEMM_COMPILER_EMIT_DESCRIPTOR_H

#include "compiler/emit/KernelBuilder.h"
#include "compiler/problem/Hardware.h"

namespace scalemm {

inline mlir::Type lhsElementOf(tile::MmaOp op) {
  auto buffer = llvm::dyn_cast<tile::BufferType>(op.getLhs().getType());
  return buffer ? buffer.getElement()
                : llvm::cast<tile::FragmentType>(op.getLhs().getType())
                      .getElement();
}

/// Reports an MMA whose operands the tensor cores cannot read as they lie.
inline mlir::LogicalResult checkOperands(tile::MmaOp op) {
  auto lhs = llvm::dyn_cast<tile::BufferType>(op.getLhs().getType());
  tile::BufferType rhs = op.getRhs().getType();
  auto width = [](tile::BufferType type) {
    return 8 * type.getRowBytes() / type.getColumns();
  };
  mlir::Type left = lhsElementOf(op);
  const Capabilities &target = targetOf(op->getParentOfType<tile::KernelOp>());
  auto fills = [&](int bytes) {
    return bytes % hardware::operandRowBytes == 0 ||
           (target.warpMmas && 2 * bytes == hardware::operandRowBytes);
  };
  int leftWidth = lhs ? width(lhs) : int(left.getIntOrFloatBitWidth());
  for (tile::BufferType type : {lhs, rhs})
    if (type && ((type.getLayout() == tile::Layout::MnMajor &&
                  (!target.mnMajor || type.getBits() != 8 ||
                   type.getBoxRows() < hardware::mmaRowBytes)) ||
                 !fills(type.getRowBytes()) || width(rhs) != leftWidth))
      return op.emitOpError()
             << "reads " << type
             << ", but a tensor core takes k_major rows of "
                "128 bytes, with elements of one width; convert it first";
  if (rhs.getBits() == 16 && left != rhs.getElement())
    return op.emitOpError()
           << "multiplies " << left << " by " << rhs.getElement()
           << ", but 16-bit operands must be of one type";
  return mlir::success();
}

class Descriptor {
public:
  /// `layout` has the target's bits for swizzle and version, and any leading
  /// offset. `groupBytes` is
  /// the distance from one group of 8 rows to the next.
  Descriptor(KernelBuilder &b, mlir::Value buffer, mlir::Value slot,
             uint64_t layout,
             int groupBytes = hardware::swizzleRows * hardware::operandRowBytes)
      : type(llvm::cast<tile::BufferType>(buffer.getType())),
        start((b.address(buffer) & addressMask) / unit),
        fields(layout | uint64_t(groupBytes / unit) << 32) {
    start = start + b(slot) * (allocationOf(type).slotStride() / unit);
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
    if (type.getLayout() == tile::Layout::MnMajor)
      return at(bytes * type.getBoxRows());
    int panelBytes = type.getRows() * hardware::operandRowBytes;
    return at(bytes / hardware::operandRowBytes * panelBytes +
              bytes % hardware::operandRowBytes);
  }

  /// The same within a row, for an MMA whose leading offset is an address:
  /// where the row would go on, if the MMA crossed its end.
  Int alongKWithAddress(int bytes) const {
    return alongK(bytes) | (start << 16).toWidth(64) | int64_t{1} << 52;
  }

private:
  static constexpr int unit = 16;
  /// In a cluster, higher bits of a shared address name the CTA.
  static constexpr int addressMask = 0x3FFFF;

  tile::BufferType type;
  Int start;
  int64_t fields;
};

} // namespace scalemm

#endif // SCALEMM_COMPILER_EMIT_DESCRIPTOR_H
