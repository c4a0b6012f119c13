// The parts of `scalemm report`, each of which gives some Markdown.

#ifndef SCALEMM_TOOLS_SCALEMM_REPORT_SECTIONS_H
#define SCALEMM_TOOLS_SCALEMM_REPORT_SECTIONS_H

#include "compiler/problem/Formats.h"
#include "tools/scalemm/common/Commands.h"
#include "tools/scalemm/common/Shapes.h"
#include "tools/scalemm/report/Child.h"

namespace scalemm::cli {

/// What went wrong with one kind of kernel.
struct Failure {
  std::string kind;
  std::string message;
  std::vector<std::string> commands;
};

/// What the sections share.
struct Survey {
  const ReportOptions &options;
  Program scalemm;
  Arch arch = {};
  bool simulated = false;
  /// Those that are timed.
  std::vector<Shape> shapes = {{ungrouped, 16, 7168, 4096},
                               {ungrouped, 512, 7168, 4096},
                               {ungrouped, 4096, 7168, 4096}};
  std::vector<Failure> failures = {};
  /// What was left out, and why.
  std::vector<std::string> notes = {};

  bool wants(llvm::StringRef part) const {
    return options.only.empty() || llvm::is_contained(options.only, part);
  }
};

/// As `--only` names them.
std::vector<llvm::StringRef> checkedParts();
constexpr llvm::StringLiteral timedPart = "times";

/// Each is a table, or empty if nothing of it was wanted.
llvm::Expected<std::string> checkKinds(Survey &survey);
llvm::Expected<std::string> timePairs(Survey &survey);

} // namespace scalemm::cli

#endif // SCALEMM_TOOLS_SCALEMM_REPORT_SECTIONS_H
