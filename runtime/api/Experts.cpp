// The public API's expert layer.

#include "runtime/api/Contexts.h"
#include "runtime/experts/Layer.h"
#include "runtime/support/Throw.h"

namespace scalemm {
namespace {

struct CurrentContext final : KernelSource {
  llvm::Expected<const Launcher *> find(const Problem &problem) override {
    return findLauncher(problem);
  }
  llvm::Expected<const quant::Kernels *> find(const quant::Job &job) override {
    return findQuantizer(job);
  }
};

} // namespace

void moe(const ExpertLayer &layer, const ExpertArguments &arguments,
         Stream stream) {
  CurrentContext kernels;
  orThrow(
      launchExperts(layer, arguments, orThrow(currentArch()), kernels, stream));
}

size_t workspaceBytes(const ExpertLayer &layer, int64_t tokens) {
  return orThrow(expertWorkspace(layer, orThrow(currentArch()), tokens));
}

} // namespace scalemm
