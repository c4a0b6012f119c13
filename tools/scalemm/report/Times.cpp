// Times each pair beside cuBLASLt, and some beside peers that Python has.

#include "compiler/problem/Targets.h"
#include "runtime/support/Files.h"
#include "runtime/support/Try.h"
#include "tools/scalemm/bench/Report.h"
#include "tools/scalemm/common/Terminal.h"
#include "tools/scalemm/report/Sections.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Program.h"

#include <map>
#include <unistd.h>

using namespace llvm;

namespace scalemm::cli {
namespace {

struct PythonPeer {
  StringRef name;
  /// The peer's package, and our module that times it.
  StringRef package, module;
};
constexpr PythonPeer pythonPeers[] = {
    {"DeepGEMM", "deep_gemm", "scalemm.peers.deepgemm"},
    {"Humming", "humming", "scalemm.peers.weight_only"}};

constexpr const char *listMissing =
    "import importlib.util, sys; print(*(name for name in sys.argv[1:] if not "
    "importlib.util.find_spec(name)))";

/// The first timing of one kind, in a result of `bench --json`.
struct Time {
  Time(const json::Object &result, bool ours) {
    const json::Array *timings = result.getArray("timings");
    for (size_t i = 0; timings && i < timings->size(); ++i) {
      const json::Object *timing = (*timings)[i].getAsObject();
      StringRef name = timing ? timing->getString("kind").value_or("") : "";
      bool peers = !is_contained<StringRef>(
          {kind::chosen, kind::tuned, kind::readFloor, ""}, name);
      if (ours ? name == kind::chosen : peers) {
        microseconds = timing->getNumber("us");
        error = timing->getString("error").value_or("");
        return;
      }
    }
  }

  std::optional<double> microseconds;
  StringRef error;
};

class Timekeeper {
public:
  Timekeeper(Survey &survey, std::string file)
      : survey(survey), file(std::move(file)) {}

  llvm::Error timeBesideCublasLt();
  llvm::Error timeBesidePython();
  std::string table() const;

private:
  /// `again` gives the command that repeats a timing, from the options of its
  /// pair and of its shape.
  using Again = function_ref<std::string(StringRef, StringRef)>;
  bool enter(const Outcome &outcome, StringRef peer, Again again);
  llvm::Error bench(const Words &pair);

  Survey &survey;
  /// It lists the survey's shapes.
  std::string file;
  bool hasCublasLt = true;
  /// Each row's cells, by its first two.
  MapVector<std::string, std::string, std::map<std::string, unsigned>> rows;
};

} // namespace

static std::string optionsOf(const Shape &shape) {
  return formatv(" --m {0} --n {1} --k {2}", shape.m, shape.n, shape.k);
}

/// False if the process left no results.
bool Timekeeper::enter(const Outcome &outcome, StringRef peer, Again again) {
  // A peer may print before the report does.
  StringRef lines = StringRef(outcome.output).rtrim();
  auto report =
      expectedToOptional(json::parse(lines.substr(lines.rfind('\n') + 1)));
  const json::Object *root = report ? report->getAsObject() : nullptr;
  const json::Array *results = root ? root->getArray("results") : nullptr;
  if (!results || results->empty() ||
      !all_of(*results, [](auto &each) { return each.getAsObject(); }))
    return false;
  std::string noted;
  for (const json::Value &value : *results) {
    const json::Object &result = *value.getAsObject();
    auto size = [&](StringRef key) {
      return result.getInteger(key).value_or(0);
    };
    StringRef a = result.getString("a").value_or("");
    StringRef b = result.getString("b").value_or("");
    std::string pair = formatv("{0} x {1}", a, b);
    Time ours(result, true), theirs(result, false);
    bool wide = result.getBoolean("bf16_peer").value_or(false);
    std::string &row =
        rows[formatv("| {0} | {1}{2} |", pair, peer, wide ? ", bf16" : "")];
    if (!ours.microseconds) {
      row += " failed |";
      survey.failures.push_back(
          {"timing " + pair,
           ours.error.str(),
           {again(formatv(" --a {0} --b {1}", a, b).str(),
                  optionsOf({"", size("m"), size("n"), size("k")}))}});
    } else if (theirs.microseconds) {
      row += formatv(" {0:f1} ({1:f2}) |", *ours.microseconds,
                     *theirs.microseconds / *ours.microseconds);
    } else {
      row += formatv(" {0:f1} |", *ours.microseconds);
      if (!theirs.error.empty() && std::exchange(noted, pair) != pair)
        survey.notes.push_back(
            formatv("{0} on {1}: {2}", peer, pair, theirs.error));
    }
  }
  return true;
}

/// With no pair it times the standard ones, and itself outlives their faults.
llvm::Error Timekeeper::bench(const Words &pair) {
  std::string name = pair.empty() ? "timing the standard pairs"
                                  : "timing " + join(pair, " x ");
  progress(name);
  Words words = {"bench"};
  if (survey.options.device.arch)
    words.push_back("--arch=" + toString(survey.arch).str());
  words.emplace_back(hasCublasLt ? "--heuristics=1" : "--no-peer");
  std::string command = "scalemm " + join(words, " ");
  auto again = [&](StringRef operands, StringRef shape) {
    return (command + operands + shape).str();
  };
  for (auto [flag, operand] : zip(std::array{"--a=", "--b="}, pair))
    words.push_back(flag + operand);
  std::string whole = "scalemm " + join(words, " ");
  append_range(words, Words{"--shapes", file, "--json"});
  SCALEMM_ASSIGN(Outcome outcome,
                 survey.scalemm.run(words, survey.options.timeout));
  if (enter(outcome, hasCublasLt ? "cuBLASLt" : "none", again))
    return llvm::Error::success();
  // It is missing or cannot start, which is no failure of scalemm's.
  if (hasCublasLt &&
      StringRef(outcome.failure).contains_insensitive("cublasLt")) {
    hasCublasLt = false;
    survey.notes.push_back("cuBLASLt: " + outcome.failure);
    return bench(pair);
  }
  survey.failures.push_back({name, outcome.failure, {}});
  for (const Shape &shape : survey.shapes)
    survey.failures.back().commands.push_back(whole + optionsOf(shape));
  return llvm::Error::success();
}

llvm::Error Timekeeper::timeBesideCublasLt() {
  SCALEMM_TRY(bench({}));
  SCALEMM_TRY(bench({"mxfp8", "mxfp4"}));
  for (const char *weight : {"nvfp4", "mxfp4", "int4:1x128"})
    SCALEMM_TRY(bench({"bf16", weight}));
  return llvm::Error::success();
}

llvm::Error Timekeeper::timeBesidePython() {
  // The wheel's program is run by the Python that has the package.
  Program python = {survey.scalemm.path, {survey.scalemm.start.front()}};
  if (survey.scalemm.start.size() == 1) {
    ErrorOr<std::string> path = sys::findProgramByName("python3");
    if (!path) {
      survey.notes.emplace_back(
          "python3 was not found, and so neither DeepGEMM nor Humming");
      return llvm::Error::success();
    }
    python = {*path, {*path}};
  }
  int64_t seconds = survey.options.timeout;
  for (const auto &[name, package, module] : pythonPeers) {
    progress("timing beside " + name);
    // -P keeps the current folder's files from being imported.
    SCALEMM_ASSIGN(Outcome outcome, python.run({"-P", "-c", listMissing,
                                                package.str(), "scalemm"},
                                               seconds));
    if (StringRef missing = getToken(outcome.output).first; !missing.empty()) {
      survey.notes.push_back(
          formatv("{0}: Python did not find the package {1}", name, missing));
      continue;
    }
    auto again = [&](StringRef, StringRef shape) -> std::string {
      return formatv("scalemm bench{0} --list -o s.csv && python3 -m {1} s.csv",
                     shape, module);
    };
    SCALEMM_ASSIGN(
        outcome,
        python.run({"-P", "-m", module.str(), file, "--jobs=1"}, seconds));
    // A fault of the peer's ends the process too, so this is no failure.
    if (!enter(outcome, name, again))
      survey.notes.push_back(
          formatv("{0} gave no times: {1}", name, outcome.failure));
  }
  return llvm::Error::success();
}

std::string Timekeeper::table() const {
  std::string text = "scalemm's microseconds at M x N x K, and in brackets the "
                     "peer's time over scalemm's.\n\n| Pair | Peer |";
  std::string rule = "\n|---|---|";
  for (const Shape &shape : survey.shapes) {
    text += formatv(" {0} x {1} x {2} |", shape.m, shape.n, shape.k);
    rule += "--:|";
  }
  text += rule + "\n";
  for (const auto &[start, cells] : rows)
    text += start + cells + "\n";
  return text;
}

Expected<std::string> timePairs(Survey &survey) {
  if (!survey.wants(timedPart))
    return "";
  if (survey.simulated) {
    survey.notes.emplace_back("Times, which need a GPU");
    return "";
  }
  std::string list = "m,n,k\n";
  for (const Shape &shape : survey.shapes)
    list += formatv("{0},{1},{2}\n", shape.m, shape.n, shape.k);
  SCALEMM_ASSIGN(Descriptor file, createMemoryFile(list));
  Timekeeper keeper(survey,
                    formatv("/proc/{0}/fd/{1}", ::getpid(), file.get()));
  SCALEMM_TRY(keeper.timeBesideCublasLt());
  if (siliconOf(survey.arch) == survey.arch)
    SCALEMM_TRY(keeper.timeBesidePython());
  else
    survey.notes.emplace_back("Python's peers, since Python takes no --arch");
  return keeper.table();
}

} // namespace scalemm::cli
