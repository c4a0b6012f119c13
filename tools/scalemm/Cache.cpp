// `scalemm cache`: the kernels kept on disk.

#include "compiler/Compiler.h"
#include "compiler/problem/Formats.h"
#include "runtime/cache/DiskCache.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/jit/Build.h"
#include "runtime/jit/WarmUp.h"
#include "tools/scalemm/common/Options.h"
#include "tools/scalemm/common/Terminal.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <fmt/core.h>

using llvm::Expected;
using llvm::formatv;

namespace scalemm::cli {

static std::string summarise(const std::vector<CacheFile> &files) {
  int kernels = 0;
  uint64_t bytes = 0;
  for (const CacheFile &file : files) {
    kernels += file.isEntry;
    bytes += file.bytes;
  }
  return fmt::format("{} kernel{}, {:.1f} MiB", kernels,
                     kernels == 1 ? "" : "s", bytes / double{1 << 20});
}

Expected<std::string> describeCache() {
  SCALEMM_ASSIGN(CacheSettings settings, CacheSettings::fromEnvironment());
  if (llvm::sys::fs::exists(settings.folder))
    SCALEMM_TRY(DiskCache::open(settings).takeError());
  SCALEMM_ASSIGN(std::vector<CacheFile> files, listCache(settings.folder));
  return fmt::format("{}: {} (limit {} MiB)", settings.folder, summarise(files),
                     settings.limitBytes >> 20);
}

static Expected<Target> chooseTarget(const WarmOptions &options) {
  constexpr const char *remedy =
      "give both --arch and --sms, because schedules depend on the number of "
      "SMs. `scalemm info` shows it beside a GPU: 132 for an H100 SXM or H200, "
      "114 for an H100 PCIe, 148 for a B200, 170 for an RTX 5090";
  if (!options.arch && !options.multiprocessors) {
    Expected<std::unique_ptr<Device>> gpu = openFirstGpu();
    if (!gpu)
      return makeError("found no GPU to compile for ({0}); {1}",
                       llvm::toString(gpu.takeError()), remedy);
    return targetOf((*gpu)->info());
  }
  if (!options.arch || !options.multiprocessors)
    return makeError("{0} is missing; {1}", options.arch ? "--sms" : "--arch",
                     remedy);
  Target target = {.multiprocessors =
                       static_cast<int>(*options.multiprocessors)};
  SCALEMM_TRY(parseOption("--arch", options.arch, parseArch, target.arch));
  return target;
}

llvm::Error cacheWarmCommand(const WarmOptions &options) {
  SCALEMM_ASSIGN(std::vector<Problem> problems,
                 parseModelOptions(options.model, {}));
  for (Problem &problem : problems)
    problem.expectedM = 0;
  SCALEMM_ASSIGN(Target target, chooseTarget(options));
  auto report = [](size_t done, size_t total) {
    progress(formatv("compiled {0} of {1} kernels", done, total));
  };
  SCALEMM_ASSIGN(size_t kernels, warmUp(problems, target, report));
  SCALEMM_ASSIGN(CacheSettings settings, CacheSettings::fromEnvironment());
  return print(fmt::format("{} kernel{} for every M on {} with {} SMs in {}\n",
                           kernels, kernels == 1 ? "" : "s",
                           toString(target.arch).str(), target.multiprocessors,
                           settings.folder));
}

llvm::Error cacheListCommand() {
  SCALEMM_ASSIGN(std::string folder, cacheFolder());
  SCALEMM_ASSIGN(std::vector<CacheFile> files, listCache(folder));
  for (const CacheFile &file : files) {
    if (!file.isEntry)
      continue;
    std::string line = llvm::sys::path::filename(file.path).str();
    if (Expected<CacheEntry> entry = readEntry(file.path)) {
      const CacheKey &key = entry->key;
      line += fmt::format("  {}  {}  {}{}", key.arch, key.problem, key.schedule,
                          key.compiler == compilerBuildId()
                              ? ""
                              : "  (from another compiler build)");
    } else {
      line += "  unusable: " + llvm::toString(entry.takeError());
    }
    SCALEMM_TRY(print(printable(line) + "\n"));
  }
  return print(fmt::format("{} in {}\n", summarise(files), folder));
}

llvm::Error cacheClearCommand() {
  SCALEMM_ASSIGN(std::string folder, cacheFolder());
  SCALEMM_ASSIGN(std::vector<CacheFile> files, listCache(folder));
  for (const CacheFile &file : files)
    if (std::error_code failed = llvm::sys::fs::remove(file.path))
      return makeError("cannot remove {0}: {1}", file.path, failed.message());
  return print(fmt::format("removed {} from {}\n", summarise(files), folder));
}

} // namespace scalemm::cli
