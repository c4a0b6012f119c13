// The lowering, step by step. docs/architecture.md describes each pass.

#ifndef SCALEMM_COMPILER_PASSES_PASSES_H
#define SCALEMM_COMPILER_PASSES_PASSES_H

#include "compiler/Compiler.h"
#include "compiler/schedule/Plan.h"
#include "dialects/smm/Smm.h"
#include "dialects/tile/Tile.h"

namespace scalemm {

// Steps on an smm.gemm. Each checks that the one before it has run.
mlir::LogicalResult placeScales(smm::GemmOp gemm, Arch arch);
mlir::LogicalResult selectSchedule(smm::GemmOp gemm, int multiprocessors);
mlir::LogicalResult splitFold(smm::GemmOp gemm, int multiprocessors);
mlir::LogicalResult orient(smm::GemmOp gemm);
mlir::LogicalResult buildPipeline(smm::GemmOp gemm);

// Steps on a tile.kernel, in order.
void applyScales(tile::KernelOp kernel, const Plan &plan);
void convertOperands(tile::KernelOp kernel, const Plan &plan);
void inlineEpilogue(tile::KernelOp kernel, const Plan &plan);
void splitK(tile::KernelOp kernel, const Plan &plan);
void offloadStores(tile::KernelOp kernel, const Plan &plan);
void stageAccumulators(tile::KernelOp kernel, const Plan &plan);
void overlapMmas(tile::KernelOp kernel, const Plan &plan);
void alternateTeams(tile::KernelOp kernel, const Plan &plan);
void prefetchLead(tile::KernelOp kernel, const Plan &plan);
void lowerLoops(tile::KernelOp kernel, const Plan &plan);
void lowerMma(tile::KernelOp kernel, const Plan &plan);
void lowerConversions(tile::KernelOp kernel, const Plan &plan);
void lowerExpansion(tile::KernelOp kernel, const Plan &plan);
void lowerFold(tile::KernelOp kernel, const Plan &plan);
void lowerPromotion(tile::KernelOp kernel, const Plan &plan);
void lowerStores(tile::KernelOp kernel, const Plan &plan);
void allocateMemory(tile::KernelOp kernel, const Plan &plan);
void lowerChannels(tile::KernelOp kernel, const Plan &plan);
void lowerTransfers(tile::KernelOp kernel, const Plan &plan);
/// Replaces the kernel and its gemm with an llvm.func.
void lowerKernel(tile::KernelOp kernel, const Plan &plan);

/// The name of the pass that makes kernels, and so the first `after`.
constexpr llvm::StringLiteral buildPipelineName = "smm-build-pipeline";

/// The kernel's parameters in order, each once.
struct KernelSignature {
  std::vector<KernelParameter> parameters;
  /// The tile.parameter and tile.tensor_map ops, with their index in that list.
  llvm::SmallVector<std::pair<mlir::Operation *, unsigned>> uses;
};
KernelSignature signatureOf(tile::KernelOp kernel);

/// Expects a kernel that is ready for `lowerKernel`, and the launch of the one
/// before it in the module, if any.
LaunchDescription describeLaunch(tile::KernelOp kernel, const Plan &plan,
                                 const LaunchDescription &previous);

} // namespace scalemm

#endif // SCALEMM_COMPILER_PASSES_PASSES_H
