#include "runtime/Build.h"

#include "compiler/Compiler.h"
#include "compiler/problem/Formats.h"
#include "compiler/schedule/Select.h"
#include "runtime/cache/KernelCache.h"

#include <cstdio>

using llvm::Expected;
using llvm::StringRef;

namespace scalemm {

static KernelCache &processCache() {
  // Never destroyed: the host's threads may outlive static destructors.
  static auto *cache =
      new KernelCache(CacheSettings::fromEnvironment(), [](StringRef message) {
        std::fprintf(stderr, "scalemm: warning: %s\n", message.str().c_str());
      });
  return *cache;
}

Expected<KernelBinary> buildPtx(const Problem &problem, Target target,
                                const Schedule &schedule) {
  SCALEMM_ASSIGN(Compiled compiled, compile(problem, target, schedule));
  return KernelBinary{std::move(compiled.launch), std::move(compiled.text)};
}

Expected<KernelBinary> buildCubin(const Problem &problem, Target target,
                                  const Schedule &schedule) {
  SCALEMM_ASSIGN(const Assembler *assembler, findAssembler());
  CacheKey key = {toString(problem), toString(schedule),
                  toString(target.arch).str(), compilerBuildId().str(),
                  assembler->version};
  auto build = [&]() -> Expected<KernelBinary> {
    SCALEMM_ASSIGN(Compiled compiled, compile(problem, target, schedule));
    SCALEMM_ASSIGN(Assembly assembly, assemble(compiled.text, target.arch));
    return KernelBinary{std::move(compiled.launch), {}, std::move(assembly)};
  };
  SCALEMM_ASSIGN(const KernelBinary *binary, processCache().get(key, build));
  return *binary;
}

Expected<KernelBinary> buildFor(const DeviceInfo &device,
                                const Problem &problem,
                                const Schedule &schedule) {
  return (device.simulated ? buildPtx : buildCubin)(problem, targetOf(device),
                                                    schedule);
}

Expected<Launcher> buildLauncher(Device &device, const Problem &problem,
                                 StringRef request) {
  const DeviceInfo &info = device.info();
  if (problem.n == 0) {
    // No kernel is needed, but the rest of the problem must make sense.
    Problem widened = problem;
    widened.n = 1;
    SCALEMM_TRY(selectSchedule(widened, targetOf(info), request).takeError());
    return Launcher::empty(problem);
  }
  SCALEMM_ASSIGN(Schedule schedule,
                 selectSchedule(problem, targetOf(info), request));
  SCALEMM_ASSIGN(KernelBinary binary, buildFor(info, problem, schedule));
  return Launcher::load(device, problem, binary);
}

} // namespace scalemm
