#ifndef SCALEMM_DIALECTS_SMM_ARGUMENT_H
#define SCALEMM_DIALECTS_SMM_ARGUMENT_H

#include "llvm/ADT/StringRef.h"

#include <array>
#include <optional>

namespace scalemm {

/// What a caller passes to a GEMM. Cache entries store these by name.
enum class Argument {
  A,
  B,
  AScale,
  BScale,
  AGlobalScale,
  BGlobalScale,
  Alpha,
  DeviceAlpha,
  Beta,
  Bias,
  C,
  D,
  ResultScale,
  Workspace,
};

constexpr std::array<llvm::StringLiteral, 14> argumentNames = {"a",
                                                               "b",
                                                               "a_scale",
                                                               "b_scale",
                                                               "a_global_scale",
                                                               "b_global_scale",
                                                               "alpha",
                                                               "device_alpha",
                                                               "beta",
                                                               "bias",
                                                               "c",
                                                               "d",
                                                               "result_scale",
                                                               "workspace"};

inline llvm::StringRef toString(Argument argument) {
  return argumentNames[static_cast<size_t>(argument)];
}

inline std::optional<Argument> parseArgument(llvm::StringRef name) {
  for (size_t i = 0; i < argumentNames.size(); ++i)
    if (name == argumentNames[i])
      return static_cast<Argument>(i);
  return std::nullopt;
}

} // namespace scalemm

#endif // SCALEMM_DIALECTS_SMM_ARGUMENT_H
