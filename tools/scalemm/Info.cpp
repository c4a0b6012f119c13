// The commands that look at this machine: `info` and `cache`.

#include "compiler/Compiler.h"
#include "compiler/problem/Formats.h"
#include "runtime/cache/DiskCache.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/Driver.h"
#include "runtime/cuda/Nvrtc.h"
#include "runtime/tune/Store.h"
#include "tools/scalemm/Terminal.h"
#include "tools/scalemm/bench/CublasLt.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <fmt/core.h>
#include <map>

using llvm::Expected;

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

static Expected<std::string> describeCache() {
  SCALEMM_ASSIGN(CacheSettings settings, CacheSettings::fromEnvironment());
  if (llvm::sys::fs::exists(settings.folder))
    SCALEMM_TRY(DiskCache::open(settings).takeError());
  SCALEMM_ASSIGN(std::vector<CacheFile> files, listCache(settings.folder));
  return fmt::format("{}: {} (limit {} MiB)", settings.folder, summarise(files),
                     settings.limitBytes >> 20);
}

static Expected<std::string> describeTuning() {
  SCALEMM_ASSIGN(std::string path, tuningPath());
  SCALEMM_ASSIGN(std::vector<TunedResult> results, readTuning(path));
  std::map<std::string, int> counts;
  for (const TunedResult &result : results)
    ++counts[result.key.gpu];
  std::string text = fmt::format("{}: {} result{}", path, results.size(),
                                 results.size() == 1 ? "" : "s");
  for (const auto &[gpu, count] : counts)
    text += fmt::format(", {} for {}", count, printable(gpu));
  return text;
}

static Expected<std::string> describeAssembler() {
  SCALEMM_ASSIGN(const Assembler *assembler, findAssembler());
  return assembler->version + ", " + assembler->path;
}

static Expected<std::string> describeDriver(int &gpus) {
  SCALEMM_ASSIGN(const Driver *cuda, loadDriver());
  SCALEMM_CUDA(*cuda, cuDeviceGetCount, &gpus);
  return fmt::format("CUDA {}.{}", cuda->version / 1000,
                     cuda->version % 1000 / 10);
}

static Expected<std::string> describeOrdinal(int ordinal) {
  SCALEMM_ASSIGN(DeviceInfo gpu, describeGpu(ordinal));
  return fmt::format("{}, {}, {} SMs", gpu.name, toString(gpu.arch).str(),
                     gpu.multiprocessors);
}

llvm::Error infoCommand() {
  std::string text = fmt::format("scalemm   {}, compiler {}\n", SCALEMM_VERSION,
                                 compilerBuildId().str());
  auto show = [&](const std::string &name, Expected<std::string> found) {
    bool usable = static_cast<bool>(found);
    text += fmt::format(
        "{:<9} {}\n", name,
        usable ? *found : "unusable: " + llvm::toString(found.takeError()));
    return usable;
  };
  int gpus = 0;
  bool gpu = false;
  bool assembler = show("ptxas", describeAssembler());
  show("driver", describeDriver(gpus));
  for (int ordinal = 0; ordinal < gpus; ++ordinal)
    gpu |= show(fmt::format("GPU {}", ordinal), describeOrdinal(ordinal));
  bool nvrtc = show("NVRTC", describeNvrtc());
  bool peer = show("cuBLASLt", describeCublasLt());
  show("cache", describeCache());
  show("tuning", describeTuning());

  text += "\n";
  for (auto [task, possible] :
       {std::pair{"compile to PTX, run and check on the simulator", true},
        {"compile to a cubin (ptxas)", assembler},
        {"run on a GPU (ptxas, GPU)", assembler && gpu},
        {"check, tune and bench on a GPU (ptxas, GPU, NVRTC)",
         assembler && gpu && nvrtc},
        {"bench beside cuBLASLt (all of these)",
         assembler && gpu && nvrtc && peer}})
    text += fmt::format("{:<4} {}\n", possible ? "yes" : "no", task);
  return print(printableLines(text));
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
