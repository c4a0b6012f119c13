// The steps that lower any tile.kernel, in order. They read nothing but its IR.

#ifndef SCALEMM_COMPILER_PASSES_LOWER_LOWERING_H
#define SCALEMM_COMPILER_PASSES_LOWER_LOWERING_H

#include "compiler/problem/Launch.h"
#include "dialects/tile/Tile.h"

namespace scalemm {

void lowerLoops(tile::KernelOp kernel);
void lowerConversions(tile::KernelOp kernel);
/// The first part of that.
void lowerLookups(tile::KernelOp kernel);
void lowerExpansion(tile::KernelOp kernel);
void lowerFold(tile::KernelOp kernel);
void lowerPromotion(tile::KernelOp kernel);
mlir::LogicalResult lowerSweeps(tile::KernelOp kernel);
mlir::LogicalResult lowerStores(tile::KernelOp kernel);
void lowerScales(tile::KernelOp kernel);
mlir::LogicalResult allocateMemory(tile::KernelOp kernel);
void lowerChannels(tile::KernelOp kernel);
void lowerGroups(tile::KernelOp kernel);
void lowerGathers(tile::KernelOp kernel);
mlir::LogicalResult lowerTransfers(tile::KernelOp kernel);
/// Replaces the kernel with an llvm.func.
mlir::LogicalResult lowerKernel(tile::KernelOp kernel);

struct KernelSignature {
  /// In order, each once.
  std::vector<KernelParameter> parameters;
  /// The ops that stand for them, with their index in that list.
  llvm::SmallVector<std::pair<mlir::Operation *, unsigned>> uses;
};

// These take kernels that are ready for `lowerKernel`. They report what the
// launcher could not work out.
mlir::FailureOr<KernelSignature> signatureOf(tile::KernelOp kernel);
mlir::LogicalResult addLaunch(tile::KernelOp kernel,
                              LaunchDescription &description);

} // namespace scalemm

#endif // SCALEMM_COMPILER_PASSES_LOWER_LOWERING_H
