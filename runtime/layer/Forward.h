#ifndef SCALEMM_RUNTIME_LAYER_FORWARD_H
#define SCALEMM_RUNTIME_LAYER_FORWARD_H

#include "runtime/layer/Steps.h"
#include "scalemm/Linear.h"

namespace scalemm::layer {

/// Quantises the input, unless the product takes it as it is, and multiplies.
class Forward {
public:
  Forward(const Layer &layer, const LinearOptions &options, bool powerOfTwo);

  size_t workspaceBytes(int64_t m) const;
  void run(const ForwardArguments &arguments, Stream stream) const;

  const Layer layer;
  Quantization quantization;

private:
  /// The quantised input and the GEMM's own workspace together.
  size_t bytesWith(int64_t m, size_t productBytes) const;

  Placed quantizeInput(const ForwardArguments &arguments, Scratch &scratch,
                       Stream stream) const;

  const float *alpha;
  /// For an input that the caller has quantised.
  Problem problem;
  /// For one that is quantised here, whose scales' layout is ours to choose.
  Quantization ownQuantization;
  Problem ownProblem;
};

} // namespace scalemm::layer

#endif // SCALEMM_RUNTIME_LAYER_FORWARD_H
