#include "compiler/target/sm120/Operands.h"

#include "compiler/emit/Decoding.h"
#include "compiler/problem/Formats.h"
#include "compiler/problem/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm::mmasync {

using namespace hardware;

MatrixReader::MatrixReader(KernelBuilder &b, Value buffer, Value slot,
                           Int first)
    : b(b), type(cast<BufferType>(buffer.getType())),
      width(std::min(type.getRowBytes(), operandRowBytes)),
      start(b.address(buffer, slot) + first * width), lane(ptx::lane(b)) {}

/// Each lane names 16 bytes of a row, and each eight lanes a matrix.
ptx::Values MatrixReader::load(Int laneOffset, int row, int step,
                               int matrices) {
  int panelSteps = width / mmaRowBytes;
  Int own = swizzled(laneOffset, width) ^ step % panelSteps * mmaRowBytes;
  int line = step / panelSteps * type.getRows() + row;
  int bits = type.getLayout() == Layout::Padded ? type.getBits() : 16;
  ptx::Values registers =
      ptx::loadMatrices(b, start + own + line * width, matrices, bits);
  // The load leaves FP4 in the low bits of each byte, and the MMA wants it in
  // the middle.
  if (bits == 4)
    for (Value &word : registers)
      word = b(word) << 2;
  return registers;
}

ptx::Values MatrixReader::strips(int rows, int step) {
  Int offset = lane % stripRows * width + lane / stripRows * chunkBytes;
  ptx::Values registers;
  for (int row = 0; row < rows; row += stripRows)
    registers.append(load(offset, row, step, stripRegisters));
  return registers;
}

ptx::Values MatrixReader::units(int columns, int step) {
  Int inUnit = lane % unitColumns * width + lane / unitColumns % 2 * chunkBytes;
  Int inTwo = inUnit + lane / 16 * (unitColumns * width);
  ptx::Values registers;
  for (int column = 0; column < columns; column += 2 * unitColumns)
    registers.append(column + unitColumns < columns
                         ? load(inTwo, column, step, 2 * unitRegisters)
                         : load(inUnit, column, step, unitRegisters));
  return registers;
}

// The MMA's selectors could pick a step's bytes from a whole word, and let one
// register serve several strips. No kernel that the simulator is calibrated on
// uses them, so each register holds just its own bytes.
ScaleRegisters loadScales(KernelBuilder &b, LoadOp op, int steps) {
  BufferType type = op.getBuffer().getType();
  FragmentLayout layout(op.getFragment());
  bool alongRows = op.getAxis() == Axis::Rows;
  int length = alongRows ? layout.warpHeight() : layout.warpWidth();
  int bytes = type.getColumns() / steps;
  Int lane = ptx::lane(b);
  Int own = alongRows ? lane / 4 + lane % 2 * matrixRows : lane / 4;
  Int first =
      layout.warpStart(b, op.getAxis()) + layout.partStart(op.getAxis());

  bool chunks = type.getLayout() == Layout::Chunks;
  auto offsetOf = [&](Int row) {
    if (!chunks)
      return row * type.getRowBytes();
    return row / chunk::rows * (chunk::rows * type.getRowBytes()) +
           chunk::rowOffset(row % chunk::rows);
  };
  // Offsets add up unless rows carry from one run of 32 into the next.
  bool adds = !chunks || llvm::isPowerOf2_32(length);
  Int start = b.address(op.getBuffer(), op.getSlot());
  ScaleRegisters registers(steps);
  for (int row = 0; row < length; row += alongRows ? stripRows : unitColumns) {
    Int address = adds ? start + offsetOf(first + own) + offsetOf(b.i32(row))
                       : start + offsetOf(first + own + row);
    for (int step = 0; step < steps; ++step) {
      int scale = step * bytes;
      int along =
          chunks ? scale / chunk::scales * chunk::bytes + scale % chunk::scales
                 : scale;
      Value loaded = ptx::loadShared(b, address + along,
                                     b.getIntegerType(8 * bytes), 1)[0];
      registers[step].push_back(b(loaded).toWidth(32));
    }
  }
  return registers;
}

} // namespace scalemm::mmasync
