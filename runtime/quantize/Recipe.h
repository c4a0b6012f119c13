// What a quantiser is asked for, wherever it runs.

#ifndef SCALEMM_RUNTIME_QUANTIZE_RECIPE_H
#define SCALEMM_RUNTIME_QUANTIZE_RECIPE_H

#include "compiler/problem/Formats.h"

namespace scalemm::quant {

/// How a block's largest magnitude becomes an MX scale, as in torchao.
enum class Rounding { Floor, Ceil, Even, Rceil };

llvm::StringRef toString(Rounding rounding);
/// Ignores letter case.
llvm::Expected<Rounding> parseRounding(llvm::StringRef text);

struct Recipe {
  /// One of `operandKinds()`, with its layout and global scale.
  Operand operand;
  /// MX only.
  Rounding rounding = Rounding::Floor;
  /// The source is [K, rows], not [rows, K].
  bool transpose = false;
};

/// The size of the elements of a `rows` x `k` operand.
int64_t dataBytes(const Operand &operand, int64_t rows, int64_t k);
/// The size of its scales, with any padding.
int64_t scaleBytes(const Operand &operand, int64_t rows, int64_t k);

} // namespace scalemm::quant

#endif // SCALEMM_RUNTIME_QUANTIZE_RECIPE_H
