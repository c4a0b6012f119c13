// The shapes of a plan's buffers.

#include "compiler/problem/Hardware.h"
#include "compiler/problem/Kinds.h"
#include "compiler/schedule/Plan.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace scalemm {

using namespace hardware;
using tile::Layout;

int Plan::stageRowBytes(const Side &side) const {
  return decodes || side.inRegisters()
             ? blockK * elementBits(side.operand.element) / 8
             : rowBytes;
}

int Plan::mmaBlockBytes() const { return decodes ? 2 * blockK : rowBytes; }

bool Plan::padded(const Side &side) const {
  const Side &other = &side == &rows ? columns : rows;
  return !decodes && !side.inRegisters() &&
         needsPadding(side.operand, other.operand);
}

VectorInput Plan::scaleVector(const Side &side) const {
  // Tiles start at multiples of their length, so a granule never straddles two
  // of the operand's blocks.
  int granule = std::gcd<int>(side.tile, side.block.rows);
  // Interleaved, a turn's rows lie twice as far apart.
  if (side.pairs && side.block.rows > 1)
    granule = std::gcd<int>(
        side.pairs,
        side.block.rows / (problem.gate.layout == GateLayout::Halves ? 1 : 2));
  return {&side == &rows, granule, side.tile / granule};
}

VectorInput Plan::inputVector(const EpilogueInput &input) const {
  EpilogueInput::Sharing sharing = input.sharingIn(problem);
  if (sharing == EpilogueInput::Sharing::All)
    return {true, rows.tile, 1};
  bool alongRows = schedule.swap == (sharing == EpilogueInput::Sharing::Column);
  return {alongRows, 1, alongRows ? rows.tile : columns.tile};
}

BufferShape Plan::operandBuffer(const Side &side) const {
  Layout layout = side.mnMajor() ? Layout::MnMajor
                  : padded(side) ? Layout::Padded
                                 : Layout::KMajor;
  return {schedule.stages, side.held, blockK, elementBits(side.operand.element),
          layout};
}

int Plan::slotsPerBlock() const {
  // With halves, the widest tile still has three stages. They serve one part.
  return schedule.expand || (columns.route == Route::Copied && !promotes &&
                             partRows == rows.tile && columns.tile > 128)
             ? 2
             : 1;
}

int Plan::convertedSlots() const {
  if (columns.route == Route::Permuted)
    return schedule.stages;
  if (columns.skipsStage())
    return slotsPerBlock() == 2 ? 2 * schedule.stages - 1 : schedule.stages;
  int held = 0;
  for (const Side *side : {&rows, &columns})
    held += side->route == Route::Converted ? side->held * side->terms : 0;
  // Narrow blocks pass quickly, so they need more slack and can afford it.
  return held * mmaBlockBytes() <= 16384 ? 3 : 2;
}

BufferShape Plan::convertedBuffer(const Side &side) const {
  return {convertedSlots(), side.held, blockK * side.terms / slotsPerBlock(),
          decodes ? 16 : elementBits(side.operand.element), Layout::KMajor};
}

BufferShape Plan::wordsBuffer(const Side &side, int bytesEach) const {
  int inBlock = side.block.k ? blockK / side.block.k : 1;
  return {schedule.stages, side.held, std::max(inBlock, 4 / bytesEach),
          8 * bytesEach, Layout::Plain};
}

bool Plan::hasWholeWords(const Side &side, int bytesEach) const {
  int64_t perWord = side.block.k * 4 / bytesEach;
  int64_t length = k.isConstant() && perWord
                       ? llvm::alignTo(k.factor, side.block.k)
                       : k.factor;
  return side.operand.scaleLayout == ScaleLayout::Swizzled || bytesEach == 4 ||
         (perWord && length % perWord == 0);
}

BufferShape Plan::nativeScaleBuffer(const Side &side) const {
  // Only tensor memory needs them rearranged.
  if (side.gathered && !target().tensorMemory)
    return wordsBuffer(side, 1);
  return {schedule.stages, int(llvm::alignTo(side.tile, chunk::rows)),
          int(blockK / side.block.k), 8, Layout::Chunks};
}

BufferShape Plan::tensorScaleBuffer(const Side &side) const {
  BufferShape chunks = nativeScaleBuffer(side);
  return {1, chunks.rows, chunks.columns, chunks.bits, Layout::Tensor};
}

BufferShape Plan::groupTable() const {
  return {3, int(problem.groups), 1, 32, Layout::Plain};
}

BufferShape Plan::partialsBuffer() const {
  return {1, (chainsSums() ? 1 : schedule.splitK - 1) * schedule.rows,
          schedule.columns, 32, Layout::Plain};
}

BufferShape Plan::stagingBuffer() const {
  // The copy engine takes a box from all warps, or from each.
  int height = schedule.swap ? storeColumns : output.stripRows;
  if (schedule.offload)
    height = schedule.swap ? output.columns : output.rows;
  int size = outputBits(problem) / 8;
  return {mathWarps() * stagingBytesPerWarp / (height * storeWidth * size),
          height, storeWidth, 8 * size, Layout::Boxes};
}

BufferShape Plan::accumulatorBuffer() const {
  return {.slots = accumulatorOverlap ? 2 : accumulatorSlots,
          .rows = schedule.rows,
          .columns = schedule.columns,
          .bits = 32,
          .layout = Layout::Tensor,
          .overlap = accumulatorOverlap};
}

} // namespace scalemm
