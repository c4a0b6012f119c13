// A mixture-of-experts layer. Everything here is thread-safe and reports
// failure by throwing scalemm::Error.

#ifndef SCALEMM_EXPERTS_H
#define SCALEMM_EXPERTS_H

#include "scalemm/scalemm.h"

namespace scalemm {

/// y[t] = the sum over j < topK of weights[t,j] * down_e(gate(gateUp_e(x[t]))),
/// where e = ids[t,j]. An id outside 0..experts-1 adds nothing. Sums are in f32
/// and in a fixed order, and no token changes another's result.
struct ExpertLayer {
  /// [experts, 2 * intermediate, hidden] and [experts, hidden, intermediate].
  Operand gateUp = {};
  Operand down = {};
  /// What both products' inputs become. Unset, they keep x's type. A scale that
  /// spans rows must be given: e4m3:tensor's, or NV's without `globalPerRow`.
  std::optional<Operand> inputs = std::nullopt;
  std::int64_t experts = 0;
  std::int64_t topK = 0;
  std::int64_t hidden = 0;
  std::int64_t intermediate = 0;
  /// Of x and y: BF16 or F16.
  DataType type = DataType::BF16;
  Activation activation = Activation::Silu;
  Gate gate = {GateLayout::Halves};
  /// The types of the biases, [experts, 2 * intermediate] and [experts,
  /// hidden].
  std::optional<DataType> gateUpBias = std::nullopt;
  std::optional<DataType> downBias = std::nullopt;
  /// Of the router's weights.
  DataType weightType = DataType::F32;
  /// They multiply x, as in Llama 4, and not the experts' results.
  bool weighsInput = false;
  /// The ids have 64 bits, and not 32.
  bool wideIds = false;

  auto operator<=>(const ExpertLayer &) const = default;
};

/// One of the two stacks of weights.
struct ExpertWeights {
  Matrix<const void *> data = {};
  Scales scales = {};
  const void *bias = nullptr;
  /// The given scale of this product's input, if `inputs` needs one.
  const float *inputScale = nullptr;
};

struct ExpertArguments {
  std::int64_t tokens = 0;
  /// [tokens, hidden], with 16-byte aligned rows. `y` may be `x`.
  Matrix<const void *> x = {};
  Matrix<void *> y = {};
  /// [tokens, topK], dense.
  const void *ids = nullptr;
  const void *weights = nullptr;
  ExpertWeights gateUp = {};
  ExpertWeights down = {};
  Workspace workspace = {};
  /// How many of the ids are likely to be inside the range, if not all. It only
  /// chooses the kernels.
  std::int64_t expectedRows = 0;
};

/// Enqueues the layer. It never synchronises, and one CUDA graph of it serves
/// every routing.
SCALEMM_API void moe(const ExpertLayer &layer, const ExpertArguments &arguments,
                     Stream stream = nullptr);

/// What `moe` needs for this many tokens, and enough for any fewer.
SCALEMM_API std::size_t workspaceBytes(const ExpertLayer &layer,
                                       std::int64_t tokens);

} // namespace scalemm

#endif // SCALEMM_EXPERTS_H
