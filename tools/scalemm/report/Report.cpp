// `scalemm report`: finds what to run on, and puts the sections together.

#include "compiler/problem/Targets.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/Driver.h"
#include "runtime/support/Files.h"
#include "tools/scalemm/common/Options.h"
#include "tools/scalemm/common/Terminal.h"
#include "tools/scalemm/report/Sections.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <sys/utsname.h>

using namespace llvm;

namespace scalemm::cli {

/// The one that `check` takes. It makes no context, which would shut the steps
/// out of a GPU in exclusive mode.
static Expected<DeviceInfo> describeFirstGpu(std::optional<Arch> target) {
  SCALEMM_ASSIGN(const Driver *cuda, loadDriver());
  int count = 0;
  SCALEMM_CUDA(*cuda, cuDeviceGetCount, &count);
  std::string refusal = "the driver sees no GPU";
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    Expected<DeviceInfo> gpu = describeGpu(ordinal);
    if (!gpu)
      refusal = llvm::toString(gpu.takeError());
    else if (target && siliconOf(*target) != gpu->arch)
      return makeError("{0} is {1}, but --arch is {2}", gpu->name,
                       toString(gpu->arch), toString(*target));
    else
      return gpu;
  }
  return createStringError(refusal);
}

/// Sets the survey's target, and gives its name. Empty if there is none.
static Expected<std::string> chooseTarget(Survey &survey) {
  SCALEMM_ASSIGN(DeviceRequest request,
                 parseDeviceOptions(survey.options.device));
  const auto &[kind, target] = request;
  if (kind != "sim") {
    Expected<DeviceInfo> gpu = describeFirstGpu(target);
    if (gpu) {
      survey.arch = target.value_or(gpu->arch);
      return gpu->name;
    }
    std::string reason = llvm::toString(gpu.takeError());
    if (kind == "gpu") {
      survey.failures.push_back({"the GPU", reason, {"scalemm info"}});
      return "";
    }
    note("running on the simulator (" + reason + ")");
    survey.notes.push_back("The GPU: " + reason);
  }
  survey.arch = target.value_or(SimulatorOptions().arch);
  survey.simulated = true;
  return "the simulator";
}

/// Refuses now what would otherwise fail after minutes of work.
static Error checkOptions(const ReportOptions &options) {
  std::vector<StringRef> parts = checkedParts();
  parts.push_back(timedPart);
  for (const std::string &part : options.only)
    if (!is_contained(parts, part))
      return makeError("--only has '{0}', expected {1}", part,
                       join(parts, ", "));
  if (isStandardOutput(options.output))
    return Error::success();
  const std::string &path = *options.output;
  if (sys::fs::is_directory(path))
    return makeError("-o is the folder {0}; name a file", path);
  StringRef folder = sys::path::parent_path(path);
  if (!sys::fs::can_write(path) &&
      !sys::fs::can_write(folder.empty() ? "." : folder))
    return makeError("cannot write {0}; name a file in a folder of yours",
                     path);
  return Error::success();
}

static Expected<std::string> describeMachine(const Survey &survey) {
  SCALEMM_ASSIGN(Outcome info,
                 survey.scalemm.run({"info"}, survey.options.timeout));
  utsname system = {};
  ::uname(&system);
  std::string text =
      formatv("{0} {1}, {2}", system.sysname, system.release, system.machine);
  // The driver itself tells only which CUDA it supports.
  if (auto release =
          expectedToOptional(readFile("/sys/module/nvidia/version", 1 << 16)))
    text += ", NVIDIA's driver " + StringRef(*release).trim().str();
  return formatv("```\n{0}\n{1}{2}\n```\n", text,
                 StringRef(info.output).split("\n\n").first,
                 info.failure.empty() ? "" : "\n" + info.failure)
      .str();
}

/// One line, and not too long.
static std::string brief(StringRef message) {
  constexpr size_t most = 300;
  return printable(message.trim().take_front(most)) +
         (message.size() > most ? "..." : "");
}

static std::string listFailures(const Survey &survey) {
  std::string text;
  for (const auto &[kind, message, commands] : survey.failures)
    text += formatv("# {0}: {1}\n{2}\n\n", kind, brief(message),
                    join(commands, "\n"));
  return text.empty() ? text
                      : "```sh\n" + text.erase(text.size() - 1) + "```\n";
}

static std::string listNotes(const Survey &survey) {
  std::string text;
  for (const std::string &line : survey.notes)
    text += "- " + brief(line) + "\n";
  return text;
}

/// The report is for others to read, and paths tell the user's name.
static std::string withoutHome(StringRef text) {
  std::string home = environment("HOME");
  if (home.size() < 2)
    return text.str();
  SmallVector<StringRef> pieces;
  text.split(pieces, home + "/");
  return join(pieces, "~/");
}

Error reportCommand(const ReportOptions &options) {
  SCALEMM_TRY(checkOptions(options));
  SCALEMM_ASSIGN(Program scalemm, Program::self(options.words));
  Survey survey = {options, scalemm};
  if (options.shapes) {
    SCALEMM_ASSIGN(survey.shapes, readShapes(*options.shapes));
  }
  SCALEMM_ASSIGN(std::string device, chooseTarget(survey));
  if (survey.simulated && !options.only.empty() &&
      all_of(options.only, [](StringRef part) { return part == timedPart; }))
    return makeError("--only is times, but those need a GPU");
  SCALEMM_ASSIGN(std::string machine, describeMachine(survey));
  std::string checks, times;
  if (!device.empty()) {
    SCALEMM_ASSIGN(checks, checkKinds(survey));
    SCALEMM_ASSIGN(times, timePairs(survey));
    device =
        formatv(" on {0}, as {1}", std::string(device), toString(survey.arch));
  }

  size_t failed = survey.failures.size();
  std::string verdict =
      failed ? formatv("{0} failure{1}", failed, failed > 1 ? "s" : "").str()
             : "no failure";
  std::string text =
      formatv("## scalemm report: {0}{1}\n\n{2}", verdict, device, machine);
  for (const auto &[title, section] : {std::pair{"Checks", checks},
                                       {"Failures", listFailures(survey)},
                                       {"Times", times},
                                       {"Left out", listNotes(survey)}})
    if (!section.empty())
      text += formatv("\n### {0}\n\n{1}", title, section);
  SCALEMM_TRY(writeOutput(options.output, {withoutHome(text)}));
  if (failed)
    return makeError("the report has {0}", verdict);
  return Error::success();
}

} // namespace scalemm::cli
