// ldmatrix and stmatrix. Each row of a matrix is 16 bytes of shared memory, and
// the lanes give the rows' addresses in order.

#include "runtime/simulator/instructions/Decoder.h"

#include <cstring>

using namespace llvm;

namespace scalemm::sim {
namespace {

using Row = std::array<uint8_t, 16>;

struct MatrixMove {
  bool load = true, transposed = false;
  /// Of one matrix.
  unsigned rows = 8;
  /// Elements of 4 and 6 bits lie at the start of a row, and get a byte each.
  unsigned elementBits = 16;
  Space space = Space::Generic;
  Address address;
  /// A register for every 8 rows.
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
      else if (rows == 8)
        for (size_t j = 0; j < 2; ++j)
          move(bytes + 2 * j, memory[8 * i + 2 * place + j] + 2 * group, 2);
      else
        for (size_t j = 0; j < 4; ++j)
          move(bytes + j,
               memory[i / 2 * 16 + 4 * place + j] + i % 2 * 8 + group, 1);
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

/// Takes the type of a shape with 16 columns, and returns its name.
static std::string takeNarrowType(Decoder &decoder, MatrixMove &move) {
  decoder.require(&Chip::narrowTypes, "ldmatrix of 16 columns");
  if (move.transposed != (move.rows == 16))
    decoder.fail("m16n16 needs .trans, and m8n16 takes none");
  if (move.transposed && decoder.take("b8")) {
    move.elementBits = 8;
    return "b8";
  }
  decoder.need({"b8x16"});
  StringRef source = decoder.need({"b4x16_p64", "b6x16_p32"});
  move.elementBits = source == "b4x16_p64" ? 4 : 6;
  return source.str();
}

static Action decodeMatrixMove(Decoder &decoder) {
  MatrixMove move;
  move.load = decoder.opcode == "ldmatrix";
  decoder.syncAligned();
  StringRef shape = move.load ? decoder.need({"m8n8", "m8n16", "m16n16"})
                              : decoder.need({"m8n8"});
  move.rows = shape == "m16n16" ? 16 : 8;
  move.transposed = decoder.take("trans");
  std::string type = shape == "m8n8" ? decoder.need({"b16"}).str()
                                     : takeNarrowType(decoder, move);
  StringRef count = move.rows == 16 ? decoder.need({"x1", "x2"})
                                    : decoder.need({"x1", "x2", "x4"});
  unsigned registers = (count.back() - '0') * move.rows / 8;
  move.space = decoder.space();
  if (move.load) {
    move.data = decoder.results(registers);
    move.form = formatv("ldmatrix.{0}{1}.{2}", shape,
                        move.transposed ? ".trans" : "", type);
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
