// The commands, and their options as the user typed them.

#ifndef SCALEMM_TOOLS_SCALEMM_COMMON_COMMANDS_H
#define SCALEMM_TOOLS_SCALEMM_COMMON_COMMANDS_H

#include "llvm/Support/Error.h"

#include <optional>
#include <string>
#include <vector>

namespace scalemm::cli {

using Text = std::optional<std::string>;
using Number = std::optional<int64_t>;

struct DeviceOptions {
  std::string device = "auto";
  Text arch;
  Number simulatedSms;
  Number simulatorSeed;
};

/// Groups, the gate and a quantised output.
struct FormOptions {
  Text grouping = {}, gate = {}, quantizeOutput = {};
  Number groups = {};
  std::optional<float> gateLimit = {}, gateSlope = {}, gateOffset = {};

  bool operator==(const FormOptions &) const = default;
};

/// What `compile` and `run` both say about a problem.
struct GemmOptions {
  Text a = {}, b = {}, out = {}, scaleLayout = {}, schedule = {};
  Text mnMajor = {}, activation = {}, function = {};
  bool fastAccum = false;
  FormOptions form = {};
};

/// The rest of a problem but its sizes, which `run` reads from its tensors.
struct EpilogueOptions {
  Text bias, c, globalScale, scaleType;
  bool zeroPoints = false;
  bool deviceAlpha = false;
  bool resultScale = false;
  bool outputGlobalScale = false;
};

struct CompileOptions {
  Text file;
  Text arch;
  GemmOptions gemm;
  Number m, n, k;
  EpilogueOptions epilogue;
  Text emit;
  bool explain = false;
  Text output;
};

struct RunOptions {
  std::string input;
  std::string output;
  GemmOptions gemm;
  DeviceOptions device;
  float alpha = 1;
  std::optional<float> beta;
  Text kernel, checkpoint, layer, layout;
  Number expert;
};

struct LayersOptions {
  std::string checkpoint;
  Text layout;
  bool json = false;
};

struct QuantizeOptions {
  std::string input;
  std::string output;
  Text to, rounding, scaleLayout;
  bool transpose = false;
  bool noGlobalScale = false;
  bool zeroPoints = false;
  std::vector<std::string> include, exclude;
  DeviceOptions device;
};

struct CheckOptions {
  DeviceOptions device;
  Number cases;
  int64_t first = 0;
  int64_t seed = 1;
  Text a, b, schedule;
  Number m, n, k;
  FormOptions form;
  bool simple = false;
  bool large = false;
  bool forbidSpills = false;
  bool quantize = false;
  bool experts = false;
  bool verbose = false;
  int64_t timeout = 10;
};

struct BenchOptions {
  Text arch;
  Text shapes;
  Number draw;
  int64_t seed = 1;
  bool list = false;
  std::vector<std::string> groups;
  Number m, n, k;
  Text a, b;
  bool fastAccum = false;
  bool plainScales = false;
  Text mnMajor;
  FormOptions form;
  int64_t rounds = 5;
  int64_t sampleMicroseconds = 5000;
  std::vector<std::string> schedules;
  int64_t top = 0;
  int64_t explore = 0;
  int64_t heuristics = 6;
  bool noPeer = false;
  bool overhead = false;
  bool quantize = false;
  bool json = false;
  Text output;
  int64_t timeout = 10;
};

struct ReportOptions {
  DeviceOptions device;
  std::vector<std::string> only;
  Number cases;
  int64_t seed = 1;
  Text shapes, output;
  int64_t timeout = 180;
  /// How many of the process's last arguments are scalemm's own.
  size_t words = 0;
};

/// A model's layers: one kind of problem in one or more sizes.
struct ModelOptions {
  GemmOptions gemm;
  EpilogueOptions epilogue;
  Text shapes;
  Number n, k;
};

struct TuneOptions {
  ModelOptions model;
  Number m;
  float seconds = 30;
  bool again = false;
};

struct WarmOptions {
  ModelOptions model;
  Text arch;
  Number multiprocessors;
};

llvm::Error compileCommand(const CompileOptions &options);
llvm::Error runCommand(const RunOptions &options);
llvm::Error quantizeCommand(const QuantizeOptions &options);
llvm::Error layersCommand(const LayersOptions &options);
llvm::Error checkCommand(const CheckOptions &options);
llvm::Error benchCommand(const BenchOptions &options);
llvm::Error checkQuantizersCommand(const CheckOptions &options);
llvm::Error checkExpertsCommand(const CheckOptions &options);
llvm::Error reportCommand(const ReportOptions &options);
llvm::Error benchQuantizersCommand(const BenchOptions &options);
llvm::Error tuneCommand(const TuneOptions &options);
llvm::Error pairsCommand();
llvm::Error infoCommand();
llvm::Error cacheWarmCommand(const WarmOptions &options);
llvm::Error cacheListCommand();
llvm::Error cacheClearCommand();

/// The cache's line in `info`.
llvm::Expected<std::string> describeCache();

} // namespace scalemm::cli

#endif // SCALEMM_TOOLS_SCALEMM_COMMON_COMMANDS_H
