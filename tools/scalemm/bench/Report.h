// A benchmark's results, as a table or as the JSON of docs/reference/files.md.

#ifndef SCALEMM_TOOLS_SCALEMM_BENCH_REPORT_H
#define SCALEMM_TOOLS_SCALEMM_BENCH_REPORT_H

#include "tools/scalemm/common/Shapes.h"
#include "llvm/Support/JSON.h"

namespace scalemm::cli {

/// What a timing is of.
namespace kind {
/// The schedule that scalemm picks by itself.
constexpr llvm::StringLiteral chosen = "default";
/// What the tuning file has for this GPU.
constexpr llvm::StringLiteral tuned = "tuned";
constexpr llvm::StringLiteral schedule = "schedule";
constexpr llvm::StringLiteral peer = "cublaslt";
constexpr llvm::StringLiteral readFloor = "read_floor";
} // namespace kind

struct Timing {
  std::string kind;
  std::string schedule = {};
  /// From 1, among the schedules or the peer's heuristics. 0 if it has none.
  int64_t rank = 0;
  int64_t registers = 0;
  int64_t spillBytes = 0;
  std::vector<std::string> warnings = {};
  /// Microseconds for each launch, one for each round.
  std::vector<double> samples = {};
  /// In tolerances.
  double worstError = 0;
  /// Why there are no samples.
  std::string error = {};

  bool isOurs() const {
    return kind == kind::chosen || kind == kind::tuned ||
           kind == kind::schedule;
  }
  std::optional<double> median() const;
};

/// One shape with one pair.
struct Result {
  Shape shape;
  std::string a;
  std::string b;
  int64_t rotatingBytes = 0;
  bool finished = false;
  /// The first is of kind `chosen`.
  std::vector<Timing> timings = {};
  /// cuBLASLt multiplied the operands' values as bf16.
  bool bf16Peer = false;
};

struct Report {
  std::string gpu;
  std::string arch;
  std::string compiler;
  std::string assembler;
  /// Empty with no peer.
  std::string cublasLt;
  bool fastAccum = false;
  std::vector<Result> results = {};
  /// One-byte scales are plain, not swizzled as cuBLASLt has them.
  bool plainScales = false;
  /// "a", "b", "both" or empty.
  std::string mnMajor = {};
  /// As their options name them, or empty for none.
  std::string grouping = {}, gate = {}, quantizedOutput = {};
};

llvm::json::Value toJSON(const Report &report);
bool fromJSON(const llvm::json::Value &value, Report &report,
              llvm::json::Path path);

std::string formatTable(const Report &report);

} // namespace scalemm::cli

#endif // SCALEMM_TOOLS_SCALEMM_BENCH_REPORT_H
