// Quantisers for tensors in device memory. Everything here is thread-safe and
// reports failure by throwing scalemm::Error.
//
// The first call of a kind finds or compiles its kernels, which serve every
// size. Later calls neither allocate nor synchronise. Any call may be captured
// in a CUDA graph. Sources and data need 16-byte aligned addresses and rows
// (8 for FP4 data, 4 for FP6), and results must not overlap what is read.

#ifndef SCALEMM_QUANTIZE_H
#define SCALEMM_QUANTIZE_H

#include "scalemm/Quantization.h"
#include "scalemm/scalemm.h"

namespace scalemm {

/// The bytes that a dense operand needs. Scales include any padding.
struct OperandSize {
  std::int64_t data = 0;
  std::int64_t scales = 0;
};

SCALEMM_API OperandSize operandSize(const Operand &operand, std::int64_t rows,
                                    std::int64_t k);

/// An argument that the quantisation does not declare is an error.
struct QuantizeArguments {
  std::int64_t rows = 0;
  /// Unless only the transpose is made, a multiple of 16, or of 32 for MX.
  std::int64_t columns = 0;
  Matrix<const void *> source = {};

  /// The operand of [rows, K = columns].
  Matrix<void *> data = {};
  ScaleBuffer scales = {};

  /// The operand of [columns, K = paddedRows]. With square blocks and both
  /// axes, its data may be left out: `data` holds the same elements.
  Matrix<void *> transposedData = {};
  ScaleBuffer transposedScales = {};
  /// The source counts as zeros from `rows` up to here. A multiple of 16, or of
  /// 32 for MX. Unset means `rows` rounded up to a multiple of 32.
  std::optional<std::int64_t> paddedRows = std::nullopt;

  /// One f32 in device memory, if the scale is static. It is copied to each
  /// result's scale or global scale, which may be this same address.
  const float *staticScale = nullptr;

  /// What the prologue names, all of the source's type. `weight` has a value
  /// for each column, and `sum` receives source + second.
  Matrix<const void *> second = {};
  const void *weight = nullptr;
  float epsilon = 0;
  Matrix<void *> sum = {};
};

SCALEMM_API void quantize(const Quantization &quantization,
                          const QuantizeArguments &arguments,
                          Stream stream = nullptr);

struct DequantizeArguments {
  std::int64_t rows = 0;
  /// A multiple of 16, or of 32 for MX.
  std::int64_t k = 0;
  Matrix<const void *> data = {};
  Scales scales = {};
  Matrix<void *> result = {};
};

/// result = element * scale * global scale, in f32, then rounded to `type`.
SCALEMM_API void dequantize(const Operand &operand, DataType type,
                            const DequantizeArguments &arguments,
                            Stream stream = nullptr);

/// Converts [rows, columns] one-byte scales from the plain layout to the
/// swizzled one, whose padding becomes zeros.
SCALEMM_API void swizzleScales(std::int64_t rows, std::int64_t columns,
                               const Matrix<const void *> &plain,
                               void *swizzled, Stream stream = nullptr);

SCALEMM_API void unswizzleScales(std::int64_t rows, std::int64_t columns,
                                 const void *swizzled,
                                 const Matrix<void *> &plain,
                                 Stream stream = nullptr);

} // namespace scalemm

#endif // SCALEMM_QUANTIZE_H
