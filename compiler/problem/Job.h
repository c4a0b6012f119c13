// What the quantisers are asked for, and which kernels that takes. No MLIR.

#ifndef SCALEMM_COMPILER_PROBLEM_JOB_H
#define SCALEMM_COMPILER_PROBLEM_JOB_H

#include "compiler/problem/Formats.h"
#include "scalemm/Quantization.h"
#include "llvm/ADT/SmallVector.h"

#include <variant>

namespace scalemm::quant {

using scalemm::toString;

/// A thread encodes this many neighbours along K at a time.
constexpr int runLength = 16;
/// No block of a fixed size, and no chunk of scales, crosses a square this big.
constexpr int tileSide = 128;

struct Dequantization {
  Operand operand;
  DataType output = DataType::BF16;

  auto operator<=>(const Dequantization &) const = default;
};

struct Swizzle {
  bool inverse = false;

  auto operator<=>(const Swizzle &) const = default;
};

/// Sorts an expert layer's slots, and writes each one's token to its row.
struct Dispatch {
  /// With a bf16 or f16 operand, tokens keep the source's type.
  Quantization cast;
  int64_t experts, topK;
  bool wideIds;
  /// The type of the router's weights, if they multiply the tokens.
  std::optional<DataType> weights;

  auto operator<=>(const Dispatch &) const = default;
};

/// Sums each token's rows.
struct Combine {
  DataType type;
  int64_t topK;
  std::optional<DataType> weights;

  auto operator<=>(const Combine &) const = default;
};

/// The kernels are unrolled over a token's slots.
constexpr int64_t mostSlots = 32;

using Job =
    std::variant<Quantization, Dequantization, Swizzle, Dispatch, Combine>;

/// One kernel of a job. A scale that spans tiles first holds its block's
/// largest magnitude, so that no workspace is needed.
enum class Step {
  Clear,    ///< Zeroes those scales.
  Measure,  ///< Raises them to the largest magnitude.
  Cast,     ///< Writes the elements, and every other scale.
  Finish,   ///< Turns the magnitudes into scales.
  CastRows, ///< All four at once, with a CTA to each row.
  Dequantize,
  Swizzle,
  Dispatch, ///< Two kernels: one sorts, and one casts rows.
  Combine,
};

/// In the order of their launches.
llvm::SmallVector<Step, 4> stepsOf(const Job &job);

/// Which operands a quantisation makes: false for the source's own, true for
/// its transpose.
llvm::SmallVector<bool, 2> sidesOf(const Quantization &quantization);

/// Whether one scale, or a global one, spans the whole tensor.
bool hasTensorScale(const Operand &operand);

inline bool normalizes(Prologue prologue) {
  return prologue == Prologue::RmsNorm || prologue == Prologue::AddRmsNorm;
}
inline bool readsSecond(Prologue prologue) {
  return prologue == Prologue::AddRmsNorm || prologue == Prologue::Gate;
}

llvm::Error checkOperand(const Operand &operand);
llvm::Error checkJob(const Job &job);

llvm::StringRef toString(ScaleRounding rounding);
llvm::StringRef toString(Axes axes);
llvm::StringRef toString(Prologue prologue);
llvm::StringRef toString(Step step);
/// One line with everything that changes a kernel.
std::string toString(const Job &job);

// These ignore letter case.
llvm::Expected<ScaleRounding> parseRounding(llvm::StringRef text);
llvm::Expected<Axes> parseAxes(llvm::StringRef text);
llvm::Expected<Prologue> parsePrologue(llvm::StringRef text);

} // namespace scalemm::quant

#endif // SCALEMM_COMPILER_PROBLEM_JOB_H
