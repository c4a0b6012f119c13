#include "runtime/tune/Tuner.h"

#include "compiler/Compiler.h"
#include "compiler/problem/Formats.h"
#include "compiler/problem/Legality.h"
#include "compiler/schedule/Select.h"
#include "runtime/harness/Benchmark.h"
#include "runtime/jit/Build.h"
#include "runtime/support/Parallel.h"
#include "runtime/support/Text.h"
#include "runtime/tune/Choice.h"
#include "llvm/Support/BuryPointer.h"

#include <chrono>

using llvm::Expected;

namespace scalemm {

constexpr size_t candidateLimit = 40;
/// Screening finds the finalists. Fresh samples then decide among them, because
/// the best times of the screening owe something to luck.
constexpr int screeningRounds = 2;
constexpr double screeningMicroseconds = 2000;
constexpr size_t finalCandidates = 3;
constexpr int finalRounds = 10;
constexpr double finalMicroseconds = 4000;
/// Nothing more is compiled past this share of a bucket's time.
constexpr double compileShare = 0.4;
/// Buckets plan with this much of the time, because estimates can be short.
constexpr double plannedShare = 0.9;
constexpr int64_t hangSeconds = 10;

static double now() {
  return std::chrono::duration<double>(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

llvm::Error refuseCapture(void *stream) {
  SCALEMM_ASSIGN(const Driver *cuda, loadDriver());
  for (CUstream each : {static_cast<CUstream>(stream), CUstream{}}) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = cuda->cuStreamIsCapturing(each, &status);
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
        (result == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE))
      return makeError("a CUDA graph is being captured, and tuning would break "
                       "it; tune before the capture begins");
    SCALEMM_TRY(cuda->check(result, "cuStreamIsCapturing"));
  }
  return llvm::Error::success();
}

namespace {

struct Candidate : TimedKernel {
  Schedule schedule;
  /// Unset if time ran out, or with a failure.
  std::optional<KernelBinary> binary;
  std::string failure;
};

/// The tuning of one problem at one M. The first candidate is the default.
class Search {
public:
  Search(const Problem &problem, Harness &harness, Timer &timer,
         const Tuner::Options &options)
      : problem(asTuned(problem)), harness(harness), timer(timer),
        options(options) {}

  Expected<Tuner::Outcome> run(double seconds);
  bool lostGpu() const { return benchmark && benchmark->lostGpu(); }

private:
  llvm::Error compile(double deadline);
  llvm::Error validate(Candidate &candidate);
  Expected<std::vector<TimedKernel *>> validateAll(double deadline);
  void report(llvm::StringRef doing) const {
    if (options.progress)
      options.progress(problem, doing);
  }

  Problem problem;
  Harness &harness;
  Timer &timer;
  const Tuner::Options &options;
  std::optional<Benchmark> benchmark;
  ScheduleRange defaults;
  std::vector<Candidate> candidates;
};

} // namespace

llvm::Error Search::compile(double deadline) {
  Target target = targetOf(harness.device().info());
  SCALEMM_ASSIGN(std::vector<Schedule> ranked, rankSchedules(problem, target));
  SCALEMM_ASSIGN(defaults, defaultSchedule(problem, target));
  std::erase(ranked, defaults.schedule);
  ranked.insert(ranked.begin(), defaults.schedule);
  for (const Schedule &schedule : pickCandidates(ranked, candidateLimit))
    candidates.emplace_back().schedule = schedule;
  forEachInParallel(candidates.size(), [&](size_t i) {
    Candidate &candidate = candidates[i];
    if (i > finalCandidates && now() > deadline)
      return;
    if (llvm::Error error = buildCubin(problem, target, candidate.schedule)
                                .moveInto(candidate.binary))
      candidate.failure = llvm::toString(std::move(error));
  });
  return llvm::Error::success();
}

llvm::Error Search::validate(Candidate &candidate) {
  if (!candidate.binary)
    return llvm::createStringError(candidate.failure);
  SCALEMM_ASSIGN(Launcher launcher,
                 Launcher::load(harness.device(), problem, *candidate.binary));
  candidate.launch = TimedKernel::launchOf(std::move(launcher));
  return benchmark->validate(candidate);
}

/// Admits candidates for as long as their benchmarks would still end in time.
Expected<std::vector<TimedKernel *>> Search::validateAll(double deadline) {
  std::vector<TimedKernel *> valid;
  double timingSeconds = 0;
  for (auto [i, candidate] : llvm::enumerate(candidates)) {
    if (i > finalCandidates && now() + timingSeconds > deadline)
      break;
    if (!candidate.binary && candidate.failure.empty())
      continue;
    if (llvm::Error error = validate(candidate)) {
      std::string message =
          llvm::formatv("{0} failed on {1} at M = {2}: {3}",
                        toString(candidate.schedule), toString(problem),
                        problem.expectedM, llvm::toString(std::move(error)));
      if (i == 0 || lostGpu())
        return llvm::createStringError(message);
      warnOnce("left out of tuning: " + message);
      continue;
    }
    valid.push_back(&candidate);
    double once = candidate.graphMicroseconds;
    timingSeconds +=
        1e-6 * screeningRounds * std::max(once, screeningMicroseconds);
    if (i == 0)
      timingSeconds += 1e-6 * finalRounds * (finalCandidates + 2) *
                       std::max(once, finalMicroseconds);
  }
  return valid;
}

Expected<Tuner::Outcome> Search::run(double seconds) {
  double start = now();
  report("compiling");
  SCALEMM_TRY(compile(start + compileShare * seconds));

  report("checking");
  Case test = {.problem = problem,
               .m = problem.expectedM,
               .beta = problem.c ? 1.0F : 0.0F};
  // As PyTorch and cuBLASLt lay them out.
  test.aScale.columnMajor = problem.a.scaling == Scaling::Block1x128;
  test.bScale.columnMajor =
      problem.b.scaling == Scaling::Block1x128 && !isInteger(problem.b);
  SCALEMM_ASSIGN(benchmark, Benchmark::create(harness, timer, test, hangSeconds,
                                              finalMicroseconds));
  SCALEMM_ASSIGN(std::vector<TimedKernel *> field,
                 validateAll(start + seconds));
  size_t timed = field.size();

  report("timing");
  auto faster = [](const TimedKernel *x, const TimedKernel *y) {
    return medianOf(x->samples) < medianOf(y->samples);
  };
  if (field.size() > 1 + finalCandidates) {
    SCALEMM_TRY(benchmark->run(field, screeningRounds, screeningMicroseconds));
    std::sort(field.begin() + 1, field.end(), faster);
    field.resize(1 + finalCandidates);
  }
  SCALEMM_TRY(benchmark->run(field, finalRounds, finalMicroseconds));
  const TimedKernel *usual = field.front();
  const TimedKernel *winner = usual;
  for (const TimedKernel *candidate : field)
    if (winsClearly(candidate->samples, usual->samples) &&
        faster(candidate, winner))
      winner = candidate;

  const DeviceInfo &gpu = harness.device().info();
  TunedResult result = {
      TunedResult::keyOf(problem, targetOf(gpu), gpu.name),
      winner == usual
          ? ""
          : toString(static_cast<const Candidate *>(winner)->schedule),
      medianOf(winner->samples), medianOf(usual->samples),
      compilerBuildId().str(),
      // A smaller M with another default may be faster with that.
      defaults.firstM};
  return Tuner::Outcome{std::move(result), timed};
}

/// Everything that holds something on the GPU.
struct Tuner::State {
  std::unique_ptr<Device> gpu;
  std::optional<Harness> harness;
  std::unique_ptr<Timer> timer;
  std::optional<Search> contest;
};

Tuner::Tuner(std::unique_ptr<Device> gpu) : state(std::make_unique<State>()) {
  state->gpu = std::move(gpu);
}

Tuner::~Tuner() {
  // Releasing anything would wait for a hung kernel.
  if (state->contest && state->contest->lostGpu())
    llvm::BuryPointer(std::move(state));
}

Expected<std::vector<Tuner::Outcome>>
Tuner::tune(llvm::ArrayRef<Problem> problems, const Options &options) {
  if (!(options.seconds > 0))
    return makeError("the time for tuning is {0} s, but must be above 0",
                     options.seconds);
  double deadline = now() + plannedShare * options.seconds;
  const DeviceInfo &gpu = state->gpu->info();
  for (const Problem &problem : problems) {
    SCALEMM_TRY(checkProblem(problem, gpu.arch).takeError());
    if (problem.grouping != Grouping::None)
      return makeError("the problem has the grouping '{0}', but only single "
                       "products are tuned, since the best schedule depends on "
                       "the routing; compare schedules with `scalemm bench "
                       "--grouping {0}`",
                       toString(problem.grouping));
  }
  SCALEMM_ASSIGN(std::string path, tuningPath());
  SCALEMM_ASSIGN(std::vector<TunedResult> stored, readTuning(path));

  std::vector<Outcome> outcomes(problems.size());
  std::vector<size_t> pending;
  for (auto [i, problem] : llvm::enumerate(problems)) {
    TunedResult::Key key = TunedResult::keyOf(problem, targetOf(gpu), gpu.name);
    for (const TunedResult &result : stored)
      if (!options.again && result.key == key &&
          result.compiler == compilerBuildId() &&
          !errorToBool(selectSchedule(problem, targetOf(gpu), result.schedule)
                           .takeError()))
        outcomes[i].result = result;
    if (!outcomes[i].result)
      pending.push_back(i);
  }
  if (pending.empty())
    return outcomes;

  // Finds a file that cannot be written before the work, and not after.
  SCALEMM_TRY(storeTuning(path, {}));
  if (!state->timer) {
    SCALEMM_ASSIGN(state->harness, Harness::create(*state->gpu));
    SCALEMM_ASSIGN(state->timer, Timer::create());
  }
  for (auto [done, i] : llvm::enumerate(pending)) {
    double left = deadline - now();
    if (done > 0 && left <= 0)
      break;
    state->contest.emplace(problems[i], *state->harness, *state->timer,
                           options);
    SCALEMM_ASSIGN(outcomes[i],
                   state->contest->run(left / (pending.size() - done)));
    state->contest.reset();
    SCALEMM_TRY(storeTuning(path, *outcomes[i].result));
  }
  return outcomes;
}

} // namespace scalemm
