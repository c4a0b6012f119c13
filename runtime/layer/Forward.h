#ifndef SCALEMM_RUNTIME_LAYER_FORWARD_H
#define SCALEMM_RUNTIME_LAYER_FORWARD_H

#include "scalemm/Linear.h"

namespace scalemm::layer {

/// Quantises the input and multiplies.
class Forward {
public:
  Forward(const Layer &layer, const LinearOptions &options, bool powerOfTwo);

  size_t workspaceBytes(int64_t m) const;
  void run(const ForwardArguments &arguments, Stream stream) const;

  const Layer layer;

private:
  /// The quantised input and the GEMM's own workspace together.
  size_t bytesWith(int64_t m, size_t productBytes) const;

  const float *alpha;
  Quantization quantization;
  Problem problem;
};

} // namespace scalemm::layer

#endif // SCALEMM_RUNTIME_LAYER_FORWARD_H
