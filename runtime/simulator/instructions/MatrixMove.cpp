// ldmatrix and stmatrix. A matrix is 8 rows of 16 bytes, and the lanes give the
// rows' addresses in order. Lane 4g + q holds bytes 4q to 4q + 3 of row g.

#include "runtime/simulator/instructions/Decoder.h"

#include <cstring>

using namespace llvm;

namespace scalemm::sim {
namespace {

using Row = std::array<uint8_t, 16>;

struct MatrixMove {
  bool load = true, transposed = false;
  /// Elements of 4 and 6 bits lie at the start of a row, and get a byte each.
  unsigned elementBits = 16;
  Space space = Space::Generic;
  Address address;
  /// A register for each matrix.
  Regs data;
  std::string form;

  void operator()(Step &step) const;
  /// Calls `move` on each run of a register's bytes and its place in a row.
  template <typename Move>
  void pair(Step &step, ArrayRef<uint8_t *> memory, Move move) const;
};

} // namespace

template <typename Move>
void MatrixMove::pair(Step &step, ArrayRef<uint8_t *> memory, Move move) const {
  for (size_t i = 0; i < data.size(); ++i) {
    for (size_t lane = 0; lane < warpSize; ++lane) {
      auto *bytes = reinterpret_cast<uint8_t *>(&step[data[i]][lane]);
      size_t group = lane / 4, place = lane % 4;
      if (!transposed)
        move(bytes, memory[8 * i + group] + 4 * place, 4);
      else
        for (size_t j = 0; j < 2; ++j)
          move(bytes + 2 * j, memory[8 * i + 2 * place + j] + 2 * group, 2);
    }
  }
}

void MatrixMove::operator()(Step &step) const {
  if (!form.empty())
    step.noteForm(form);
  std::array<uint8_t *, warpSize> memory;
  std::array<Row, warpSize> unpacked;
  for (unsigned lane = 0; lane < 8 * data.size(); ++lane) {
    SharedRange row = step.shared(space, step.at(address, lane), 16, 16);
    if (!row || !step.track(row, load ? Effect::Read : Effect::Write))
      return;
    memory[lane] = row.data();
    if (elementBits < 8) {
      for (unsigned i = 0; i < 16; ++i)
        unpacked[lane][i] = packedElement(row.data(), i, elementBits);
      memory[lane] = unpacked[lane].data();
    }
  }
  if (load)
    pair(step, memory, [](uint8_t *reg, const uint8_t *row, size_t bytes) {
      std::memcpy(reg, row, bytes);
    });
  else
    pair(step, memory, [](const uint8_t *reg, uint8_t *row, size_t bytes) {
      std::memcpy(row, reg, bytes);
    });
}

static Action decodeMatrixMove(Decoder &decoder) {
  MatrixMove move;
  move.load = decoder.opcode == "ldmatrix";
  decoder.syncAligned();
  StringRef type;
  if (move.load && decoder.take("m8n16")) {
    decoder.require(&Chip::narrowTypes, "ldmatrix of 4 and 6 bits");
    decoder.need({"b8x16"});
    type = decoder.need({"b4x16_p64", "b6x16_p32"});
    move.elementBits = type == "b4x16_p64" ? 4 : 6;
  } else {
    decoder.need({"m8n8"});
    type = decoder.need({"b16"});
    move.transposed = decoder.take("trans");
  }
  unsigned registers = decoder.need({"x1", "x2", "x4"}).back() - '0';
  move.space = decoder.space();
  if (move.load) {
    move.data = decoder.results(registers);
    move.form =
        formatv("ldmatrix{0}.{1}", move.transposed ? ".trans" : "", type);
  }
  move.address = decoder.address();
  if (!move.load)
    move.data = decoder.values(registers);
  return move;
}

std::vector<Opcode> matrixMoveOpcodes() {
  return {{"ldmatrix", decodeMatrixMove}, {"stmatrix", decodeMatrixMove}};
}

} // namespace scalemm::sim
