// What layers and bindings need to know about each of `operandKinds()`.

#ifndef SCALEMM_COMPILER_PROBLEM_KINDS_H
#define SCALEMM_COMPILER_PROBLEM_KINDS_H

#include "compiler/problem/Formats.h"

#include <numeric>

namespace scalemm {

/// Its short name, such as mxfp8, or nothing.
llvm::StringRef shorthandOf(const Operand &kind);

/// The fewest elements of some width that fill whole bytes.
struct PackedUnit {
  explicit constexpr PackedUnit(int bits)
      : elements(8 / std::gcd(bits, 8)), bytes(elements * bits / 8) {}

  /// The bytes of a row, as "K/2".
  std::string describeWidth() const {
    return (bytes > 1 ? std::to_string(bytes) + "K" : "K") +
           (elements > 1 ? "/" + std::to_string(elements) : "");
  }

  int elements, bytes;
};

/// What K must be a multiple of, in any product with this operand. Its rows are
/// then whole units of 16 bytes, and whole MX blocks.
inline int productKMultiple(const Operand &kind) {
  return std::max(16 * PackedUnit(elementBits(kind.element)).elements,
                  hasNarrowScales(kind) ? 32 : 0);
}

/// The bits that a tensor core reads for each element of either operand, if it
/// multiplies them as they are stored.
inline int mmaBits(const Operand &a, const Operand &b) {
  return std::bit_ceil<unsigned>(
      std::max(elementBits(a.element), elementBits(b.element)));
}

/// Whether the copy engine must then pad the operand's elements.
inline bool needsPadding(const Operand &operand, const Operand &other) {
  return elementBits(operand.element) < mmaBits(operand, other);
}

/// The type that B's scales mostly have beside such an A.
inline DataType usualScaleType(const Operand &a, const Operand &b) {
  if (!isInteger(b))
    return DataType::F32;
  return a.element == Element::F16 ? DataType::F16 : DataType::BF16;
}

} // namespace scalemm

#endif // SCALEMM_COMPILER_PROBLEM_KINDS_H
