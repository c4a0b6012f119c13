// The public API: the only place that throws.

#include "runtime/Bucket.h"
#include "runtime/Build.h"
#include "runtime/Once.h"
#include "runtime/cuda/CudaDevice.h"

using llvm::Expected;

namespace scalemm {
namespace {

/// The kernels of one CUDA context. They stay loaded, because a stream or a
/// graph may still hold one after its last Kernel is gone.
class Context {
public:
  explicit Context(std::unique_ptr<Device> device)
      : device(std::move(device)) {}

  Expected<Launcher *> launcherFor(const Problem &problem) {
    return launchers.get(problem,
                         [&] { return buildLauncher(*device, problem); });
  }

private:
  std::unique_ptr<Device> device;
  OnceMap<Problem, Launcher> launchers;
};

} // namespace

static Expected<Launcher *> findLauncher(const Problem &problem) {
  // Never destroyed: the driver may be gone before static destructors run.
  static auto *contexts = new OnceMap<uint64_t, std::unique_ptr<Context>>;
  auto open = []() -> Expected<std::unique_ptr<Context>> {
    SCALEMM_ASSIGN(std::unique_ptr<Device> device, openCurrentGpu());
    return std::make_unique<Context>(std::move(device));
  };
  SCALEMM_ASSIGN(uint64_t id, currentContextId());
  SCALEMM_ASSIGN(auto *context, contexts->get(id, open));
  return (*context)->launcherFor(problem);
}

static void throwIfFailed(llvm::Error error) {
  if (error)
    throw Error(llvm::toString(std::move(error)));
}

static const Launcher &launcherOrThrow(const Problem &problem) {
  Launcher *launcher = nullptr;
  throwIfFailed(findLauncher(problem).moveInto(launcher));
  return *launcher;
}

struct Kernel::Impl {
  const Launcher &launcher;
};

Kernel::Kernel(const Problem &problem)
    : impl(std::make_shared<Impl>(Impl{launcherOrThrow(problem)})) {}

void Kernel::launch(const Arguments &arguments, Stream stream) const {
  if (!impl)
    throw Error("this Kernel was moved from");
  throwIfFailed(impl->launcher.launch(arguments, stream));
}

void gemm(const Problem &problem, const Arguments &arguments, Stream stream) {
  Problem bucketed = problem;
  if (problem.expectedM == 0)
    bucketed.expectedM = bucketOf(arguments.m);
  throwIfFailed(launcherOrThrow(bucketed).launch(arguments, stream));
}

} // namespace scalemm
