#include "compiler/emit/ScaleAccess.h"

#include "compiler/emit/Instructions.h"

using scalemm::tile::ParameterKind;

namespace scalemm {

static int64_t columnsOf(const Plan &plan, const Side &side) {
  return scaleShape(side.operand.scaling, 1, plan.problem.k).columns;
}

Int scaleWordAddress(KernelBuilder &b, const Plan &plan, const Side &side,
                     Int row, Int word) {
  int64_t columns = columnsOf(plan, side);
  int64_t words = llvm::divideCeil(columns, chunk::scales);
  Int start = b(b.parameter(ParameterKind::Pointer, side.scale));
  Int clamped = word.min(words - 1).toWidth(64);
  if (side.operand.scaleLayout == ScaleLayout::Swizzled) {
    start = start + (row / chunk::rows).toWidth(64) * (words * chunk::bytes);
    start = start + chunk::rowOffset(row % chunk::rows).toWidth(64);
    return start + clamped * chunk::bytes;
  }
  Int stride = b(b.parameter(ParameterKind::RowStride, side.scale));
  start = start + row.toWidth(64) * stride;
  return start + clamped * chunk::scales;
}

Int scaleAddress(KernelBuilder &b, const Plan &plan, const Side &side, Int row,
                 Int column) {
  Int word = scaleWordAddress(b, plan, side, row, column / chunk::scales);
  return word + (column % chunk::scales).toWidth(64);
}

Int loadScaleWord(KernelBuilder &b, const Plan &plan, const Side &side, Int row,
                  Int word) {
  int64_t columns = columnsOf(plan, side);
  Int value = b.i32(0);
  if (side.operand.scaleLayout == ScaleLayout::Swizzled ||
      columns % chunk::scales == 0) {
    value = ptx::loadGlobal(b, scaleWordAddress(b, plan, side, row, word), 32);
  } else {
    Int start = scaleWordAddress(b, plan, side, row, b.i32(0));
    for (int i = 0; i < chunk::scales; ++i) {
      Int column = (word * chunk::scales + i).min(columns - 1).toWidth(64);
      value = value | ptx::loadGlobal(b, start + column, 8).toWidth(32)
                          << 8 * i;
    }
  }
  int64_t whole = columns / chunk::scales;
  Int partial = value & ((int64_t{1} << 8 * (columns % chunk::scales)) - 1);
  Int zero = b.i32(0);
  Int last = b.select(word.equals(whole), partial, zero);
  return b.select(word < whole, value, last);
}

} // namespace scalemm
