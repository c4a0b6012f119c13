#include "tools/scalemm/bench/Report.h"

#include "compiler/problem/Formats.h"
#include "runtime/harness/Benchmark.h"
#include "runtime/support/Text.h"
#include "tools/scalemm/common/Table.h"
#include "llvm/ADT/STLExtras.h"

#include <cmath>
#include <fmt/core.h>

using namespace llvm;

namespace scalemm::cli {

constexpr int reportVersion = 1;

using Figure = std::optional<double>;

Figure Timing::median() const {
  return samples.empty() ? std::nullopt : Figure(medianOf(samples));
}

namespace {

/// The times of one result that are compared.
struct Times {
  explicit Times(const Result &result) {
    for (const Timing &timing : result.timings) {
      Figure time = timing.median();
      if (!time)
        continue;
      if (timing.kind == kind::chosen)
        ours = time;
      if (timing.kind == kind::tuned)
        tuned = time;
      if (timing.kind == kind::readFloor)
        floor = time;
      if (timing.kind == kind::peer && timing.rank == 1)
        peer = time;
      if (timing.kind == kind::peer && (!bestPeer || time < bestPeer))
        bestPeer = time;
      if (timing.isOurs() && (!fastest || time < fastest->median()))
        fastest = &timing;
    }
  }

  Figure ours, tuned, peer, bestPeer, floor;
  const Timing *fastest = nullptr;
};

class GeometricMean {
public:
  void add(Figure value) {
    if (value) {
      logs += std::log(*value);
      ++count;
      least = std::min(*value, least.value_or(*value));
    }
  }
  Figure value() const {
    return count ? Figure(std::exp(logs / count)) : std::nullopt;
  }

  int count = 0;
  Figure least;

private:
  double logs = 0;
};

/// One group with one pair.
struct Summary {
  const Result *first;
  int shapes = 0;
  GeometricMean peer = {}, bestPeer = {}, floor = {}, fastest = {};
  GeometricMean tuned = {}, peerOverTuned = {};
};

} // namespace

static Figure ratio(Figure above, Figure below) {
  return above && below ? Figure(*above / *below) : std::nullopt;
}

static bool samePair(const Result &x, const Result &y) {
  return x.a == y.a && x.b == y.b;
}

static std::vector<Summary> summarise(const Report &report) {
  std::vector<Summary> summaries;
  for (const Result &result : report.results) {
    auto summary = find_if(summaries, [&](const Summary &s) {
      return samePair(*s.first, result) &&
             s.first->shape.group == result.shape.group;
    });
    if (summary == summaries.end())
      summary = summaries.insert(summaries.end(), {&result});
    Times times(result);
    ++summary->shapes;
    summary->peer.add(ratio(times.peer, times.ours));
    summary->bestPeer.add(ratio(times.bestPeer, times.ours));
    summary->floor.add(ratio(times.ours, times.floor));
    summary->tuned.add(ratio(times.ours, times.tuned));
    summary->peerOverTuned.add(ratio(times.peer, times.tuned));
    if (times.fastest)
      summary->fastest.add(ratio(times.ours, times.fastest->median()));
  }
  return summaries;
}

// llvm::json finds these by argument-dependent lookup.

static json::Value toJSON(const Timing &timing) {
  return json::Object{{"kind", timing.kind},
                      {"schedule", timing.schedule},
                      {"rank", timing.rank},
                      {"registers", timing.registers},
                      {"spill_bytes", timing.spillBytes},
                      {"warnings", timing.warnings},
                      {"us", timing.median()},
                      {"samples_us", timing.samples},
                      {"worst_error", timing.worstError},
                      {"error", timing.error}};
}

static bool fromJSON(const json::Value &value, Timing &timing,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("kind", timing.kind) &&
         object.map("schedule", timing.schedule) &&
         object.map("rank", timing.rank) &&
         object.map("registers", timing.registers) &&
         object.map("spill_bytes", timing.spillBytes) &&
         object.map("warnings", timing.warnings) &&
         object.map("samples_us", timing.samples) &&
         object.map("worst_error", timing.worstError) &&
         object.map("error", timing.error);
}

static json::Value toJSON(const Result &result) {
  return json::Object{{"group", result.shape.group},
                      {"m", result.shape.m},
                      {"n", result.shape.n},
                      {"k", result.shape.k},
                      {"g", result.shape.g},
                      {"a", result.a},
                      {"b", result.b},
                      {"rotating_bytes", result.rotatingBytes},
                      {"bf16_peer", result.bf16Peer},
                      {"finished", result.finished},
                      {"timings", result.timings}};
}

static bool fromJSON(const json::Value &value, Result &result,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("group", result.shape.group) &&
         object.map("m", result.shape.m) && object.map("n", result.shape.n) &&
         object.map("k", result.shape.k) &&
         object.mapOptional("g", result.shape.g) && object.map("a", result.a) &&
         object.map("b", result.b) &&
         object.map("rotating_bytes", result.rotatingBytes) &&
         object.map("bf16_peer", result.bf16Peer) &&
         object.map("finished", result.finished) &&
         object.map("timings", result.timings);
}

json::Value toJSON(const Report &report) {
  json::Array summaries;
  for (const Summary &summary : summarise(report))
    summaries.push_back(
        json::Object{{"group", summary.first->shape.group},
                     {"a", summary.first->a},
                     {"b", summary.first->b},
                     {"shapes", summary.shapes},
                     {"shapes_compared", summary.peer.count},
                     {"cublaslt_over_default", summary.peer.value()},
                     {"worst_cublaslt_over_default", summary.peer.least},
                     {"best_cublaslt_over_default", summary.bestPeer.value()},
                     {"default_over_read_floor", summary.floor.value()},
                     {"shapes_tuned", summary.tuned.count},
                     {"default_over_tuned", summary.tuned.value()},
                     {"cublaslt_over_tuned", summary.peerOverTuned.value()},
                     {"default_over_fastest", summary.fastest.value()}});
  return json::Object{{"version", reportVersion},
                      {"gpu", report.gpu},
                      {"arch", report.arch},
                      {"compiler", report.compiler},
                      {"ptxas", report.assembler},
                      {"cublaslt", report.cublasLt},
                      {"fast_accum", report.fastAccum},
                      {"plain_scales", report.plainScales},
                      {"mn_major", report.mnMajor},
                      {"grouping", report.grouping},
                      {"gate", report.gate},
                      {"quantized_output", report.quantizedOutput},
                      {"results", report.results},
                      {"summary", std::move(summaries)}};
}

bool fromJSON(const json::Value &value, Report &report, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("gpu", report.gpu) &&
         object.map("arch", report.arch) &&
         object.map("compiler", report.compiler) &&
         object.map("ptxas", report.assembler) &&
         object.map("cublaslt", report.cublasLt) &&
         object.map("fast_accum", report.fastAccum) &&
         object.map("plain_scales", report.plainScales) &&
         object.map("mn_major", report.mnMajor) &&
         object.mapOptional("grouping", report.grouping) &&
         object.mapOptional("gate", report.gate) &&
         object.mapOptional("quantized_output", report.quantizedOutput) &&
         object.map("results", report.results);
}

static std::string show(Figure figure, int decimals) {
  return figure ? fmt::format("{:.{}f}", *figure, decimals) : "-";
}

static std::string formatResult(const Report &report, const Result &result,
                                bool tuned) {
  const Shape &shape = result.shape;
  Times times(result);
  double megaflops = 2e-6 * shape.m * shape.n * shape.k;
  // Other groupings share out the work of one product.
  if (report.grouping == toString(Grouping::Batched))
    megaflops *= shape.g;
  std::string label = printable(shape.group);
  if (shape.g)
    label += fmt::format(" G={}", shape.g);
  std::string text = fmt::format(
      "{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}", label, shape.m, shape.n,
      shape.k, show(times.ours, 1), show(ratio(megaflops, times.ours), 0),
      show(times.peer, 1), show(times.bestPeer, 1),
      show(ratio(times.peer, times.ours), 3),
      show(ratio(times.bestPeer, times.ours), 3), show(times.floor, 1));
  if (tuned)
    text += fmt::format("\t{}\t{}", show(times.tuned, 1),
                        show(ratio(times.peer, times.tuned), 3));
  text += "\n";
  if (any_of(
          result.timings,
          [](const Timing &timing) { return timing.kind == kind::schedule; }) &&
      times.fastest)
    text += fmt::format("  fastest: {} us, rank {}, {}\n",
                        show(times.fastest->median(), 1), times.fastest->rank,
                        times.fastest->schedule);
  for (const Timing &timing : result.timings) {
    // The peer's lesser heuristics are only there to be the best.
    if (timing.error.empty() || (timing.kind == kind::peer && timing.rank > 1))
      continue;
    text += fmt::format("  left out: {}: {}\n",
                        timing.schedule.empty() ? timing.kind : timing.schedule,
                        printable(timing.error, "\n"));
  }
  return text;
}

std::string formatTable(const Report &report) {
  std::string text = fmt::format(
      "{}, {} accumulation, {} output. Times are medians in microseconds.\n"
      "Ratios are cuBLASLt's time over scalemm's, for its first and its best "
      "heuristic.\n",
      report.gpu, report.fastAccum ? "fast" : "precise",
      report.quantizedOutput.empty() ? "bf16" : report.quantizedOutput);
  if (report.plainScales)
    text += "mx and nv scales are plain.\n";
  if (!report.mnMajor.empty())
    text += "MN-major: " + report.mnMajor + ".\n";
  if (!report.grouping.empty())
    text += "Grouping: " + report.grouping + ".\n";
  if (!report.gate.empty())
    text += "Gate: " + report.gate + ", with silu.\n";
  bool tuned = any_of(report.results, [](const Result &result) {
    return Times(result).tuned.has_value();
  });
  const Result *previous = nullptr;
  for (const Summary &summary : summarise(report)) {
    const Result &first = *summary.first;
    if (!previous || !samePair(*previous, first))
      text += fmt::format("\n{} x {}{}\n", first.a, first.b,
                          first.bf16Peer ? ", against cuBLASLt on bf16" : "") +
              "group\tM\tN\tK\tscalemm\tTFLOPS\t"
              "cuBLASLt\tbest\tratio\tbest\tfloor" +
              (tuned ? "\ttuned\tratio\n" : "\n");
    previous = &first;
    for (const Result &result : report.results)
      if (samePair(result, first) && result.shape.group == first.shape.group)
        text += formatResult(report, result, tuned);
    if (summary.peer.count)
      text += fmt::format("  ratio {}, best {}, as a geometric mean of {} of "
                          "{} shapes; {} at worst\n",
                          show(summary.peer.value(), 3),
                          show(summary.bestPeer.value(), 3), summary.peer.count,
                          summary.shapes, show(summary.peer.least, 3));
    if (summary.tuned.count)
      text += fmt::format(
          "  {} times the tuned time, as a geometric mean of {} shapes\n",
          show(summary.tuned.value(), 3), summary.tuned.count);
    if (summary.floor.count)
      text += fmt::format("  {} times the read floor, as a geometric mean\n",
                          show(summary.floor.value(), 3));
  }
  return alignColumns(text, "lrrrrrrrrrrrr");
}

} // namespace scalemm::cli
