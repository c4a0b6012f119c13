// The public API's GEMMs.

#include "compiler/Compiler.h"
#include "compiler/problem/Legality.h"
#include "runtime/api/Contexts.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/jit/Bucket.h"
#include "runtime/jit/Build.h"
#include "runtime/jit/CudaFunction.h"
#include "runtime/jit/WarmUp.h"
#include "runtime/support/Throw.h"
#include "runtime/tune/Tuner.h"

namespace scalemm {

const ElementFunction *defineFunction(Language language,
                                      std::string_view source) {
  if (language != Language::Cuda && language != Language::Mlir)
    fail("language is {0}, but must be Language::Cuda or Language::Mlir",
         static_cast<int>(language));
  return orThrow(language == Language::Cuda
                     ? compileCudaFunction(source, "epilogue.cu")
                     : parseFunction(source, "epilogue.mlir"));
}

struct Kernel::Impl {
  const Launcher &launcher;
};

Kernel::Kernel(const Problem &problem)
    : impl(std::make_shared<Impl>(Impl{*orThrow(findLauncher(problem))})) {}

Kernel::Kernel(const Problem &problem, const std::string &path)
    : impl(std::make_shared<Impl>(Impl{*orThrow(findExport(problem, path))})) {}

void Kernel::launch(const Arguments &arguments, Stream stream) const {
  if (!impl)
    throw Error("this Kernel was moved from");
  orThrow(impl->launcher.launch(arguments, stream));
}

size_t Kernel::workspaceBytes(int64_t m) const {
  if (!impl)
    throw Error("this Kernel was moved from");
  orThrow(checkExtent("m", m));
  return impl->launcher.workspaceBytes(m);
}

void gemm(const Problem &problem, const Arguments &arguments, Stream stream) {
  Problem sized = problem;
  if (problem.expectedM == 0)
    sized.expectedM = roundedM(problem, arguments.m);
  orThrow(orThrow(findLauncher(sized))->launch(arguments, stream));
}

size_t workspaceBytes(const Problem &problem, int64_t m) {
  return orThrow(workspaceFor(problem, orThrow(currentArch()), m));
}

void warmCache(const std::vector<Problem> &problems) {
  std::unique_ptr<Device> gpu = orThrow(openCurrentGpu());
  orThrow(warmUp(problems, targetOf(gpu->info())));
}

void warmCache(const std::vector<Problem> &problems, Arch arch,
               int multiprocessors) {
  orThrow(warmUp(problems, {arch, multiprocessors}));
}

bool tune(const Problem &problem, Stream stream, double seconds) {
  Tuner tuner(orThrow(openCurrentGpu()));
  orThrow(refuseCapture(stream));
  orThrow(compiledProblem(problem, orThrow(currentArch())));
  if (problem.n == 0 || problem.k == 0)
    return true;
  std::vector<Problem> buckets = atEveryBucket(problem);
  std::vector<Tuner::Outcome> outcomes =
      orThrow(tuner.tune(buckets, {.seconds = seconds}));
  bool complete = true;
  for (size_t i = 0; i < outcomes.size(); ++i) {
    complete &= outcomes[i].result.has_value();
    if (outcomes[i].result)
      orThrow(reconsiderLauncher(buckets[i]));
  }
  return complete;
}

} // namespace scalemm
