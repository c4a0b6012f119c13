#include "runtime/cuda/Assembler.h"

#include "compiler/problem/Formats.h"
#include "compiler/problem/Targets.h"
#include "runtime/cuda/Toolkit.h"
#include "runtime/support/Files.h"
#include "runtime/support/Notes.h"
#include "runtime/support/Once.h"
#include "runtime/support/SharedFiles.h"
#include "runtime/support/Text.h"
#include "runtime/support/Try.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"

#include <cstring>
#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace llvm;

namespace scalemm {
namespace {

constexpr StringLiteral fixedVersion = "13.2.86";

struct Finished {
  /// Empty if it succeeded.
  std::string failure;
  std::string output;
  std::string messages;
};

} // namespace

/// The streams are files in memory, so a full or read-only disk does no harm.
static Expected<Finished> runProgram(std::vector<std::string> words,
                                     StringRef input = {}) {
  SCALEMM_TRY(checkFileSizeLimit(input.size(), "the input of ptxas"));
  SCALEMM_ASSIGN(Descriptor in, createMemoryFile(input));
  SCALEMM_ASSIGN(Descriptor out, createMemoryFile());
  SCALEMM_ASSIGN(Descriptor messages, createMemoryFile());
  std::vector<char *> argv(words.size() + 1, nullptr);
  transform(words, argv.begin(), [](std::string &word) { return word.data(); });
  // No environment: variables that add ptxas options would escape the cache's
  // key, and a profiler's would attach it to the assembler.
  char *variables[] = {nullptr};

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, in.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, out.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, messages.get(), STDERR_FILENO);
  pid_t child = 0;
  int failure =
      posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), variables);
  posix_spawn_file_actions_destroy(&actions);
  if (failure)
    return makeError("cannot run {0}: {1}", words[0], sys::StrError(failure));

  // A host that ignores SIGCHLD leaves no status: then the output decides.
  int status = 0;
  sys::RetryAfterSignal(-1, ::waitpid, child, &status, 0);
  Finished finished;
  SCALEMM_ASSIGN(finished.output, readAll(out.get(), "ptxas's output"));
  SCALEMM_ASSIGN(finished.messages, readAll(messages.get(), "ptxas's log"));
  if (WIFSIGNALED(status))
    finished.failure = formatv("was ended by signal {0} ({1})",
                               WTERMSIG(status), ::strsignal(WTERMSIG(status)));
  else if (status != 0 || finished.output.empty())
    finished.failure = "failed";
  return finished;
}

static Expected<Assembler> probe(const std::string &path) {
  SCALEMM_ASSIGN(Finished finished, runProgram({path, "--version"}));
  if (!finished.failure.empty())
    return makeError("{0} {1}", path, finished.failure);
  StringRef version =
      StringRef(finished.output).split(", V").second.split('\n').first;
  int major = 0;
  if (version.split('.').first.getAsInteger(10, major))
    return makeError("{0} gives no version", path);
  if (major < cudaMajorVersion)
    return makeError("{0} is version {1}", path, version);
  return Assembler{path, version.str()};
}

static bool isScript(const std::string &path) {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  char start[4] = {};
  return ::read(file.get(), start, 4) != 4 || StringRef(start, 4) != "\177ELF";
}

static Expected<Assembler> recall(const std::string &path, const Notes *notes) {
  // What a wrapper runs can change while the wrapper stays the same.
  if (!notes || isScript(path))
    return probe(path);
  std::string question =
      formatv("version from {0} of {1}", cudaMajorVersion, fileStamp(path));
  if (std::optional<std::string> version = notes->findNote(question))
    return Assembler{path, *version};
  SCALEMM_ASSIGN(Assembler assembler, probe(path));
  notes->storeNote(question, assembler.version);
  return assembler;
}

/// Before 13.2.86, threads that diverge twice can reconverge with stale
/// registers (NVIDIA's issue 6111901). The fix changes the code of our
/// Blackwell kernels, and of no Hopper one.
static bool canMiscompile(const Assembler &assembler, Arch arch) {
  return siliconOf(arch) != Arch::Sm90a &&
         StringRef(assembler.version).compare_numeric(fixedVersion) < 0;
}

static std::string risk() {
  return formatv("can miscompile thread reconvergence, so Blackwell kernels "
                 "may give wrong results; run `pip install "
                 "'nvidia-cuda-nvcc>={0}'`, or set CUDA_HOME to a toolkit with "
                 "such a ptxas",
                 fixedVersion);
}

static Expected<Assembler> search(Arch arch, const Notes *notes) {
  std::vector<std::string> candidates = toolkitRoots();
  for (std::string &root : candidates)
    root += "/bin/ptxas";
  if (ErrorOr<std::string> onPath = sys::findProgramByName("ptxas"))
    candidates.push_back(*onPath);
  std::string rejected;
  std::optional<Assembler> lastResort;
  for (const std::string &path : candidates) {
    if (!sys::fs::exists(path))
      continue;
    Expected<Assembler> assembler = recall(path, notes);
    if (!assembler)
      rejected += " (" + llvm::toString(assembler.takeError()) + ")";
    else if (!canMiscompile(*assembler, arch))
      return assembler;
    else if (!lastResort)
      lastResort = *assembler;
  }
  if (lastResort)
    return *lastResort;
  return makeError("found no ptxas of CUDA {0} or later{1}; set CUDA_HOME to "
                   "such a toolkit, or run `pip install nvidia-cuda-nvcc`",
                   cudaMajorVersion, rejected);
}

static Expected<const Assembler *> choose(Arch arch, const Notes *notes) {
  // A failure is not kept: the process may only have been short of descriptors
  // or memory. Never destroyed: its threads may outlive static destructors.
  static auto *found = new OnceMap<Arch, Assembler>;
  return found->get(arch, [&] { return search(arch, notes); });
}

Expected<const Assembler *> findAssembler(Arch arch, const Notes *notes) {
  SCALEMM_ASSIGN(const Assembler *assembler, choose(arch, notes));
  if (canMiscompile(*assembler, arch))
    warnOnce(formatv("ptxas {0} ({1}) {2}", assembler->version, assembler->path,
                     risk()));
  return assembler;
}

Expected<std::string> describeAssembler(Arch arch) {
  SCALEMM_ASSIGN(const Assembler *assembler, choose(arch, nullptr));
  std::string text = assembler->version + ", " + assembler->path;
  return canMiscompile(*assembler, arch) ? text + ", which " + risk() : text;
}

/// An ELF file ends with its tables, and the driver is not told its size.
static bool isCutShort(StringRef cubin) {
  if (!StringRef(ELFMAG).starts_with(cubin.take_front(SELFMAG)))
    return false;
  Elf64_Ehdr header;
  if (cubin.size() < sizeof(header))
    return true;
  std::memcpy(&header, cubin.data(), sizeof(header));
  return cubin.size() <
         std::max(header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr),
                  header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr));
}

Expected<Assembly> assemble(StringRef ptx, Arch arch) {
  SCALEMM_ASSIGN(const Assembler *assembler, findAssembler(arch));
  SCALEMM_ASSIGN(Finished finished,
                 runProgram({assembler->path, "--verbose", "--gpu-name",
                             toString(siliconOf(arch)).str(), "--output-file",
                             "/proc/self/fd/1", "/proc/self/fd/0"},
                            ptx));
  if (finished.failure.empty() && isCutShort(finished.output))
    finished.failure = "left an unfinished cubin";
  if (!finished.failure.empty())
    return makeError("ptxas {0} {1} for {2}:\n{3}", assembler->version,
                     finished.failure, toString(arch),
                     StringRef(finished.messages).rtrim());
  return Assembly{std::move(finished.output), std::move(finished.messages)};
}

/// The number in front of `unit`, or 0.
static int numberBefore(StringRef line, StringRef unit) {
  int number = 0;
  if (line.contains(unit))
    line.split(unit).first.rsplit(' ').second.consumeInteger(10, number);
  return number;
}

AssemblyReport readAssemblyLog(StringRef log) {
  AssemblyReport report;
  for (StringRef line : split(log, '\n')) {
    report.registers =
        std::max(report.registers, numberBefore(line, " registers,"));
    report.spillBytes =
        std::max({report.spillBytes, numberBefore(line, " bytes spill stores"),
                  numberBefore(line, " bytes stack frame")});
    // Remarks on performance carry a code, as in "(C7510)".
    if (line.contains("warning") || line.contains(": (C") ||
        line.contains("Performance Loss"))
      report.notes.push_back(line.split(": ").second.str());
  }
  return report;
}

Error forbidSpills(const Assembly &assembly) {
  AssemblyReport report = readAssemblyLog(assembly.log);
  if (report.spillBytes)
    return makeError("the kernel spills {0} bytes", report.spillBytes);
  if (!report.notes.empty())
    return makeError("ptxas warns: {0}", join(report.notes, "; "));
  return Error::success();
}

} // namespace scalemm
