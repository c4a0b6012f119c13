// Reads the options that several commands share.

#ifndef SCALEMM_TOOLS_SCALEMM_COMMON_OPTIONS_H
#define SCALEMM_TOOLS_SCALEMM_COMMON_OPTIONS_H

#include "runtime/simulator/Simulator.h"
#include "runtime/support/Try.h"
#include "tools/scalemm/common/Commands.h"

namespace scalemm::cli {

/// Parses `text` into `target` if it was given. An error names the flag.
template <typename Target, typename Parse>
llvm::Error parseOption(llvm::StringRef flag, const Text &text, Parse parse,
                        Target &target) {
  if (!text)
    return llvm::Error::success();
  return withContext(flag, parse(*text).moveInto(target));
}

/// An operand, or "none".
llvm::Expected<std::optional<Operand>> parseOutputFormat(llvm::StringRef text);

/// The operands, output type and accumulation mode; no sizes.
llvm::Expected<Problem> parseGemmOptions(const GemmOptions &options);

llvm::Error parseEpilogueOptions(const EpilogueOptions &options,
                                 Problem &problem);

/// A problem for each shape, with its m as the expected one.
llvm::Expected<std::vector<Problem>>
parseModelOptions(const ModelOptions &options, Number m);

struct ChosenDevice {
  std::unique_ptr<Device> device;
  /// Set if `device` is the simulator, to make more like it.
  std::optional<SimulatorOptions> simulator;
};

struct DeviceRequest {
  /// auto, gpu or sim.
  std::string kind;
  std::optional<Arch> arch;
};
llvm::Expected<DeviceRequest> parseDeviceOptions(const DeviceOptions &options);

/// With `auto`, says on standard error what it took.
llvm::Expected<ChosenDevice> chooseDevice(const DeviceOptions &options);

} // namespace scalemm::cli

#endif // SCALEMM_TOOLS_SCALEMM_COMMON_OPTIONS_H
