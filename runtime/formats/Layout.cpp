#include "runtime/formats/Layout.h"

#include "compiler/problem/Targets.h"

namespace scalemm::quant {

Operand suitedTo(Arch arch, Operand operand) {
  if (hasNarrowScales(operand) && capabilitiesOf(arch).blockScales)
    operand.scaleLayout = ScaleLayout::Swizzled;
  return operand;
}

std::string inOtherLayout(const Operand &operand, int64_t rows, int64_t k,
                          llvm::StringRef scales) {
  ScaleShape shape = scaleShape(operand.scaling, rows, k);
  bool plain = operand.scaleLayout == ScaleLayout::Plain;
  std::string other(plain ? swizzledBytes(shape) : shape.rows * shape.columns,
                    '\0');
  for (int64_t row = 0; row < shape.rows; ++row)
    for (int64_t column = 0; column < shape.columns; ++column) {
      int64_t dense = row * shape.columns + column;
      int64_t tiled = swizzledOffset(shape, row, column);
      other[plain ? tiled : dense] = scales[plain ? dense : tiled];
    }
  return other;
}

} // namespace scalemm::quant
