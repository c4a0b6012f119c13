// Decides what to time, and reports it.

#include "compiler/Compiler.h"
#include "compiler/problem/Formats.h"
#include "compiler/problem/Groups.h"
#include "compiler/problem/Legality.h"
#include "compiler/schedule/Select.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/harness/Benchmark.h"
#include "runtime/harness/Routing.h"
#include "runtime/jit/Bucket.h"
#include "runtime/jit/Build.h"
#include "runtime/jit/TuningFile.h"
#include "tools/scalemm/bench/Draw.h"
#include "tools/scalemm/bench/Measure.h"
#include "tools/scalemm/bench/Overhead.h"
#include "tools/scalemm/common/Options.h"
#include "tools/scalemm/common/Recovery.h"
#include "tools/scalemm/common/Terminal.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Parallel.h"

#include <set>

using llvm::Expected;
using llvm::formatv;
using llvm::StringRef;

namespace scalemm::cli {

using Pair = std::pair<Operand, Operand>;

static Expected<std::vector<Shape>> chooseShapes(const BenchOptions &options) {
  if (options.m || options.n || options.k) {
    if (!options.m || !options.n || !options.k)
      return makeError("one shape needs all of --m, --n and --k");
    return std::vector<Shape>{{ungrouped, *options.m, *options.n, *options.k}};
  }
  SCALEMM_ASSIGN(std::vector<Shape> all,
                 options.shapes ? readShapes(*options.shapes)
                 : options.draw ? drawShapes(*options.draw, options.seed)
                                : defaultShapes());
  std::set<std::string> known, wanted;
  for (const Shape &shape : all)
    known.insert(StringRef(shape.group).lower());
  for (StringRef group : options.groups)
    if (!known.contains(*wanted.insert(group.lower()).first))
      return makeError("no shape is in the group '{0}'; the groups are {1}",
                       group, llvm::join(known, ", "));
  std::erase_if(all, [&](const Shape &shape) {
    return !wanted.empty() && !wanted.contains(StringRef(shape.group).lower());
  });
  return all;
}

static Expected<std::vector<Pair>> choosePairs(const BenchOptions &options,
                                               Arch arch) {
  if (options.a || options.b) {
    SCALEMM_ASSIGN(Problem problem,
                   parseGemmOptions({.a = options.a, .b = options.b}));
    SCALEMM_TRY(placeScales(problem.a, problem.b, arch).takeError());
    return std::vector<Pair>{{problem.a, problem.b}};
  }
  std::vector<Pair> pairs;
  for (const auto &[a, b] : standardPairs()) {
    std::optional<Placement> sites =
        llvm::expectedToOptional(placeScales(a, b, arch));
    // Scales that vary along K leave no fast mode to compare.
    if (sites && (!options.fastAccum ||
                  (sites->a == Site::Epilogue && sites->b == Site::Epilogue)))
      pairs.emplace_back(a, b);
  }
  return pairs;
}

/// The problem that the options state for a pair, with no sizes.
static Expected<Problem> problemOf(const BenchOptions &options,
                                   const std::string &a, const std::string &b) {
  SCALEMM_ASSIGN(Problem problem,
                 parseGemmOptions({.a = a,
                                   .b = b,
                                   .mnMajor = options.mnMajor,
                                   .fastAccum = options.fastAccum,
                                   .form = options.form}));
  if (isGated(problem))
    problem.activation = Activation::Silu;
  return problem;
}

/// A report with the options that shape its cases, and nothing else yet.
static Expected<Report> settingsOf(const BenchOptions &options) {
  SCALEMM_ASSIGN(Problem problem, problemOf(options, "mxfp8", "mxfp8"));
  Report report;
  report.fastAccum = options.fastAccum;
  report.mnMajor = StringRef(options.mnMajor.value_or("")).lower();
  if (problem.grouping != Grouping::None)
    report.grouping = toString(problem.grouping);
  report.plainScales = options.plainScales || cutOf(problem) == Cut::K;
  if (isGated(problem))
    report.gate = toString(problem.gate.layout);
  if (problem.quantizedOutput)
    report.quantizedOutput = toString(*problem.quantizedOutput);
  return report;
}

/// cuBLASLt is timed on single products only.
static bool hasPeer(const BenchOptions &options, const Report &report) {
  return !options.noPeer && report.grouping.empty() && report.gate.empty() &&
         report.quantizedOutput.empty();
}

/// With no offsets yet. The options must have passed `settingsOf`.
static Case caseOf(const BenchOptions &options, const Result &result) {
  const Shape &shape = result.shape;
  Case test;
  test.m = shape.m;
  Problem &problem = test.problem =
      llvm::cantFail(problemOf(options, result.a, result.b));
  problem.n = shape.n;
  problem.k = shape.k;
  problem.groups = shape.g;
  problem.expectedM = roundedExpectedM(problem, shape.m);
  if (problem.grouping != Grouping::None) {
    // As an expert layer holds its scales.
    test.aScale.columnMajor = problem.a.scaling == Scaling::Block1x128;
    if (hasNarrowScales(problem.b) && !options.plainScales &&
        cutOf(problem) != Cut::K)
      problem.b.scaleLayout = ScaleLayout::Swizzled;
    return test;
  }
  useCublasLayout(test);
  if (options.plainScales)
    problem.a.scaleLayout = problem.b.scaleLayout = ScaleLayout::Plain;
  return test;
}

/// Shares out all of a legal case's rows, columns or K.
static Case routed(Case test) {
  const Problem &problem = test.problem;
  int64_t count = cutExtent(test);
  // M counts the rows in use, and each group has room for several shares.
  if (problem.grouping == Grouping::Masked)
    test.m = std::min<int64_t>(
        count, llvm::alignTo(4 * count / problem.groups + 32, 128));
  test.offsets = routeAtRandom(test, count, test.seed);
  return test;
}

/// Lists the schedules to time, each once, but the tuned one even if it is the
/// default.
static void enterSchedules(const BenchOptions &options, const Problem &problem,
                           const DeviceInfo &gpu, Result &result) {
  Target target = targetOf(gpu);
  std::vector<Timing> &timings = result.timings;
  Expected<ScheduleRange> usual = defaultSchedule(problem, target);
  if (!usual) {
    timings.push_back({.kind = kind::chosen.str(),
                       .error = llvm::toString(usual.takeError())});
    result.finished = true;
    return;
  }
  std::vector<Schedule> ranked = llvm::cantFail(rankSchedules(problem, target));
  std::set<Schedule> entered;
  auto enter = [&](StringRef kind, const Schedule &schedule) {
    auto place = llvm::find(ranked, schedule);
    if (entered.insert(schedule).second || kind == kind::tuned)
      timings.push_back(
          {kind.str(), toString(schedule),
           place == ranked.end() ? 0 : place - ranked.begin() + 1});
  };
  enter(kind::chosen, usual->schedule);
  if (std::vector<Schedule> tuned =
          tunedSchedules(problem, target, gpu.name, usual->schedule);
      !tuned.empty())
    enter(kind::tuned, tuned.back());
  for (const Schedule &best : llvm::ArrayRef(ranked).take_front(options.top))
    enter(kind::schedule, best);
  // The better a schedule ranks, the more it matters that the model is right.
  std::mt19937_64 random(result.shape.m + problem.n * problem.k);
  size_t reach = ranked.size() / 4;
  size_t wanted = std::min<size_t>(entered.size() + options.explore, reach);
  while (entered.size() < wanted)
    enter(kind::schedule, ranked[drawLogUniform(random, reach) - 1]);
  for (const std::string &request : options.schedules) {
    if (Expected<Schedule> schedule = selectSchedule(problem, target, request))
      enter(kind::schedule, *schedule);
    else
      timings.push_back(
          {.kind = kind::schedule.str(),
           .schedule = llvm::json::fixUTF8(request),
           .error = llvm::json::fixUTF8(llvm::toString(schedule.takeError()))});
  }
  if (result.shape.m <=
      decodeRows * (cutOf(problem) == Cut::M ? problem.groups : 1))
    timings.push_back({kind::readFloor.str()});
}

static Expected<Report> planReport(const BenchOptions &options,
                                   const std::vector<Shape> &shapes,
                                   const DeviceInfo &gpu) {
  SCALEMM_ASSIGN(std::vector<Pair> pairs, choosePairs(options, gpu.arch));
  SCALEMM_ASSIGN(const Assembler *assembler, findAssembler(gpu.arch));
  SCALEMM_ASSIGN(Report report, settingsOf(options));
  report.gpu = gpu.name;
  report.arch = toString(gpu.arch);
  report.compiler = compilerBuildId();
  report.assembler = assembler->version;
  if (hasPeer(options, report)) {
    SCALEMM_ASSIGN(std::string peer, describeCublasLt());
    report.cublasLt = StringRef(peer).split(',').first.str();
  }
  for (const auto &[a, b] : pairs)
    for (Shape shape : shapes) {
      // cuBLASLt takes such scales only in rows of whole 16 bytes.
      if (options.draw && a.scaling == Scaling::Block1x128)
        shape.m = llvm::alignTo(shape.m, 4);
      report.results.push_back({shape, toString(a), toString(b)});
    }
  llvm::parallelForEach(report.results, [&](Result &result) {
    enterSchedules(options, caseOf(options, result).problem, gpu, result);
  });
  return report;
}

/// Fills the cache on all cores, so that timing never waits for the compiler.
static void compileAll(const BenchOptions &options, Report &report,
                       Target target) {
  std::vector<std::pair<Problem, Timing *>> kernels;
  for (Result &result : report.results)
    for (Timing &timing : result.timings)
      if (timing.isOurs() && timing.error.empty())
        kernels.emplace_back(caseOf(options, result).problem, &timing);
  std::atomic<int> done = 0;
  llvm::parallelFor(0, kernels.size(), [&](size_t i) {
    auto [problem, timing] = kernels[i];
    if (auto binary = buildScheduled(problem, target, timing->schedule)) {
      AssemblyReport assembly = readAssemblyLog(binary->assembly.log);
      timing->registers = assembly.registers;
      timing->spillBytes = assembly.spillBytes;
      timing->warnings = assembly.notes;
    } else {
      timing->error = llvm::toString(binary.takeError());
    }
    progress(formatv("compiled {0} of {1} kernels", ++done, kernels.size()));
  });
}

static std::string render(const Report &report, const BenchOptions &options) {
  return options.json ? formatv("{0}\n", toJSON(report)).str()
                      : formatTable(report);
}

/// Where results gather until the run ends, so that a killed one loses few.
static Text partialPath(const Text &output) {
  if (!output || isStandardOutput(output) ||
      StringRef(*output).starts_with("/dev/"))
    return std::nullopt;
  return *output + ".partial";
}

/// A run with failures still has a report, but that is not worth an earlier
/// one if it has no time at all, and never worth the list of shapes.
static llvm::Error deliver(const BenchOptions &options, const Report &report) {
  namespace fs = llvm::sys::fs;
  int timed = 0, failures = 0;
  for (const Result &result : report.results)
    for (const Timing &timing : result.timings)
      (timing.error.empty() ? timed : failures) += timing.isOurs();
  Text partial = partialPath(options.output);
  std::string output = options.output.value_or("-");
  uint64_t size = 0;
  bool kept = failures && partial && !fs::file_size(output, size) && size &&
              (!timed || fs::equivalent(output, options.shapes.value_or("")));
  SCALEMM_TRY(
      writeOutput(kept ? partial : options.output, {render(report, options)}));
  if (partial && !kept)
    SCALEMM_TRY(llvm::errorCodeToError(fs::remove(*partial)));
  if (partial)
    SCALEMM_TRY(print(formatTable(report)));
  if (kept)
    note(formatv("{0} is as it was, and the report is in {0}.partial", output));
  if (failures)
    return makeError("{0} of scalemm's kernels gave no time; the report says "
                     "why",
                     failures);
  return llvm::Error::success();
}

static llvm::Error measureAll(const BenchOptions &options, Device &gpu,
                              Report &report) {
  SCALEMM_ASSIGN(Harness harness, Harness::create(gpu));
  SCALEMM_ASSIGN(std::unique_ptr<Timer> timer, Timer::create());
  std::unique_ptr<CublasLt> peer;
  if (hasPeer(options, report)) {
    SCALEMM_ASSIGN(peer, CublasLt::create(gpu));
  }
  Rig rig = {harness,
             *timer,
             peer.get(),
             static_cast<size_t>(options.heuristics),
             static_cast<int>(options.rounds),
             static_cast<double>(options.sampleMicroseconds),
             options.timeout,
             [&] {
               note("a kernel faulted or hung; carrying on in a new process");
               restart(toJSON(report));
             }};
  for (auto [index, result] : llvm::enumerate(report.results)) {
    if (result.finished)
      continue;
    if (Text partial = partialPath(options.output))
      SCALEMM_TRY(writeOutput(partial, {render(report, options)}));
    progress(formatv("{0} of {1}: {2} x {3} at {4}x{5}x{6}", index + 1,
                     report.results.size(), result.a, result.b, result.shape.m,
                     result.shape.n, result.shape.k));
    measure(rig, routed(caseOf(options, result)), result);
  }
  return llvm::Error::success();
}

static llvm::Error benchOverhead(const BenchOptions &options,
                                 const std::vector<Shape> &shapes,
                                 Device &gpu) {
  SCALEMM_ASSIGN(std::vector<Pair> pairs,
                 choosePairs(options, gpu.info().arch));
  SCALEMM_TRY(settingsOf(options).takeError());
  std::vector<Case> cases;
  for (const auto &[a, b] : pairs)
    for (const Shape &shape : shapes)
      cases.push_back(caseOf(options, {shape, toString(a), toString(b)}));
  SCALEMM_ASSIGN(Overhead overhead,
                 measureOverhead(gpu, cases, options.rounds, options.timeout));
  std::string table = formatTable(overhead);
  SCALEMM_TRY(writeOutput(
      options.output,
      {options.json ? formatv("{0}\n", toJSON(overhead)).str() : table}));
  return partialPath(options.output) ? print(table) : llvm::Error::success();
}

static std::string formatShapes(const std::vector<Shape> &shapes) {
  bool grouped = llvm::any_of(shapes, [](const Shape &each) { return each.g; });
  std::string text = grouped ? "group,m,n,k,g\n" : "group,m,n,k\n";
  for (const auto &[group, m, n, k, g] : shapes)
    text += formatv("\"{0}\",{1},{2},{3}{4}\n",
                    llvm::join(llvm::split(group, '"'), "\"\""), m, n, k,
                    g ? "," + std::to_string(g) : "");
  return text;
}

llvm::Error benchCommand(const BenchOptions &options) {
  if (options.output && llvm::sys::fs::is_directory(*options.output))
    return makeError("-o is the folder {0}; name a file", *options.output);
  SCALEMM_ASSIGN(llvm::json::Value notes, restartNotes());
  bool fresh = notes.getAsNull().has_value();
  std::vector<Shape> shapes;
  if (fresh) {
    SCALEMM_ASSIGN(shapes, chooseShapes(options));
  }
  for (Shape &shape : shapes)
    shape.g = shape.g ? shape.g : options.form.groups.value_or(0);
  if (options.list)
    return writeOutput(options.output, {formatShapes(shapes)});
  std::optional<Arch> arch;
  SCALEMM_TRY(parseOption("--arch", options.arch, parseArch, arch));
  Expected<std::unique_ptr<Device>> gpu = openFirstGpu(arch);
  if (!gpu)
    return makeError("bench needs a GPU: {0}", llvm::toString(gpu.takeError()));

  if (options.overhead)
    return benchOverhead(options, shapes, **gpu);

  Report report;
  if (fresh) {
    SCALEMM_ASSIGN(report, planReport(options, shapes, (*gpu)->info()));
    compileAll(options, report, targetOf((*gpu)->info()));
  } else if (llvm::json::Path::Root root; !fromJSON(notes, report, root)) {
    return root.getError();
  }
  SCALEMM_TRY(measureAll(options, **gpu, report));
  return deliver(options, report);
}

} // namespace scalemm::cli
