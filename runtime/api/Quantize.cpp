// The public API of scalemm/Quantize.h.

#include "compiler/problem/Enumerators.h"
#include "compiler/problem/Kinds.h"
#include "compiler/problem/Legality.h"
#include "runtime/api/Contexts.h"
#include "runtime/formats/Scheme.h"
#include "runtime/quantize/Kernels.h"
#include "runtime/support/Throw.h"
#include "llvm/Support/MathExtras.h"

namespace scalemm {

template <typename Kind, typename Arguments>
static void run(const Kind &job, const Arguments &arguments, Stream stream) {
  const quant::Kernels *kernels = orThrow(findQuantizer(job));
  orThrow(kernels->launch<Kind>(arguments, stream));
}

OperandSize operandSize(const Operand &operand, int64_t rows, int64_t k) {
  orThrow(checkEnumerators(operand, "operand"));
  // Both orders take the same room.
  Operand dense = operand;
  dense.order = Order::KMajor;
  orThrow(
      llvm::is_contained(integerKinds(), Operand{dense.element, dense.scaling})
          ? checkOptions(operand, "the operand")
          : quant::checkOperand(dense));
  orThrow(checkExtent("rows", rows));
  orThrow(checkExtent("k", k));
  int bits = elementBits(operand.element), unit = PackedUnit(bits).elements;
  if (k % unit)
    fail("k is {0}, but {1}-bit elements are packed in {2}; pad it to {3}", k,
         bits, unit == 2 ? "pairs" : "fours", llvm::alignTo(k, unit));
  return {quant::dataBytes(operand, rows, k),
          quant::scaleBytes(operand, rows, k)};
}

void quantize(const Quantization &quantization,
              const QuantizeArguments &arguments, Stream stream) {
  orThrow(checkEnumerators(quantization.operand, "operand"));
  run(quantization, arguments, stream);
}

void dequantize(const Operand &operand, DataType type,
                const DequantizeArguments &arguments, Stream stream) {
  orThrow(checkEnumerators(operand, "operand"));
  run(quant::Dequantization{operand, type}, arguments, stream);
}

void swizzleScales(int64_t rows, int64_t columns,
                   const Matrix<const void *> &plain, void *swizzled,
                   Stream stream) {
  run(quant::Swizzle{.inverse = false},
      quant::SwizzleArguments{rows, columns, plain, swizzled}, stream);
}

void unswizzleScales(int64_t rows, int64_t columns, const void *swizzled,
                     const Matrix<void *> &plain, Stream stream) {
  run(quant::Swizzle{.inverse = true},
      quant::SwizzleArguments{
          rows, columns, {plain.data, plain.rowStride}, swizzled},
      stream);
}

} // namespace scalemm
