// Loads a warp's operands and scales into the registers of mma.sync (PTX ISA,
// "Matrix Fragments for mma.m16n8k32" and "Block Scaling for mma.sync").

#ifndef SCALEMM_COMPILER_TARGET_SM120_OPERANDS_H
#define SCALEMM_COMPILER_TARGET_SM120_OPERANDS_H

#include "compiler/emit/Assembly.h"
#include "compiler/emit/Fragment.h"

namespace scalemm::mmasync {

/// One instruction computes a strip of so many columns.
constexpr int unitColumns = 8;
/// The registers of each operand.
constexpr int stripRegisters = 4, unitRegisters = 2;

/// Reads a slot of an operand, from row `first` on. A step is the 32 bytes of K
/// that one instruction takes.
class MatrixReader {
public:
  MatrixReader(KernelBuilder &b, mlir::Value buffer, mlir::Value slot,
               Int first);

  /// The registers of so many rows, strip by strip.
  ptx::Values strips(int rows, int step);
  /// Of so many columns of the product, unit by unit.
  ptx::Values units(int columns, int step);

private:
  ptx::Values load(Int laneOffset, int row, int step, int matrices);

  KernelBuilder &b;
  tile::BufferType type;
  /// Of a panel's rows, in bytes.
  int width;
  Int start, lane;
};

/// For each step of a K block, the scale register of each strip or unit.
using ScaleRegisters = llvm::SmallVector<ptx::Values, 4>;
ScaleRegisters loadScales(KernelBuilder &b, tile::LoadOp op, int steps);

} // namespace scalemm::mmasync

#endif // SCALEMM_COMPILER_TARGET_SM120_OPERANDS_H
