// The steps that build and shape a kernel. They are the only ones that see a
// plan. Passes.td declares the passes that run them.

#ifndef SCALEMM_COMPILER_PASSES_PASSES_H
#define SCALEMM_COMPILER_PASSES_PASSES_H

#include "dialects/smm/Quantize.h"
#include "dialects/tile/Tile.h"
#include "scalemm/Problem.h"

namespace scalemm {

struct Plan;

// Steps on an smm op. Each checks that the one before it has run.
mlir::LogicalResult placeScales(smm::GemmOp gemm, Arch arch);
mlir::LogicalResult selectSchedule(smm::GemmOp gemm, int multiprocessors);
mlir::LogicalResult splitFold(smm::GemmOp gemm, int multiprocessors);
mlir::LogicalResult orient(smm::GemmOp gemm);
mlir::LogicalResult buildPipeline(smm::GemmOp gemm);
mlir::LogicalResult splitQuantize(smm::QuantizeOp op);
mlir::LogicalResult buildQuantizer(mlir::Operation *op, Arch arch);

/// The name of the pass that makes a gemm's kernel, and so its first `after`.
constexpr llvm::StringLiteral buildPipelineName = "smm-build-pipeline";

/// Lets one of a fold's two products run only if it is needed, and puts the
/// kernel that folds in front of the first.
void buildFold(tile::KernelOp kernel, const Plan &plan);

/// The part of `convertOperands` for `lookup=1`, given the buffer of scales.
void lookUpRows(tile::KernelOp kernel, const Plan &plan, mlir::Value scales);

/// The part of `listGroups` for a plan that `skipsStrips`, given a group's
/// rows.
void skipStrips(tile::KernelOp kernel, const Plan &plan, mlir::Value count);

// Steps on a gemm's kernel, in order.
void applyScales(tile::KernelOp kernel, const Plan &plan);
void convertOperands(tile::KernelOp kernel, const Plan &plan);
mlir::LogicalResult inlineEpilogue(tile::KernelOp kernel, const Plan &plan);
void splitK(tile::KernelOp kernel, const Plan &plan);
void offloadStores(tile::KernelOp kernel, const Plan &plan);
void alternateTeams(tile::KernelOp kernel, const Plan &plan);
void listGroups(tile::KernelOp kernel, const Plan &plan);
void prefetchLead(tile::KernelOp kernel, const Plan &plan);

} // namespace scalemm

#endif // SCALEMM_COMPILER_PASSES_PASSES_H
