// The command line's grammar. No other source file sees CLI11.

#include "compiler/problem/Formats.h"
#include "tools/scalemm/Subcommand.h"
#include "tools/scalemm/common/Commands.h"
#include "tools/scalemm/common/Terminal.h"

#include <cstdio>

using namespace scalemm::cli;

constexpr const char *scheduleHelp =
    "Schedule fields to insist on, as in tile=128x128,stages=4";
constexpr const char *mnMajorHelp =
    "a, b or both: operands whose bytes are stored transposed";

template <typename Options>
static void addPair(Command &command, Options &options) {
  command.text("--a", options.a, "OPERAND",
               "A [M,K], as ELEMENT:SCALING, or bf16, f16, mxfp8, mxfp6, mxfp4 "
               "or nvfp4");
  command.text("--b", options.b, "OPERAND",
               "B [N,K], likewise, or int4:1x128; not bf16 or f16");
}

static void addForm(Command &command, FormOptions &options) {
  command.text("--grouping", options.grouping, "NAME",
               "none, rows, columns, k, batched, masked, row_ids or routed");
  command.number("--groups", options.groups, 1, "How many groups there are");
  CLI::Option *gate = command.text(
      "--gate", options.gate, "LAYOUT",
      "none, halves or interleaved: D is act(gate) * up, with N/2 columns");
  command
      .real("--gate-limit", options.gateLimit,
            "Clamps the gate from above, and up on both sides")
      ->needs(gate);
  command
      .real("--gate-slope", options.gateSlope,
            "The activation is act(X * gate) / X")
      ->needs(gate);
  command.real("--gate-offset", options.gateOffset, "Is added to up")
      ->needs(gate);
  command.text("--quantize-output", options.quantizeOutput, "FORMAT",
               "none, or write D as e4m3:1x128, mxfp8, mxfp4 or nvfp4");
}

static void addGemm(Command &command, GemmOptions &options) {
  addPair(command, options);
  command.text("--out", options.out, "TYPE",
               "bf16 (default), f16, f32, e4m3 or e5m2");
  command.text("--scale-layout", options.scaleLayout, "LAYOUT",
               "plain (default) or swizzled, for mx and nv scales");
  command.text("--activation", options.activation, "NAME",
               "relu, gelu, gelu_tanh or silu");
  command.text("--function", options.function, "FILE",
               "Apply this .cu or .mlir function to each output");
  command.text("--mn-major", options.mnMajor, "SIDE", mnMajorHelp);
  command.flag("--fast-accum", options.fastAccum,
               "Sum all of K in SM90's short accumulator; lossy");
  addForm(command, options.form);
}

static void addEpilogue(Command &command, EpilogueOptions &options) {
  command.text("--bias", options.bias, "TYPE", "Add N values of this type");
  command.text("--c", options.c, "TYPE", "Add beta * C, of this type");
  command.flag("--device-alpha", options.deviceAlpha,
               "Also multiply by an f32 in device memory");
  command.flag("--result-scale", options.resultScale,
               "Multiply FP8 output by an f32 in device memory");
  command.text("--global-scale", options.globalScale, "SIDE",
               "a, b or both: nv operands that have a global scale");
  command.flag("--out-global-scale", options.outputGlobalScale,
               "An nvfp4 output is given a global scale");
  command.text(
      "--scale-type", options.scaleType, "TYPE",
      "bf16, f16 or f32, for int4 (default: f16 beside f16, else bf16)");
  command.flag("--zero-points", options.zeroPoints, "int4 has zero points");
}

static void addModel(Command &command, ModelOptions &options,
                     const char *shapesHelp) {
  addGemm(command, options.gemm);
  addEpilogue(command, options.epilogue);
  CLI::Option *shapes =
      command.text("--shapes", options.shapes, "FILE.csv", shapesHelp);
  command.number("--n", options.n, 1, "Rows of B")->excludes(shapes);
  command.number("--k", options.k, 1, "Elements in a row of A or B")
      ->excludes(shapes);
}

static void addDevice(Command &command, DeviceOptions &options) {
  command.text("--device", options.device, "DEVICE",
               "auto (default), gpu or sim");
  command.text("--arch", options.arch, "ARCH", scalemm::listArchs());
  command.number("--sim-sms", options.simulatedSms, 1,
                 "The simulator's number of SMs", 256);
  command.number("--sim-seed", options.simulatorSeed, 0,
                 "Orders the simulator's warps and completions");
}

static void addCompile(CLI::App &app) {
  Command command(app, "compile", "Compile a GEMM; needs no GPU",
                  "scalemm compile --arch sm_100a --a nvfp4 --b nvfp4 --n 7168 "
                  "--k 2048 --emit cubin -o gemm.cubin");
  CompileOptions &options = command.runs(compileCommand);
  command.text("file", options.file, "FILE.mlir",
               "An smm.gemm, in place of the options that describe a problem");
  command.text("--arch", options.arch, "ARCH", scalemm::listArchs());
  addGemm(command, options.gemm);
  command.text("--schedule", options.gemm.schedule, "TEXT", scheduleHelp);
  command.number("--m", options.m, 1,
                 "The M to optimise for; the kernel is right for every M");
  command.number("--n", options.n, 0, "Rows of B");
  command.number("--k", options.k, 0, "Elements in a row of A or B");
  addEpilogue(command, options.epilogue);
  command.text("--emit", options.emit, "STAGE",
               "mlir, tile, nvvm, ptx (default), cubin or kernel");
  command.flag("--explain", options.explain,
               "Show the schedule, why it was chosen and its resources");
  command.text("-o,--output", options.output, "FILE",
               "In place of standard output");
}

static CLI::Option *addLayout(Command &command, Text &layout) {
  return command.text(
      "--layout", layout, "LAYOUT",
      "plain, swizzled or comfyui, if the checkpoint does not tell");
}

static void addRun(CLI::App &app) {
  Command command(app, "run", "Multiply the tensors of a safetensors file",
                  "scalemm run in.safetensors -o out.safetensors --a "
                  "e4m3:1x128 --b e4m3:128x128");
  RunOptions &options = command.runs(runCommand);
  command
      .text("input", options.input, "FILE",
            "Holds a, a_scale, b and b_scale, and perhaps a_global_scale, "
            "b_global_scale, bias, c and offsets")
      ->required();
  command
      .text("-o,--output", options.output, "FILE",
            "Gets the tensor d, and d_scale if it is quantised")
      ->required();
  addGemm(command, options.gemm);
  command.text("--schedule", options.gemm.schedule, "TEXT", scheduleHelp);
  command
      .text("--kernel", options.kernel, "FILE",
            "Run what `compile --emit kernel` wrote, and compile nothing")
      ->excludes("--schedule");
  command.real("--alpha", options.alpha, "Multiplies the product (default 1)");
  command.real("--beta", options.beta, "Multiplies c, which needs it");
  CLI::Option *checkpoint =
      command.text("--checkpoint", options.checkpoint, "PATH",
                   "Take b and the bias from here; a may be bf16, f16 or f32");
  checkpoint->needs(command
                        .text("--layer", options.layer, "NAME",
                              "As `scalemm layers` lists it")
                        ->needs(checkpoint));
  command.number("--expert", options.expert, 0, "For a layer with experts")
      ->needs(checkpoint);
  addLayout(command, options.layout)->needs(checkpoint);
  addDevice(command, options.device);
}

static void addLayers(CLI::App &app) {
  Command command(app, "layers", "List a checkpoint's quantised layers",
                  "scalemm layers DeepSeek-V3/ --json");
  LayersOptions &options = command.runs(layersCommand);
  command
      .text("checkpoint", options.checkpoint, "PATH",
            "A safetensors file, an index of shards, or a folder")
      ->required();
  addLayout(command, options.layout);
  command.flag("--json", options.json, "JSON in place of the table");
}

static void addQuantize(CLI::App &app) {
  Command command(app, "quantize",
                  "Quantise the 2-D tensors of a safetensors file",
                  "scalemm quantize model.safetensors -o nvfp4.safetensors "
                  "--to nvfp4 --exclude '*embed*'");
  QuantizeOptions &options = command.runs(quantizeCommand);
  command
      .text("input", options.input, "FILE", "Holds BF16, F16 or F32 tensors")
      ->required();
  command
      .text("-o,--output", options.output, "FILE",
            "Gets NAME, NAME_scale and, for nv, NAME_global_scale")
      ->required();
  command
      .text("--to", options.to, "OPERAND",
            "ELEMENT:SCALING, or mxfp8, mxfp6, mxfp4 or nvfp4")
      ->required();
  command.text("--rounding", options.rounding, "MODE",
               "floor (default), ceil, even or rceil, for mx scales");
  command.flag("--transpose", options.transpose,
               "Quantise and store each tensor's transpose");
  command.flag("--no-global-scale", options.noGlobalScale,
               "One level of nv scales, not two");
  command.flag("--zero-points", options.zeroPoints,
               "Give each int4 group a zero point, in NAME_zero");
  command.text("--scale-layout", options.scaleLayout, "LAYOUT",
               "plain (default) or swizzled, for mx and nv scales");
  command
      .list("--include", options.include, "GLOB",
            "Quantise only these names; may be repeated")
      ->allow_extra_args(false);
  command
      .list("--exclude", options.exclude, "GLOB",
            "Copy these names as they are; may be repeated")
      ->allow_extra_args(false);
  command.text(
      "--device", options.device.device, "DEVICE",
      "auto (default), which is a GPU or else the host; gpu, host or sim");
  command.text("--arch", options.device.arch, "ARCH", scalemm::listArchs());
}

static void addCheck(CLI::App &app) {
  Command command(app, "check",
                  "Compare random GEMMs and schedules with a float64 reference",
                  "scalemm check --cases 500 --seed 7");
  auto &options = command.runs<CheckOptions>([](const CheckOptions &given) {
    return given.quantize  ? checkQuantizersCommand(given)
           : given.experts ? checkExpertsCommand(given)
                           : checkCommand(given);
  });
  addDevice(command, options.device);
  command.number("--cases", options.cases, 1,
                 "Default: 200 on a GPU, 20 on the simulator, 4 with --large");
  command.number("--first", options.first, 0, "The first case's number");
  command.number("--seed", options.seed, 0, "Decides the cases (default 1)");
  addPair(command, options);
  CLI::Option *large =
      command.flag("--large", options.large,
                   "Tensors over 4 GiB; needs a GPU, except with --quantize");
  command.number("--m", options.m, 0, "Fix M")->excludes(large);
  command.number("--n", options.n, 1, "Fix N")->excludes(large);
  command.number("--k", options.k, 1, "Fix K")->excludes(large);
  addForm(command, options.form);
  command.text("--schedule", options.schedule, "TEXT", scheduleHelp);
  command.flag("--simple", options.simple,
               "Dense tensors and bf16 output; draw no epilogue or groups");
  command.flag("--forbid-spills", options.forbidSpills,
               "Also fail kernels that spill or draw a warning from ptxas");
  command.flag("-v,--verbose", options.verbose, "Print passing cases too");
  command.number("--timeout", options.timeout, 1,
                 "Seconds before a GPU kernel counts as hung (default 10)");
  command
      .flag("--quantize", options.quantize,
            "Compare the quantisers with the host's, byte for byte, instead")
      ->excludes("--a", "--b", "--m", "--n", "--k", "--schedule", "--simple",
                 "--grouping", "--groups", "--gate", "--quantize-output");
  command
      .flag("--experts", options.experts,
            "Compare whole layers of experts with float64, instead")
      ->excludes("--a", "--b", "--m", "--n", "--k", "--schedule", "--simple",
                 "--grouping", "--groups", "--gate", "--quantize-output",
                 "--quantize", "--large", "--forbid-spills");
}

static void addReport(CLI::App &app, int argc) {
  Command command(app, "report",
                  "Check and time every kind of kernel, for a bug report",
                  "scalemm report -o report.md");
  ReportOptions &options = command.runs(reportCommand);
  options.words = argc - 1;
  addDevice(command, options.device);
  command
      .list("--only", options.only, "PART",
            "pairs, mixed, weight-only, int4, groups, epilogues, quantizers, "
            "experts or times")
      ->delimiter(',');
  command.number("--cases", options.cases, 1,
                 "For each kind of GEMM: 8 on a GPU, 4 on the simulator");
  command.number("--seed", options.seed, 0, "Decides the cases (default 1)");
  command.text("--shapes", options.shapes, "FILE.csv",
               "Columns m, n and k, to time in place of three usual shapes");
  command.number("--timeout", options.timeout, 1,
                 "Seconds before one kind's process is ended (default 180)");
  command.text("-o,--output", options.output, "FILE",
               "In place of standard output");
}

static void addBench(CLI::App &app) {
  Command command(app, "bench", "Time GEMMs beside cuBLASLt; needs a GPU",
                  "scalemm bench --group large --a e4m3:row --b e4m3:row");
  auto &options = command.runs<BenchOptions>([](const BenchOptions &given) {
    return given.quantize ? benchQuantizersCommand(given) : benchCommand(given);
  });
  CLI::Option *shapes = command.text(
      "--shapes", options.shapes, "FILE.csv",
      "Columns m, n, k and perhaps group and g; default: a built-in list");
  CLI::Option *draw = command.number(
      "--draw", options.draw, 1,
      "Draw N shapes: layers of public models, with any M", 100000);
  draw->excludes(shapes);
  command.number("--seed", options.seed, 0, "Of that draw (default 1)")
      ->needs(draw);
  CLI::Option *groups = command.list("--group", options.groups, "NAME",
                                     "Only these groups of shapes");
  groups->delimiter(',');
  command.number("--m", options.m, 1, "With --n and --k: time one shape")
      ->excludes(shapes, draw, groups);
  command.number("--n", options.n, 1, "Rows of B");
  command.number("--k", options.k, 1, "Elements in a row of A or B");
  addPair(command, options);
  command.text("--arch", options.arch, "ARCH",
               "Another target that runs on this GPU");
  command.flag("--fast-accum", options.fastAccum, "On both sides");
  command.flag("--plain-scales", options.plainScales,
               "mx and nv scales as checkpoints have them, not swizzled");
  command.text("--mn-major", options.mnMajor, "SIDE", mnMajorHelp);
  addForm(command, options.form);
  command.number("--rounds", options.rounds, 1,
                 "Samples for each kernel (default 5)", 1000);
  command.number("--sample-us", options.sampleMicroseconds, 100,
                 "About how long each sample is (default 5000)", 100000);
  command.list("--schedule", options.schedules, "TEXT",
               "Also time this schedule; may be repeated");
  command.number("--top", options.top, 0,
                 "Also time the N schedules that rank best");
  command.number("--explore", options.explore, 0,
                 "Also time N at random, for fitting the cost model");
  command.number("--heuristics", options.heuristics, 1,
                 "Time cuBLASLt's first N heuristics (default 6)", 6);
  command.flag("--no-peer", options.noPeer, "Leave out cuBLASLt");
  command.flag("--json", options.json, "Every timing, as JSON");
  command
      .flag("--list", options.list, "Time nothing, and list the shapes as CSV")
      ->excludes("--json");
  command.text("-o,--output", options.output, "FILE",
               "Gets the report; the table is still printed");
  command.number("--timeout", options.timeout, 1,
                 "Seconds before a kernel counts as hung (default 10)");
  command
      .flag("--overhead", options.overhead,
            "Time the host instead: compiling, cache hits and launches")
      ->excludes("--schedule", "--top", "--explore", "--sample-us",
                 "--heuristics", "--list", "--no-peer", "--arch", "--grouping",
                 "--groups", "--gate", "--quantize-output");
  command
      .flag("--quantize", options.quantize,
            "Time the quantisers on --m by --k values, beside a device copy")
      ->excludes("--shapes", "--group", "--n", "--a", "--b", "--fast-accum",
                 "--top", "--no-peer", "--json", "--overhead", "--plain-scales",
                 "--mn-major", "--draw", "--explore", "--sample-us",
                 "--heuristics", "--list", "--arch", "--grouping", "--groups",
                 "--gate", "--quantize-output");
}

static void addTune(CLI::App &app) {
  Command command(
      app, "tune", "Time schedules and keep the fastest; needs a GPU",
      "scalemm tune --a e4m3:1x128 --b e4m3:128x128 --n 7168 --k 2048");
  TuneOptions &options = command.runs(tuneCommand);
  addModel(command, options.model, "Columns n, k and perhaps m");
  command.number("--m", options.m, 1, "Only this M; default: 11 powers of two")
      ->excludes("--shapes");
  command.real("--seconds", options.seconds,
               "The time for each N and K (default 30)");
  command.flag("--again", options.again, "Also tune what has been tuned");
}

static void addWarm(CLI::App &app) {
  Command command(app, "warm",
                  "Compile a model's layers for every M; needs no GPU",
                  "scalemm cache warm --shapes layers.csv --a e4m3:row --b "
                  "e4m3:row --arch sm_90a --sms 132");
  WarmOptions &options = command.runs(cacheWarmCommand);
  addModel(command, options.model, "Columns n and k");
  command.text("--arch", options.arch, "ARCH",
               "With --sms, the GPU to compile for; default: the one here");
  command.number("--sms", options.multiprocessors, 1,
                 "Its number of SMs, as `scalemm info` shows there", 1024);
}

static int run(int argc, char **argv) {
  CLI::App app("A compiler for scaled FP8, FP6, FP4 and INT4 GEMMs", "scalemm");
  app.set_version_flag("--version", SCALEMM_VERSION);
  keepFootersWhole(*app.get_formatter());
  app.footer("Example:\n  scalemm info");
  app.require_subcommand(0, 1);

  Command cache(app, "cache", "Warm, list or clear the kernels kept on disk",
                "scalemm cache list");
  cache.app->require_subcommand(1);
  addWarm(*cache.app);
  Command(*cache.app, "list", "List the cached kernels", "scalemm cache list")
      .runs(cacheListCommand);
  Command(*cache.app, "clear", "Remove the cached kernels",
          "scalemm cache clear")
      .runs(cacheClearCommand);
  for (auto add : {addCompile, addRun, addQuantize, addLayers, addCheck,
                   addBench, addTune})
    add(app);
  addReport(app, argc);
  Command(app, "pairs", "Show which operands multiply on which target",
          "scalemm pairs")
      .runs(pairsCommand);
  Command(app, "info", "Show what was found here, and what it allows",
          "scalemm info")
      .runs(infoCommand);

  constexpr int usageError = 2;
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError &error) {
    return app.exit(error) ? usageError : 0;
  }
  if (!app.get_subcommands().empty())
    return 0;
  std::fputs(app.help().c_str(), stderr);
  return usageError;
}

int main(int argc, char **argv) {
  try {
    return run(argc, argv);
  } catch (const std::bad_alloc &) {
    std::fputs("scalemm: error: out of memory\n", stderr);
  } catch (const std::exception &error) {
    note(llvm::Twine("error: ") + error.what());
  }
  return 1;
}
