// Finds a checkpoint's quantised layers, and loads them with each family's
// conventions undone. The program, the C++ API and Python all come here.

#ifndef SCALEMM_RUNTIME_CHECKPOINT_LAYERS_H
#define SCALEMM_RUNTIME_CHECKPOINT_LAYERS_H

#include "runtime/checkpoint/Families.h"
#include "runtime/checkpoint/config/Declaration.h"

namespace scalemm::checkpoint {

/// How the scales of one matrix are stored.
struct ScaleGrid {
  Block block = {};
  /// 2 if gate and up were scaled apart, and then put one above the other.
  int64_t parts = 1;
  bool swizzled = false;

  ScaleShape shape(int64_t n, int64_t k) const;
  /// Whether these are the blocks of `scaling`, so that none need be repeated.
  bool matches(Scaling scaling) const;
};

/// It points into its `Shards`.
struct StoredLayer {
  /// Why it cannot be loaded. If there is a reason, nothing else counts.
  std::string refusal;
  /// What may belong to it, and is not applied.
  std::vector<std::string> warnings;
  llvm::StringRef family;
  /// The tool whose config or marker describes it, if any does.
  llvm::StringRef method;
  /// What it is loaded as.
  Operand operand;
  int64_t n = 0;
  int64_t k = 0;
  /// Set if the tensors have a leading dimension of experts.
  std::optional<int64_t> experts;
  Input input;

  const StoredTensor *data = nullptr;
  const StoredTensor *scales = nullptr;
  // These five may be null.
  const StoredTensor *globalScale = nullptr;
  const StoredTensor *inputScale = nullptr;
  const StoredTensor *bias = nullptr;
  const StoredTensor *zeroPoints = nullptr;
  /// Each column's group, or in scalemm's own files its place in the input.
  const StoredTensor *order = nullptr;

  ScaleGrid grid;
  /// The global and input scales are stored as divisors.
  bool reciprocal = false;
  /// Each expert's bytes and scales are stored with N last.
  bool transposed = false;
  bool highNibbleFirst = false;
  /// How INT4 elements and their zero points lie in their tensors.
  enum class Packing {
    Own,
    Gptq,
    Awq,
    CompressedTensors,
    ModelOpt
  } packing = Packing::Own;
  std::optional<ZeroCoding> zeroCoding;
  /// Where its `Layout` comes from.
  enum class Basis {
    Certain,  ///< Its family has only one.
    Open,     ///< Nowhere yet.
    Presumed, ///< A marker, a config or the values of other layers.
    Chosen,   ///< The user.
  } basis = Basis::Certain;

  void setLayout(Layout layout);
  /// A tensor's bytes for one expert, or all if it has one value for all.
  llvm::StringRef share(const StoredTensor &tensor, int64_t expert) const;
};

/// By name. Whatever looks quantised is here, if only with a refusal.
using StoredLayers = std::map<std::string, StoredLayer, std::less<>>;

/// "plain", "swizzled" or "comfyui".
llvm::Expected<Layout> parseLayout(llvm::StringRef text);

/// `layout` is the user's word on the layers whose names leave it in doubt.
StoredLayers findLayers(const Shards &shards,
                        std::optional<Layout> layout = std::nullopt);

/// One matrix, as a GEMM takes it: every scale is a multiplier, and of the
/// operand's type. Absent parts are empty.
struct LoadedLayer {
  Operand operand;
  int64_t n = 0;
  int64_t k = 0;
  /// Points into the file, or into `rearranged`.
  llvm::StringRef data;
  std::string scales;
  std::string globalScale;
  std::string zeroPoints;
  /// As in `Layer`.
  std::vector<int32_t> inputOrder;
  std::string inputScale;
  llvm::StringRef bias;
  std::optional<DataType> biasType;
  /// What the checkpoint quantises the layer's input to, if it says.
  std::optional<Operand> input;
  /// For the caller to show.
  std::vector<std::string> warnings;
  std::shared_ptr<const std::string> rearranged;
};

/// `name` may end in ".weight". `expert` is set exactly if the layer has any.
llvm::Expected<LoadedLayer> loadLayer(const StoredLayers &layers,
                                      llvm::StringRef name,
                                      std::optional<int64_t> expert);

} // namespace scalemm::checkpoint

#endif // SCALEMM_RUNTIME_CHECKPOINT_LAYERS_H
