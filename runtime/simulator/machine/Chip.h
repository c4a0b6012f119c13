// What tells the simulated GPUs apart, from the target notes of the PTX ISA.
// The compiler has a table of its own, so that each checks the other.

#ifndef SCALEMM_RUNTIME_SIMULATOR_MACHINE_CHIP_H
#define SCALEMM_RUNTIME_SIMULATOR_MACHINE_CHIP_H

#include "scalemm/Problem.h"
#include "llvm/ADT/StringRef.h"

namespace scalemm::sim {

struct Chip {
  /// The `.target` of PTX that it runs, and another that it accepts.
  llvm::StringRef name, otherName = {};
  /// The most that one CTA may have.
  uint64_t sharedBytes = 232448;
  uint64_t largestCluster = 16;

  bool wgmma = false;
  /// With tensor memory and CTA groups.
  bool tcgen05 = false;
  /// tcgen05.mma with K = 96, and the descriptors that it needs.
  bool k96 = false;
  /// The `kind::` forms of mma.sync.
  bool mmaKinds = false;
  /// FP4, FP6 and ue8m0 in conversions, tensor maps and ldmatrix.
  bool narrowTypes = false;
  bool f32Pairs = false;
  bool launchControl = false;
  /// A bulk load may name shared::cluster, and multicast. Elsewhere the
  /// assembler turns such a load into a call to the driver.
  bool clusterLoads = true;
};

const Chip &chipOf(Arch arch);

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_MACHINE_CHIP_H
