// What tells the targets apart. Code asks for a capability, never for a name.

#ifndef SCALEMM_COMPILER_PROBLEM_TARGETS_H
#define SCALEMM_COMPILER_PROBLEM_TARGETS_H

#include "scalemm/Problem.h"
#include "llvm/ADT/StringRef.h"

namespace scalemm {

/// The family of MMA instructions. Each has a folder in compiler/target.
enum class TensorCore { Wgmma, Tcgen05, MmaSync };

struct Capabilities {
  TensorCore core;
  /// 16 needs the non-portable cluster attribute.
  int maxClusterSize;
  /// The most that one CTA may have.
  int sharedBytes = 232448;
  /// The copy engine can write to other CTAs of the cluster.
  bool multicast = false;
  /// One thread issues the MMAs, which sum into tensor memory. Otherwise the
  /// math warps issue their own, into registers.
  bool tensorMemory = false;
  /// A warp loads both operands into registers, and its MMAs end before its
  /// next instruction. Otherwise they read shared memory in the background.
  bool warpMmas = false;
  /// The tensor core reads 8-bit operands that are stored MN-major.
  bool mnMajor = false;
  /// Two CTAs can run one MMA.
  bool ctaPairs = false;
  /// The tensor core applies MX and NV scales.
  bool blockScales = false;
  /// The MMA's rows may come from registers.
  bool registerOperand = false;
  /// FP8 MMAs keep fewer bits of a sum than f32 has.
  bool shortFp8Sums = false;
  /// An instruction rounds f32 to FP4.
  bool fp4Conversion = false;
  /// An MMA takes 96 elements of FP4 in the time of 64.
  bool longFp4 = false;
};

constexpr Capabilities sm90 = {.core = TensorCore::Wgmma,
                               .maxClusterSize = 8,
                               .multicast = true,
                               .registerOperand = true,
                               .shortFp8Sums = true};
constexpr Capabilities sm100 = {.core = TensorCore::Tcgen05,
                                .maxClusterSize = 16,
                                .multicast = true,
                                .tensorMemory = true,
                                .mnMajor = true,
                                .ctaPairs = true,
                                .blockScales = true,
                                .fp4Conversion = true};
constexpr Capabilities sm103 = [] {
  Capabilities capabilities = sm100;
  capabilities.longFp4 = true;
  return capabilities;
}();
constexpr Capabilities sm120 = {.core = TensorCore::MmaSync,
                                .maxClusterSize = 8,
                                .sharedBytes = 101376,
                                .warpMmas = true,
                                .blockScales = true,
                                .registerOperand = true,
                                .fp4Conversion = true};

constexpr Capabilities onHopper(Capabilities capabilities) {
  capabilities.blockScales = capabilities.fp4Conversion = false;
  return capabilities;
}

struct TargetEntry {
  Arch value;
  /// The target that it is assembled for and runs on.
  Arch silicon;
  /// The first of `silicon`'s goes to LLVM and ptxas. The driver's compute
  /// capability, as "9.0", must be among them.
  llvm::StringLiteral names;
  Capabilities capabilities;
};

/// In the order of the enumerators.
constexpr TargetEntry targets[] = {
    {Arch::Sm90a, Arch::Sm90a, "sm_90a sm_90 sm90a sm90 90a 90 9.0", sm90},
    {Arch::Sm100a, Arch::Sm100a, "sm_100a sm_100 sm100a sm100 100a 100 10.0",
     sm100},
    {Arch::Sm103a, Arch::Sm103a, "sm_103a sm_103 sm103a sm103 103a 103 10.3",
     sm103},
    {Arch::Sm120f, Arch::Sm120f,
     "sm_120f sm_120 sm_120a sm120f sm120 120f 120 12.0 sm_121 sm_121a sm121 "
     "121 12.1",
     sm120},
    {Arch::Sm90aSync, Arch::Sm90a, "sm_90a_sync", onHopper(sm120)}};

constexpr Arch siliconOf(Arch arch) {
  return targets[static_cast<size_t>(arch)].silicon;
}

constexpr const Capabilities &capabilitiesOf(Arch arch) {
  return targets[static_cast<size_t>(arch)].capabilities;
}

} // namespace scalemm

#endif // SCALEMM_COMPILER_PROBLEM_TARGETS_H
