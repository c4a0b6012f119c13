#include "runtime/Build.h"

#include "compiler/Compiler.h"
#include "compiler/problem/Formats.h"
#include "compiler/schedule/Select.h"
#include "runtime/Text.h"
#include "runtime/cache/KernelCache.h"
#include "runtime/tune/Store.h"

using llvm::Expected;
using llvm::StringRef;

namespace scalemm {

KernelCache &processCache() {
  // Never destroyed: the host's threads may outlive static destructors.
  static auto *cache =
      new KernelCache(CacheSettings::fromEnvironment(),
                      [](StringRef message) { warnOnce(message.str()); });
  return *cache;
}

Expected<KernelBinary> buildPtx(const Problem &problem, Target target,
                                const Schedule &schedule) {
  SCALEMM_ASSIGN(Compiled compiled, compile(problem, target, schedule));
  return KernelBinary{std::move(compiled.launch), std::move(compiled.text)};
}

Expected<KernelBinary> buildCubin(const Problem &problem, Target target,
                                  const Schedule &schedule,
                                  KernelCache &cache) {
  SCALEMM_ASSIGN(const Assembler *assembler, findAssembler(cache.onDisk()));
  CacheKey key = {toString(problem), toString(schedule),
                  toString(target.arch).str(), compilerBuildId().str(),
                  assembler->version};
  auto build = [&]() -> Expected<KernelBinary> {
    SCALEMM_ASSIGN(Compiled compiled, compile(problem, target, schedule));
    SCALEMM_ASSIGN(Assembly assembly, assemble(compiled.text, target.arch));
    return KernelBinary{std::move(compiled.launch), {}, std::move(assembly)};
  };
  SCALEMM_ASSIGN(const KernelBinary *binary, cache.get(key, build));
  return *binary;
}

Expected<KernelBinary> buildFor(const DeviceInfo &device,
                                const Problem &problem,
                                const Schedule &schedule) {
  return device.simulated ? buildPtx(problem, targetOf(device), schedule)
                          : buildCubin(problem, targetOf(device), schedule);
}

Expected<Schedule> chooseSchedule(const DeviceInfo &device,
                                  const Problem &problem, StringRef request) {
  if (problem.n == 0) {
    // No kernel is needed, but the rest of the problem must make sense.
    Problem widened = problem;
    widened.n = 1;
    return selectSchedule(widened, targetOf(device), request);
  }
  if (request.empty() && !device.simulated) {
    std::vector<Schedule> tuned =
        tunedSchedules(problem, targetOf(device), device.name);
    if (!tuned.empty())
      return tuned.back();
  }
  return selectSchedule(problem, targetOf(device), request);
}

Expected<Launcher> buildLauncher(Device &device, const Problem &problem,
                                 const Schedule &schedule) {
  if (problem.n == 0)
    return Launcher::empty(problem);
  SCALEMM_ASSIGN(KernelBinary binary,
                 buildFor(device.info(), problem, schedule));
  return Launcher::load(device, problem, binary);
}

Expected<Launcher> buildLauncher(Device &device, const Problem &problem,
                                 StringRef request) {
  SCALEMM_ASSIGN(Schedule schedule,
                 chooseSchedule(device.info(), problem, request));
  return buildLauncher(device, problem, schedule);
}

} // namespace scalemm
