// An expert layer as launches: sort the slots, write each token to its experts'
// rows, multiply and gate, multiply again, and sum each token's rows.

#ifndef SCALEMM_RUNTIME_EXPERTS_LAYER_H
#define SCALEMM_RUNTIME_EXPERTS_LAYER_H

#include "runtime/launch/Launcher.h"
#include "runtime/quantize/Kernels.h"
#include "scalemm/Experts.h"

namespace scalemm {

/// Where loaded kernels come from.
class KernelSource {
public:
  virtual ~KernelSource() = default;
  virtual llvm::Expected<const Launcher *> find(const Problem &problem) = 0;
  virtual llvm::Expected<const quant::Kernels *>
  find(const quant::Job &job) = 0;
};

/// Also checks the layer.
llvm::Expected<size_t> expertWorkspace(const ExpertLayer &layer, Arch arch,
                                       int64_t tokens);

/// A call that is refused has written nothing.
llvm::Error launchExperts(const ExpertLayer &layer,
                          const ExpertArguments &arguments, Arch arch,
                          KernelSource &kernels, void *stream);

} // namespace scalemm

#endif // SCALEMM_RUNTIME_EXPERTS_LAYER_H
