// Runs `scalemm check` on each kind of kernel, and counts what it prints.

#include "compiler/problem/Legality.h"
#include "runtime/support/Try.h"
#include "tools/scalemm/common/Terminal.h"
#include "tools/scalemm/report/Sections.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace scalemm::cli {
namespace {

/// One process of `check`.
struct Kind {
  std::string name;
  std::string options;
  /// It has this many times the cases of a kind of GEMM.
  int64_t weight = 1;
};

/// A row of the table.
struct Part {
  StringRef name;
  StringRef title;
  std::vector<Kind> kinds = {};
};

struct Tally {
  int64_t passed = 0;
  int64_t failed = 0;
};

} // namespace

static Kind pair(const std::string &a, const std::string &b) {
  return {a + " x " + b, formatv("--a {0} --b {1} --grouping none --gate none "
                                 "--quantize-output none",
                                 a, b)};
}

static std::vector<Kind> each(StringRef flag, ArrayRef<StringRef> values) {
  std::vector<Kind> kinds;
  for (StringRef value : values)
    kinds.push_back(
        {formatv("{0} {1}", flag, value), formatv("--{0} {1}", flag, value)});
  return kinds;
}

static std::vector<Part> allParts() {
  std::vector<Kind> standard;
  for (const auto &[a, b] : standardPairs())
    standard.push_back(pair(toString(a), toString(b)));
  std::vector<Kind> epilogues = each("gate", {"halves", "interleaved"});
  append_range(epilogues, each("quantize-output",
                               {"e4m3:1x128", "mxfp8", "mxfp4", "nvfp4"}));
  return {{"pairs", "Standard pairs", standard},
          {"mixed",
           "Mixed pairs",
           {pair("mxfp8", "mxfp4"),
            pair("mxfp8", "mxfp6"),
            pair("e4m3:1x128", "mxfp4"),
            pair("e5m2:row", "nvfp4"),
            {"any pair", "--grouping none", 2}}},
          {"weight-only",
           "Weight-only",
           {pair("bf16", "nvfp4"), pair("bf16", "mxfp4"),
            pair("bf16", "e4m3:row"), pair("f16", "e4m3:128x128")}},
          {"int4",
           "INT4",
           {pair("bf16", "int4:1x128"), pair("e4m3:row", "int4:1x32")}},
          {"groups", "Grouped",
           each("grouping", {"rows", "columns", "k", "batched", "masked",
                             "row_ids", "routed"})},
          {"epilogues", "Gates and quantised outputs", epilogues},
          {"quantizers", "Quantisers", {{"quantisers", "--quantize", 8}}},
          {"experts", "Layers of experts", {{"experts", "--experts", 2}}}};
}

std::vector<StringRef> checkedParts() {
  std::vector<StringRef> names;
  for (const Part &part : allParts())
    names.push_back(part.name);
  return names;
}

static Words argumentsOf(const Survey &survey, const Kind &kind) {
  const ReportOptions &options = survey.options;
  std::string line = formatv(
      "check --device {0} --arch {1} --seed {2} --cases {3} {4} -v",
      survey.simulated ? "sim" : "gpu", toString(survey.arch), options.seed,
      kind.weight * options.cases.value_or(survey.simulated ? 4 : 8),
      kind.options);
  if (Number sms = options.device.simulatedSms)
    line += formatv(" --sim-sms {0}", *sms);
  if (Number seed = options.device.simulatorSeed)
    line += formatv(" --sim-seed {0}", *seed);
  Words words;
  for (StringRef word : split(line, ' '))
    words.push_back(word.str());
  return words;
}

static Error check(Survey &survey, const Kind &kind, Tally &total) {
  Words arguments = argumentsOf(survey, kind);
  SCALEMM_ASSIGN(Outcome outcome,
                 survey.scalemm.run(arguments, survey.options.timeout));
  Tally tally;
  Failure failure = {kind.name, "", {}};
  StringRef skipped;
  bool finished = false;
  for (StringRef line : split(outcome.output, '\n')) {
    tally.passed += line.starts_with("ok ");
    tally.failed += line.starts_with("FAIL ");
    finished |= line.contains(" passed, ");
    if (line.starts_with("skip "))
      skipped = line.split(": ").second;
    else if (tally.failed == 1 && line.consume_front("  again: "))
      failure.commands.push_back(line.str());
    else if (tally.failed == 1 && line.starts_with("  "))
      failure.message += line.drop_front();
  }
  if (tally.failed > 1)
    failure.message = formatv("{0} cases, first{1}", tally.failed,
                              std::string(failure.message));
  // With every case skipped, `check` fails for having checked nothing.
  bool broke = !finished || outcome.killed ||
               (!outcome.failure.empty() && tally.passed && !tally.failed);
  if (broke)
    failure.message =
        outcome.failure + (tally.failed ? "; before," : "") + failure.message;
  if (broke || tally.failed > 1)
    failure.commands.push_back("scalemm " + join(arguments, " "));
  if (broke || tally.failed)
    survey.failures.push_back(failure);
  else if (!tally.passed)
    survey.notes.push_back(formatv("{0}: {1}", kind.name, skipped));
  total.passed += tally.passed;
  total.failed += std::max<int64_t>(tally.failed, broke);
  return Error::success();
}

Expected<std::string> checkKinds(Survey &survey) {
  std::string rows;
  for (const Part &part : allParts()) {
    if (!survey.wants(part.name))
      continue;
    Tally tally;
    for (const Kind &kind : part.kinds) {
      progress("checking " + kind.name);
      SCALEMM_TRY(check(survey, kind, tally));
    }
    rows += formatv("| {0} | {1} | {2} | {3} |\n", part.title,
                    part.kinds.size(), tally.passed, tally.failed);
  }
  if (rows.empty())
    return rows;
  return "| Kernels | Kinds | Cases passed | Failed |\n|---|--:|--:|--:|\n" +
         rows;
}

} // namespace scalemm::cli
