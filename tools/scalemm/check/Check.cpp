#include "compiler/problem/Formats.h"
#include "runtime/harness/Timer.h"
#include "runtime/harness/Workload.h"
#include "runtime/jit/Build.h"
#include "tools/scalemm/check/Repeat.h"
#include "tools/scalemm/common/Options.h"
#include "tools/scalemm/common/Recovery.h"
#include "tools/scalemm/common/Terminal.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Parallel.h"

using llvm::formatv;

namespace scalemm::cli {
namespace {

struct CaseResult {
  int64_t index = 0;
  Case test;
  /// Unset if the fixed options do not suit the case, which is then skipped.
  std::optional<Schedule> schedule;
  KernelBinary binary;
  /// In tolerances.
  double worstError = 0;
  /// Why it failed or was skipped.
  std::string message;

  void keep(llvm::Error error) {
    if (error)
      message = llvm::toString(std::move(error));
  }
};

/// How far the sweep has come.
struct Score {
  int64_t passed = 0;
  int64_t failed = 0;
  int64_t skipped = 0;

  int64_t done() const { return passed + failed + skipped; }
};

bool fromJSON(const llvm::json::Value &value, Score &score,
              llvm::json::Path path) {
  llvm::json::ObjectMapper object(value, path);
  return object && object.map("passed", score.passed) &&
         object.map("failed", score.failed) &&
         object.map("skipped", score.skipped);
}

class Checker {
public:
  Checker(const CheckOptions &options, ChosenDevice chosen, Sweep sweep)
      : options(options), chosen(std::move(chosen)), sweep(std::move(sweep)) {}

  llvm::Error run();

private:
  llvm::Error prepare(CaseResult &result) const;
  llvm::Error simulate(CaseResult &result) const;
  llvm::Error execute(CaseResult &result, Harness &harness);
  llvm::Error report(const CaseResult &result);
  std::string commandFor(const CaseResult &result) const;

  const CheckOptions &options;
  ChosenDevice chosen;
  Sweep sweep;
  Score score;
  std::string lastSkip;
};

} // namespace

llvm::Error Checker::prepare(CaseResult &result) const {
  SCALEMM_ASSIGN(result.test, drawCase(sweep, result.index));
  SCALEMM_ASSIGN(result.schedule, drawSchedule(sweep, result.test));
  result.test.folds = result.schedule->fold || result.schedule->lookup;
  SCALEMM_ASSIGN(
      result.binary,
      buildFor(chosen.device->info(), result.test.problem, *result.schedule));
  if (!options.forbidSpills)
    return llvm::Error::success();
  if (chosen.simulator) {
    SCALEMM_ASSIGN(result.binary.assembly,
                   assemble(result.binary.ptx, sweep.target.arch));
  }
  return forbidSpills(result.binary.assembly);
}

/// Each case has a simulator of its own, so that cases run side by side.
llvm::Error Checker::simulate(CaseResult &result) const {
  std::unique_ptr<Device> device = createSimulator(*chosen.simulator);
  SCALEMM_ASSIGN(Harness harness, Harness::create(*device));
  SCALEMM_ASSIGN(Workload workload, Workload::create(harness, result.test));
  SCALEMM_ASSIGN(Launcher launcher,
                 Launcher::load(*device, result.test.problem, result.binary));
  SCALEMM_TRY(launcher.launch(workload.arguments()));
  return workload.verify().moveInto(result.worstError);
}

llvm::Error Checker::execute(CaseResult &result, Harness &harness) {
  SCALEMM_ASSIGN(Workload workload, Workload::create(harness, result.test));
  SCALEMM_ASSIGN(
      Launcher launcher,
      Launcher::load(*chosen.device, result.test.problem, result.binary));
  llvm::Error refusal = launcher.launch(workload.arguments());
  if (llvm::Error fault = awaitStream(nullptr, options.timeout)) {
    result.keep(joinErrors(std::move(refusal), std::move(fault)));
    SCALEMM_TRY(report(result));
    restart(llvm::json::Object{{"passed", score.passed},
                               {"failed", score.failed},
                               {"skipped", score.skipped}});
  }
  SCALEMM_TRY(std::move(refusal));
  return workload.verify().moveInto(result.worstError);
}

std::string Checker::commandFor(const CaseResult &result) const {
  const Problem &problem = result.test.problem;
  std::string text = commandToRepeat(options, chosen, result.index);
  text += formatv(" --a {0} --b {1} --schedule {2}", toString(problem.a),
                  toString(problem.b), toString(*result.schedule));
  if (!options.large)
    text += formatv(" --m {0} --n {1} --k {2}", result.test.m, problem.n,
                    problem.k);
  text += formatv(" --grouping {0}", toString(problem.grouping));
  if (problem.groups)
    text += formatv(" --groups {0}", problem.groups);
  text += formatv(
      " --gate {0} --quantize-output {1}", toString(problem.gate.layout),
      problem.quantizedOutput ? toString(*problem.quantizedOutput) : "none");
  for (auto [name, value] : {std::pair{"limit", sweep.gateLimit},
                             {"slope", sweep.gateSlope},
                             {"offset", sweep.gateOffset}})
    if (value)
      text += formatv(" --gate-{0}={1:e8}", name, *value);
  if (options.simple)
    text += " --simple";
  return text;
}

llvm::Error Checker::report(const CaseResult &result) {
  std::string text;
  if (!result.schedule) {
    ++score.skipped;
    lastSkip = result.message;
    text = formatv("skip {0}: {1}\n", result.index, result.message);
  } else if (result.message.empty()) {
    ++score.passed;
    text = formatv("ok   {0}: {1}; {2}; within {3:f3} tolerances\n",
                   result.index, toString(result.test),
                   toString(*result.schedule), result.worstError);
  } else {
    ++score.failed;
    return print(formatv("FAIL {0}: {1}\n  {2}\n  again: {3}\n", result.index,
                         toString(result.test), result.message,
                         commandFor(result))
                     .str());
  }
  return options.verbose ? print(text) : llvm::Error::success();
}

llvm::Error Checker::run() {
  SCALEMM_ASSIGN(llvm::json::Value notes, restartNotes());
  llvm::json::Path::Root root;
  if (!notes.getAsNull() && !fromJSON(notes, score, root))
    return root.getError();
  SCALEMM_ASSIGN(Harness harness, Harness::create(*chosen.device));
  if (!chosen.simulator || options.forbidSpills)
    SCALEMM_TRY(findAssembler(chosen.device->info().arch).takeError());

  int64_t cases = options.cases.value_or(options.large      ? 4
                                         : chosen.simulator ? 20
                                                            : 200);
  // Batches keep every core busy, and still show failures early.
  int64_t batch = 8 * llvm::parallel::getThreadCount();
  while (score.done() < cases) {
    progress(formatv("{0} of {1} cases, {2} failed", score.done(), cases,
                     score.failed));
    std::vector<CaseResult> results(std::min(batch, cases - score.done()));
    llvm::parallelFor(0, results.size(), [&](size_t i) {
      CaseResult &result = results[i];
      result.index = options.first + score.done() + i;
      result.keep(prepare(result));
      if (result.message.empty() && chosen.simulator)
        result.keep(simulate(result));
    });
    for (CaseResult &result : results) {
      if (result.message.empty() && !chosen.simulator)
        result.keep(execute(result, harness));
      SCALEMM_TRY(report(result));
    }
  }

  SCALEMM_TRY(print(formatv("{0} passed, {1} failed, {2} skipped\n",
                            score.passed, score.failed, score.skipped)
                        .str()));
  if (score.failed)
    return makeError("{0} of {1} cases failed on {2}", score.failed, cases,
                     chosen.device->info().name);
  if (!score.passed)
    return makeError("no case suits the options: {0}", lastSkip);
  return llvm::Error::success();
}

llvm::Error checkCommand(const CheckOptions &options) {
  const FormOptions &form = options.form;
  Sweep sweep = {.target = {},
                 .seed = static_cast<uint64_t>(options.seed),
                 .simple = options.simple,
                 .m = options.m,
                 .n = options.n,
                 .k = options.k,
                 .groups = form.groups,
                 .gateLimit = form.gateLimit,
                 .gateSlope = form.gateSlope,
                 .gateOffset = form.gateOffset,
                 .schedule = options.schedule};
  SCALEMM_TRY(
      parseOption("--grouping", form.grouping, parseGrouping, sweep.grouping));
  SCALEMM_TRY(parseOption("--gate", form.gate, parseGateLayout, sweep.gate));
  if (form.quantizeOutput)
    SCALEMM_TRY(parseOption("--quantize-output", form.quantizeOutput,
                            parseOutputFormat,
                            sweep.quantizedOutput.emplace()));
  SCALEMM_TRY(parseOption("--a", options.a, parseOperand, sweep.a));
  SCALEMM_TRY(parseOption("--b", options.b, parseOperand, sweep.b));
  SCALEMM_ASSIGN(ChosenDevice chosen, chooseDevice(options.device));
  if (options.large && chosen.simulator)
    return makeError("--large needs a GPU; the simulator would take days");
  sweep.target = targetOf(chosen.device->info());
  sweep.size = options.large      ? Sweep::Size::Large
               : chosen.simulator ? Sweep::Size::Small
                                  : Sweep::Size::Mixed;
  return Checker(options, std::move(chosen), std::move(sweep)).run();
}

} // namespace scalemm::cli
