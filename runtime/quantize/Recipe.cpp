#include "runtime/quantize/Recipe.h"

namespace scalemm::quant {

int64_t dataBytes(const Operand &operand, int64_t rows, int64_t k) {
  return rows * (k * elementBits(operand.element) / 8);
}

int64_t scaleBytes(const Operand &operand, int64_t rows, int64_t k) {
  ScaleShape shape = scaleShape(operand.scaling, rows, k);
  if (operand.scaleLayout == ScaleLayout::Swizzled)
    return swizzledBytes(shape);
  return shape.rows * shape.columns *
         byteSize(scaleBlock(operand.scaling).type);
}

} // namespace scalemm::quant
