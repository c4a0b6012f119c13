#include "runtime/simulator/machine/Chip.h"

#include "llvm/Support/ErrorHandling.h"

namespace scalemm::sim {

constexpr Chip sm90 = {.name = "sm_90a", .wgmma = true};
constexpr Chip sm100 = {.name = "sm_100a",
                        .tcgen05 = true,
                        .narrowTypes = true,
                        .f32Pairs = true,
                        .launchControl = true};
constexpr Chip sm103 = {.name = "sm_103a",
                        .tcgen05 = true,
                        .k96 = true,
                        .narrowTypes = true,
                        .f32Pairs = true,
                        .launchControl = true};
constexpr Chip sm120 = {.name = "sm_120f",
                        .otherName = "sm_120a",
                        .sharedBytes = 101376,
                        .largestCluster = 8,
                        .mmaKinds = true,
                        .narrowTypes = true,
                        .f32Pairs = true,
                        .launchControl = true,
                        .clusterLoads = false};

const Chip &chipOf(Arch arch) {
  switch (arch) {
  case Arch::Sm90a:
  case Arch::Sm90aSync:
    return sm90;
  case Arch::Sm100a:
    return sm100;
  case Arch::Sm103a:
    return sm103;
  case Arch::Sm120f:
    return sm120;
  }
  llvm_unreachable("unhandled architecture");
}

} // namespace scalemm::sim
