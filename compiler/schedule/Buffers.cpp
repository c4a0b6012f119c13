// The shapes of a plan's buffers.

#include "compiler/schedule/Hardware.h"
#include "compiler/schedule/Plan.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using llvm::SmallVector;

namespace scalemm {

using namespace hardware;

int Plan::stageRowBytes(const Side &side) const {
  return decodes ? blockK * elementBits(side.operand.element) / 8
                 : operandRowBytes;
}

int Plan::mmaBlockBytes() const {
  return decodes ? 2 * blockK : std::min(blockK, operandRowBytes);
}

int Plan::boxWidth(const Side &side) {
  return std::gcd(side.held, operandRowBytes);
}

bool Plan::padded(const Side &side) const {
  const Side &other = &side == &rows ? columns : rows;
  return !decodes &&
         elementBits(side.operand.element) < elementBits(other.operand.element);
}

int Plan::chunksAlongK() const { return blockK / rows.block.k / chunk::scales; }

int Plan::chunkRows(const Side &side) const {
  return llvm::divideCeil(side.tile, chunk::rows);
}

VectorInput Plan::scaleVector(const Side &side) const {
  // Tiles start at multiples of their length, so a granule never straddles two
  // of the operand's blocks.
  int granule = std::gcd<int>(side.tile, side.block.rows);
  return {side.scale,           DataType::F32, &side == &rows,
          int(side.block.rows), granule,       side.tile / granule};
}

SmallVector<VectorInput, 2> Plan::scaleVectors(Site site) const {
  SmallVector<VectorInput, 2> vectors;
  for (const Side *side : {&rows, &columns})
    if (side->site == site)
      vectors.push_back(scaleVector(*side));
  return vectors;
}

static VectorInput uniformVector(const Plan &plan, Argument argument) {
  return {argument, DataType::F32, true, 0, plan.rows.tile, 1};
}

SmallVector<VectorInput, 2> Plan::globalScaleVectors() const {
  SmallVector<VectorInput, 2> vectors;
  for (const Side *side : {&rows, &columns})
    if (side->operand.globalScale)
      vectors.push_back(uniformVector(*this, side->globalScale));
  return vectors;
}

std::optional<VectorInput> Plan::alphaVector() const {
  if (!problem.deviceAlpha)
    return std::nullopt;
  return uniformVector(*this, Argument::DeviceAlpha);
}

std::optional<VectorInput> Plan::resultScaleVector() const {
  if (!problem.resultScale)
    return std::nullopt;
  return uniformVector(*this, Argument::ResultScale);
}

std::optional<VectorInput> Plan::biasVector() const {
  if (!problem.bias)
    return std::nullopt;
  int count = schedule.swap ? rows.tile : columns.tile;
  return VectorInput{Argument::Bias, *problem.bias, schedule.swap, 1, 1, count};
}

Allocation Plan::operandBuffer(const Side &side) const {
  return {schedule.stages, side.held * stageRowBytes(side),
          swizzleRows * operandRowBytes};
}

int Plan::convertedSlots() const {
  // Half a K block each, so that the widest tile still has three stages.
  if (schedule.expand)
    return 2 * schedule.stages - 1;
  int held = 0;
  for (const Side *side : {&rows, &columns})
    held += side->route == Route::Converted ? side->held : 0;
  // Narrow blocks pass quickly, so they need more slack and can afford it.
  return held * mmaBlockBytes() <= 16384 ? 3 : 2;
}

Allocation Plan::convertedBuffer(const Side &side) const {
  int rowBytes =
      decodes && !schedule.expand ? mmaBlockBytes() : operandRowBytes;
  return {convertedSlots(), side.held * rowBytes,
          swizzleRows * operandRowBytes};
}

Allocation Plan::scaleBytesBuffer(const Side &side) const {
  return {schedule.stages, int(side.held * blockK / side.block.k), 16};
}

Allocation Plan::chunkBuffer(const Side &side) const {
  return {schedule.stages, int(chunkRows(side) * chunksAlongK() * chunk::bytes),
          128};
}

Allocation Plan::partialsBuffer() const {
  return {1, (schedule.splitK - 1) * schedule.rows * schedule.columns * 4, 16};
}

Allocation Plan::stagingBuffer() const {
  return {1, mathWarps() * stagingBytesPerWarp, swizzleRows * operandRowBytes};
}

int Plan::storeHeight() const {
  // The copy engine takes a box from all warps, or from each.
  if (schedule.offload)
    return schedule.swap ? columns.tile : rows.tile;
  return schedule.swap ? storeColumns : stripRows;
}

Allocation Plan::accumulatorBuffer() const {
  return {accumulatorOverlap ? 2 : accumulatorSlots, schedule.columns, 16,
          accumulatorOverlap};
}

Allocation Plan::tensorScaleBuffer(const Side &side) const {
  return {1, chunkRows(side) * chunksAlongK() * tensorColumnsPerChunk,
          tensorColumnsPerChunk};
}

} // namespace scalemm
