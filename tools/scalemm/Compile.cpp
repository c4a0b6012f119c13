#include "compiler/Compiler.h"
#include "compiler/problem/Formats.h"
#include "compiler/schedule/Select.h"
#include "runtime/jit/Build.h"
#include "runtime/jit/Export.h"
#include "tools/scalemm/common/Input.h"
#include "tools/scalemm/common/Options.h"
#include "tools/scalemm/common/Terminal.h"
#include "llvm/ADT/StringSwitch.h"

#include <unistd.h>

using llvm::Expected;
using llvm::StringRef;

namespace scalemm::cli {

static Expected<SourceGemm> readGemm(const CompileOptions &options) {
  const GemmOptions &gemm = options.gemm;
  const EpilogueOptions &epilogue = options.epilogue;
  if (gemm.a || gemm.b || gemm.out || gemm.scaleLayout || gemm.fastAccum ||
      gemm.mnMajor || gemm.activation || gemm.function ||
      epilogue.resultScale || options.n || options.k || epilogue.bias ||
      epilogue.c || epilogue.globalScale || epilogue.deviceAlpha ||
      epilogue.scaleType || epilogue.zeroPoints || epilogue.outputGlobalScale ||
      gemm.form != FormOptions())
    return makeError("{0} describes the problem, so only --arch, --m, "
                     "--schedule and the output options go with it",
                     *options.file);
  SCALEMM_ASSIGN(std::string source, readText(*options.file));
  return parseGemm(source, *options.file);
}

static Expected<SourceGemm> describeGemm(const CompileOptions &options) {
  SCALEMM_ASSIGN(Problem problem, parseGemmOptions(options.gemm));
  if (!options.n || !options.k)
    return makeError("{0} is missing; B is [N,K]", options.n ? "--k" : "--n");
  problem.n = *options.n;
  problem.k = *options.k;
  SCALEMM_TRY(parseEpilogueOptions(options.epilogue, problem));
  SourceGemm gemm;
  gemm.problem = problem;
  return gemm;
}

/// A file's own schedule stands, though it may be for another M or target.
static Expected<Schedule> scheduleFor(const CompileOptions &options,
                                      const SourceGemm &gemm, Target target) {
  Expected<Schedule> schedule = selectSchedule(
      gemm.problem, target, options.gemm.schedule.value_or(gemm.schedule));
  if (!options.file || options.gemm.schedule || gemm.schedule.empty())
    return schedule;
  std::string advice =
      *options.file + " gives a schedule, which --schedule '' drops";
  if (!schedule)
    return makeError("{0}\n{1}", llvm::toString(schedule.takeError()), advice);
  if (options.m)
    note("warning: " + advice + "; --m guides only the fields that it lacks");
  return schedule;
}

static std::string describeAssembly(const Assembly &assembly) {
  AssemblyReport report = readAssemblyLog(assembly.log);
  std::string text =
      llvm::formatv("assembled  {0} registers at entry, {1} bytes spilled\n",
                    report.registers, report.spillBytes);
  for (const std::string &warning : report.notes)
    text += "warning    " + warning + "\n";
  return text;
}

llvm::Error compileCommand(const CompileOptions &options) {
  std::string emit = StringRef(options.emit.value_or("ptx")).lower();
  auto stage = llvm::StringSwitch<std::optional<Stage>>(emit)
                   .Case("mlir", Stage::Smm)
                   .Case("tile", Stage::Tile)
                   .Case("nvvm", Stage::Nvvm)
                   .Case("ptx", Stage::Ptx)
                   .Default(std::nullopt);
  if (!stage && emit != "cubin" && emit != "kernel")
    return makeError("--emit is '{0}', expected mlir, tile, nvvm, ptx, cubin "
                     "or kernel",
                     emit);
  if (!stage && !options.output && ::isatty(STDOUT_FILENO))
    return makeError("a {0} is not text; name a file with -o", emit);

  SCALEMM_ASSIGN(SourceGemm gemm,
                 options.file ? readGemm(options) : describeGemm(options));
  SCALEMM_TRY(parseOption("--arch", options.arch, parseArch, gemm.arch));
  if (!gemm.arch)
    return makeError("--arch is missing; give {0}", listArchs());
  Target target = {*gemm.arch};
  Problem &problem = gemm.problem;
  problem.expectedM = options.m.value_or(problem.expectedM);
  SCALEMM_ASSIGN(Schedule schedule, scheduleFor(options, gemm, target));

  if (options.explain) {
    // The explanation is the result, unless a kernel takes standard output.
    bool emits = options.emit || options.output;
    SCALEMM_ASSIGN(KernelBinary binary, buildCubin(problem, target, schedule));
    std::string text = explainSchedule(problem, target, schedule) +
                       describeAssembly(binary.assembly);
    if (emits && options.output.value_or("-") == "-")
      std::fputs(text.c_str(), stderr);
    else
      SCALEMM_TRY(print(text));
    if (!emits)
      return llvm::Error::success();
  }
  if (stage) {
    SCALEMM_ASSIGN(Compiled compiled,
                   compile(problem, target, schedule, *stage));
    return writeOutput(options.output, {compiled.text});
  }
  SCALEMM_ASSIGN(KernelBinary binary, buildCubin(problem, target, schedule));
  if (emit == "cubin")
    return writeOutput(options.output, {binary.assembly.cubin});
  // The cache keeps no PTX.
  SCALEMM_ASSIGN(KernelBinary source, buildPtx(problem, target, schedule));
  binary.ptx = std::move(source.ptx);
  SCALEMM_ASSIGN(std::string file, encodeExport(problem, target.arch,
                                                toString(schedule), binary));
  return writeOutput(options.output, {file});
}

} // namespace scalemm::cli
