#include "runtime/jit/Export.h"

#include "compiler/Compiler.h"
#include "compiler/problem/Formats.h"
#include "compiler/problem/Function.h"
#include "compiler/problem/Legality.h"
#include "runtime/cache/KernelFile.h"
#include "runtime/support/Files.h"
#include "runtime/support/Text.h"
#include "runtime/support/Try.h"

using namespace llvm;

namespace scalemm {

constexpr size_t exportLimit = 64 << 20;

static std::string textOf(Problem problem) {
  problem.function = nullptr;
  return toString(problem);
}

Expected<std::string> encodeExport(const Problem &problem, Arch arch,
                                   StringRef schedule,
                                   const KernelBinary &binary) {
  const std::string &cubin = binary.assembly.cubin;
  json::Object header{
      {"problem", textOf(problem)},
      {"function", problem.function ? problem.function->digest : ""},
      {"arch", toString(arch)},
      {"schedule", schedule},
      {"compiler", compilerBuildId()},
      {"cubin_bytes", cubin.size()},
      {"ptx_bytes", binary.ptx.size()}};
  addLaunch(header, binary.launch);
  std::string bytes = encodeFrame(
      exportFrame, formatv("{0}", json::Value(std::move(header))).str(),
      cubin + binary.ptx);
  SCALEMM_ASSIGN(ExportedKernel stored, decodeExport(bytes));
  if (stored.binary.launch != binary.launch)
    return makeError("the file's format cannot describe this kernel's launch; "
                     "choose another with --schedule");
  return bytes;
}

/// Bounds what the launcher computes with, so that nothing there overflows.
static llvm::Error checkRanges(const LaunchDescription &launch) {
  std::vector<std::tuple<StringRef, int64_t, int64_t, int64_t>> ranges = {
      {"the number of kernels", launch.kernels.size(), 1, INT32_MAX}};
  // No size reaches 2^31. A count is at most a size, and a pitch grows with K.
  auto add = [&](StringRef name, Extent extent, int64_t least = 0) {
    int64_t most = extent.isConstant()                ? INT32_MAX
                   : extent.size == Size::K && !least ? 2 * chunk::bytes
                                                      : 1;
    ranges.emplace_back(name, extent.factor, least, most);
    ranges.emplace_back("a divisor", extent.divisor, 1, INT32_MAX);
  };
  add("workspace_fixed_bytes", {launch.workspace.fixedBytes});
  add("workspace_rows", launch.workspace.rows);
  add("workspace_row_bytes", launch.workspace.rowBytes);
  add("workspace_limit", {launch.workspace.limit});
  for (const KernelLaunch &kernel : launch.kernels) {
    ranges.insert(ranges.end(),
                  {{"threads", kernel.threads, 1, 1024},
                   {"cluster_size", kernel.clusterSize, 1, 16},
                   {"least_clusters", kernel.leastClusters, 0, 1}});
    add("shared_bytes", {kernel.sharedBytes});
    add("rows", kernel.rows, 1);
    add("columns", kernel.columns, 1);
    add("warps", kernel.warps, 1);
    for (const KernelParameter &parameter : kernel.parameters) {
      add("a size", parameter.size);
      add("an offset", {parameter.offset});
      for (Extent extent :
           concat<const Extent>(parameter.map.extents, parameter.map.strides))
        // A multiple of a stride stays inside a tensor, whose size is checked.
        if (!extent.isConstant())
          add("an extent",
              extent.size == Size::RowStride
                  ? Extent{extent.factor, Size::One, extent.divisor}
                  : extent);
    }
  }
  for (auto [name, value, least, most] : ranges)
    if (value < least || value > most)
      return makeError("{0} is {1}, expected {2} to {3}", name, value, least,
                       most);
  return llvm::Error::success();
}

Expected<ExportedKernel> decodeExport(StringRef bytes) {
  SCALEMM_ASSIGN(Frame frame, decodeFrame(exportFrame, bytes));
  ExportedKernel kernel;
  std::string arch;
  uint64_t cubinBytes = 0, ptxBytes = 0;
  json::Path::Root root("header");
  json::ObjectMapper header(frame.header, root);
  if (!header || !header.map("problem", kernel.problem) ||
      !header.map("function", kernel.function) || !header.map("arch", arch) ||
      !header.map("cubin_bytes", cubinBytes) ||
      !header.map("ptx_bytes", ptxBytes) ||
      !mapLaunch(frame, kernel.binary.launch, root))
    return root.getError();
  SCALEMM_ASSIGN(kernel.arch, parseArch(arch));
  SCALEMM_TRY(checkRanges(kernel.binary.launch));
  if (SaturatingAdd(cubinBytes, ptxBytes) > frame.payload.size())
    return makeError("{0} bytes of code, expected {1} and {2}",
                     frame.payload.size(), cubinBytes, ptxBytes);
  kernel.binary.assembly.cubin = frame.payload.take_front(cubinBytes).str();
  kernel.binary.ptx = frame.payload.substr(cubinBytes, ptxBytes).str();
  return kernel;
}

Expected<std::string> readExport(const std::string &path) {
  return readFile(path, exportLimit);
}

Expected<Launcher> loadExport(Device &device, const Problem &problem,
                              StringRef bytes, StringRef path) {
  if (StringRef foreign = describeForeignFile(bytes); !foreign.empty())
    return makeError("cannot load {0}: it is {1}", path, foreign);
  Expected<ExportedKernel> kernel = decodeExport(bytes);
  if (!kernel)
    return makeError("cannot load {0}: {1}; make it with this release's "
                     "`scalemm compile --emit kernel`",
                     path, toString(kernel.takeError()));
  const DeviceInfo &info = device.info();
  if (kernel->arch != info.arch)
    return makeError("{0} was compiled for {1}, but {2} is {3}; export it "
                     "again with --arch {3}",
                     path, toString(kernel->arch), info.name,
                     toString(info.arch));
  if (kernel->problem != textOf(problem))
    return makeError("{0} was compiled for `{1}`, but the problem is `{2}`; "
                     "export a kernel for each problem",
                     path, printable(kernel->problem), textOf(problem));
  // A range of K does not hold every number between its ends.
  SCALEMM_TRY(checkProblem(problem, info.arch).takeError());
  if (problem.function && problem.function->digest != kernel->function)
    return makeError("{0} was compiled {1}; export it again with the problem's",
                     path,
                     kernel->function.empty() ? "without a function"
                                              : "with another function");
  return Launcher::load(device, problem, kernel->binary);
}

} // namespace scalemm
