#include "runtime/jit/Build.h"

#include "compiler/Compiler.h"
#include "compiler/problem/Formats.h"
#include "compiler/problem/Groups.h"
#include "compiler/problem/Legality.h"
#include "compiler/schedule/Select.h"
#include "compiler/schedule/Workspace.h"
#include "runtime/cache/KernelCache.h"
#include "runtime/jit/Bucket.h"
#include "runtime/jit/TuningFile.h"
#include "runtime/launch/TensorChecks.h"
#include "runtime/support/Once.h"
#include "runtime/support/Text.h"
#include "llvm/ADT/StringExtras.h"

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

Expected<Problem> compiledProblem(const Problem &problem, Arch arch) {
  SCALEMM_TRY(checkExtent("N", problem.n));
  SCALEMM_TRY(checkExtent("K", problem.k));
  // The rest of an empty problem must still make sense.
  constexpr int64_t anyOperandsK = 128, anyOutputsN = 256;
  Problem compiled = problem;
  compiled.n = problem.n                                     ? problem.n
               : isGated(problem) || problem.quantizedOutput ? anyOutputsN
                                                             : 1;
  compiled.k = problem.k ? problem.k : anyOperandsK;
  SCALEMM_TRY(checkProblem(compiled, arch).takeError());
  if (problem.k == 0) {
    compiled.a = compiled.b = {Element::E4M3, Scaling::Tensor};
    compiled.k = tensorMapAlignment;
    compiled.varyingK = false;
    if (cutOf(problem) == Cut::K)
      compiled.grouping = Grouping::Batched;
  }
  return compiled;
}

Expected<KernelBinary> buildPtx(const Problem &problem, Target target,
                                const Schedule &schedule) {
  SCALEMM_ASSIGN(Compiled compiled, compile(problem, target, schedule));
  return KernelBinary{std::move(compiled.launch), std::move(compiled.text)};
}

static Expected<CacheKey> keyOf(std::string problem, std::string schedule,
                                Arch arch, const KernelCache &cache) {
  SCALEMM_ASSIGN(const Assembler *assembler,
                 findAssembler(arch, cache.onDisk()));
  return CacheKey{std::move(problem), std::move(schedule), toString(arch).str(),
                  compilerBuildId().str(), assembler->version};
}

static Expected<KernelBinary> toCubin(Expected<KernelBinary> source,
                                      Arch arch) {
  SCALEMM_TRY(source.takeError());
  SCALEMM_ASSIGN(Assembly assembly, assemble(source->ptx, arch));
  return KernelBinary{std::move(source->launch), {}, std::move(assembly)};
}

Expected<KernelBinary>
assembleCached(std::string problem, std::string schedule, Arch arch,
               llvm::function_ref<Expected<KernelBinary>()> generate,
               KernelCache &cache) {
  SCALEMM_ASSIGN(CacheKey key,
                 keyOf(std::move(problem), std::move(schedule), arch, cache));
  SCALEMM_ASSIGN(const KernelBinary *binary,
                 cache.get(key, [&] { return toCubin(generate(), arch); }));
  return *binary;
}

llvm::Error storeCubin(const Problem &problem, Target target,
                       const Schedule &schedule) {
  KernelCache &cache = processCache();
  SCALEMM_ASSIGN(CacheKey key, keyOf(toString(problem), toString(schedule),
                                     target.arch, cache));
  return cache.keep(key, [&] {
    return toCubin(buildPtx(problem, target, schedule), target.arch);
  });
}

bool isStored(const Problem &problem, Target target, const Schedule &schedule) {
  KernelCache &cache = processCache();
  std::optional<CacheKey> key = llvm::expectedToOptional(
      keyOf(toString(problem), toString(schedule), target.arch, cache));
  return key && cache.onDisk() && cache.onDisk()->find(*key);
}

Expected<KernelBinary> buildCubin(const Problem &problem, Target target,
                                  const Schedule &schedule,
                                  KernelCache &cache) {
  return assembleCached(
      toString(problem), toString(schedule), target.arch,
      [&] { return buildPtx(problem, target, schedule); }, cache);
}

Expected<KernelBinary> buildFor(const DeviceInfo &device,
                                const Problem &problem,
                                const Schedule &schedule) {
  return device.simulated ? buildPtx(problem, targetOf(device), schedule)
                          : buildCubin(problem, targetOf(device), schedule);
}

static Expected<Schedule> requestSchedule(const Problem &problem, Target target,
                                          StringRef request) {
  SCALEMM_ASSIGN(Problem compiled, compiledProblem(problem, target.arch));
  return selectSchedule(compiled, target, request);
}

/// Each range as "FIRST LAST SCHEDULE;".
static Expected<std::string> describeLayer(const Problem &problem,
                                           Target target) {
  SCALEMM_ASSIGN(auto ranges, scheduleLayer(problem, target));
  std::string text;
  for (const auto &[firstM, lastM, schedule] : ranges)
    text += llvm::formatv("{0} {1} {2};", firstM, lastM, toString(schedule));
  return text;
}

static Expected<ScheduleRange>
findRange(StringRef ranges, const Problem &problem, Target target) {
  int64_t m = withRoundedM(problem).expectedM;
  for (StringRef text : llvm::split(ranges, ';')) {
    ScheduleRange range;
    if (text.consumeInteger(10, range.firstM) || !text.consume_front(" ") ||
        text.consumeInteger(10, range.lastM) || range.lastM < m)
      continue;
    // A request that names every field leaves nothing to search, but is
    // checked.
    SCALEMM_ASSIGN(range.schedule, selectSchedule(problem, target, text));
    return range;
  }
  return makeError("no schedule covers M = {0}", m);
}

Expected<ScheduleRange> defaultSchedule(const Problem &problem, Target target,
                                        KernelCache &cache) {
  std::string question = llvm::formatv(
      "schedules of {0} on {1} with {2} SMs by {3}", toString(problem),
      toString(target.arch), target.multiprocessors, compilerBuildId());
  const DiskCache *notes = cache.onDisk();
  if (!notes) {
    // Never destroyed: the host's threads may outlive static destructors.
    static auto *answers = new OnceMap<std::string, std::string>;
    SCALEMM_ASSIGN(const std::string *ranges, answers->get(question, [&] {
      return describeLayer(problem, target);
    }));
    return findRange(*ranges, problem, target);
  }
  if (std::optional<std::string> noted = notes->findNote(question))
    if (auto range =
            llvm::expectedToOptional(findRange(*noted, problem, target)))
      return *range;
  SCALEMM_ASSIGN(std::string ranges, describeLayer(problem, target));
  notes->storeNote(question, ranges);
  return findRange(ranges, problem, target);
}

Expected<Schedule> chooseSchedule(const DeviceInfo &device,
                                  const Problem &problem, KernelCache &cache) {
  Target target = targetOf(device);
  SCALEMM_ASSIGN(Problem compiled, compiledProblem(problem, target.arch));
  SCALEMM_ASSIGN(ScheduleRange usual, defaultSchedule(compiled, target, cache));
  std::vector<Schedule> tuned =
      tunedSchedules(compiled, target, device.name, usual.schedule);
  return tuned.empty() ? usual.schedule : tuned.back();
}

Expected<size_t> workspaceFor(const Problem &problem, Arch arch, int64_t m) {
  SCALEMM_TRY(checkExtent("m", m));
  if (problem.n == 0 || problem.k == 0) {
    SCALEMM_TRY(compiledProblem(problem, arch).takeError());
    return 0;
  }
  SCALEMM_ASSIGN(Placement placement, checkProblem(problem, arch));
  int64_t expected = problem.expectedM ? problem.expectedM : m;
  // A tuned schedule may be for the top of the bucket.
  int64_t planned = std::max(bucketOf(expected), roundedM(expected));
  return workspaceBound(problem, arch, placement, planned, m);
}

Expected<Launcher> buildLauncher(Device &device, const Problem &problem,
                                 const Schedule &schedule) {
  if (problem.n == 0)
    return Launcher::empty(problem);
  SCALEMM_ASSIGN(Problem compiled,
                 compiledProblem(problem, device.info().arch));
  SCALEMM_ASSIGN(KernelBinary binary,
                 buildFor(device.info(), compiled, schedule));
  return Launcher::load(device, problem, binary);
}

Expected<Launcher> buildLauncher(Device &device, const Problem &problem,
                                 StringRef request) {
  const DeviceInfo &info = device.info();
  SCALEMM_ASSIGN(Schedule schedule,
                 info.simulated || !request.empty()
                     ? requestSchedule(problem, targetOf(info), request)
                     : chooseSchedule(info, problem));
  return buildLauncher(device, problem, schedule);
}

} // namespace scalemm
