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
  const float *alpha;
  Quantization quantization;
  Problem problem;
};

} // namespace scalemm::layer

#endif // SCALEMM_RUNTIME_LAYER_FORWARD_H
