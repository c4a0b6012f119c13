#include "runtime/launch/Launcher.h"

#include "compiler/problem/Formats.h"
#include "runtime/support/Try.h"

using llvm::Expected;

namespace scalemm {

/// The copy engine reads zeros outside a tensor, so one row of them serves as
/// an operand of any height.
static KernelBinary withOneRow(KernelBinary binary) {
  for (KernelLaunch &launch : binary.launch.kernels)
    for (KernelParameter &parameter : launch.parameters)
      if (parameter.argument <= Argument::B && !parameter.map.extents.empty())
        llvm::fill(llvm::drop_begin(parameter.map.extents), Extent{1});
  return binary;
}

Expected<Launcher> Launcher::load(Device &device, const Problem &problem,
                                  const KernelBinary &binary) {
  SCALEMM_ASSIGN(
      LoadedModule loaded,
      problem.k
          ? LoadedModule::load(device, binary, toString(problem))
          : LoadedModule::load(device, withOneRow(binary), toString(problem)));
  Launcher launcher(problem);
  if (problem.k == 0)
    SCALEMM_TRY(loaded.during(
        "loading",
        device.allocateZeros(tensorMapAlignment).moveInto(launcher.zeros)));
  launcher.kernels = std::make_shared<LoadedModule>(std::move(loaded));
  return launcher;
}

llvm::Error Launcher::launch(const Arguments &arguments, void *stream) const {
  return prepare(arguments, stream, onStream(stream));
}

llvm::Error Launcher::prepare(const Arguments &arguments, void *stream,
                              Enqueue enqueue) const {
  Bindings bindings;
  SCALEMM_TRY(bindArguments(problem, arguments, bindings));
  if (arguments.m == 0 || problem.n == 0)
    return llvm::Error::success();

  int64_t needed = workspaceBytes(arguments.m);
  SCALEMM_TRY(bindWorkspace(arguments.workspace, needed, bindings));
  SCALEMM_TRY(kernels->checkPointers(bindings, stream));

  std::shared_ptr<void> borrowed;
  if (needed && !arguments.workspace.data) {
    SCALEMM_TRY(kernels->during(
        "taking a workspace, as none was given, for",
        kernels->device->borrow(needed, stream).moveInto(borrowed)));
    bindings[Argument::Workspace].address =
        reinterpret_cast<uintptr_t>(borrowed.get());
  }
  if (zeros)
    for (Argument argument :
         {Argument::A, Argument::B, Argument::AScale, Argument::BScale})
      bindings[argument] = {.name = toString(argument),
                            .address = reinterpret_cast<uintptr_t>(zeros.get()),
                            .rowStride = tensorMapAlignment};
  int64_t piece = kernels->workspace.largestM({arguments.m, problem.k});
  for (int64_t left = arguments.m;; left -= piece) {
    bindings.sizes = {std::min(left, piece), problem.k};
    SCALEMM_TRY(kernels->launch(bindings, enqueue));
    if (left <= piece)
      return llvm::Error::success();
    skipRows(problem, piece, bindings);
  }
}

} // namespace scalemm
