#include "runtime/quantize/Recipe.h"

#include "compiler/problem/Error.h"

namespace scalemm::quant {

constexpr llvm::StringLiteral roundings[] = {"floor", "ceil", "even", "rceil"};

llvm::StringRef toString(Rounding rounding) {
  return roundings[static_cast<size_t>(rounding)];
}

llvm::Expected<Rounding> parseRounding(llvm::StringRef text) {
  llvm::StringRef name = text.trim();
  name.consume_front_insensitive("ScaleCalculationMode.");
  for (size_t index = 0; index < std::size(roundings); ++index)
    if (name.equals_insensitive(roundings[index]))
      return static_cast<Rounding>(index);
  return makeError("unknown rounding '{0}'; expected one of {1}", text,
                   llvm::make_range(roundings, std::end(roundings)));
}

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
