#include "compiler/quantize/Tile.h"

#include "compiler/schedule/Hardware.h"

namespace scalemm::quant {

constexpr int64_t rowsPerWarp = tileSide / (ctaThreads / hardware::warpThreads);
constexpr int64_t rowsPerRead = hardware::warpThreads / lanesPerRow;
/// So many vectors span the banks of shared memory.
constexpr int bankVectors = 8;

Tile::Tile(Function &b, DataType type)
    : b(b), type(type), size(byteSize(type)), rowBytes(tileSide * size),
      lane(ptx::lane(b)), warp(ptx::warpInCta(b)),
      rows(b.count(Parameter::Rows)), columns(b.count(Parameter::Columns)),
      paddedRows(b.count(Parameter::PaddedRows)), top(ctaIndex(b)), left(top) {
  Int shift = b.count(Parameter::BandShift);
  Int across = larger(b, columns.ceilDiv(tileSide), b.i32(1));
  Int stack = top >> shift;
  Int inBand = top - (stack << shift);
  Int band = stack / across;
  left = (stack - band * across) * tileSide;
  top = ((band << shift) + inBand) * tileSide;
}

Side Tile::side(bool transposed) const {
  if (transposed)
    return {true, columns, paddedRows, left, top};
  return {false, rows, columns, top, left};
}

/// Vectors change places within their row, so that neither way of reading has a
/// bank conflict: one takes every second or fourth vector of a row, and the
/// other the same vector from rows that are a run apart.
Int Tile::vectorOffset(Int vector, Int rowGroup) const {
  return (vector ^ vector / bankVectors ^ rowGroup) * vectorBytes;
}

void Tile::fetch() const {
  int64_t vectors = rowBytes / vectorBytes, step = ctaThreads / vectors;
  Int thread = threadIndex(b);
  Int vector = thread % vectors, row = thread / vectors;
  Int column = left + vector * (vectorBytes / size);
  Int bytes = (columns - column.min(columns)).min(vectorBytes / size) * size;
  Int rowsLeft = rows - (top + row).min(rows);
  Int stride = b.get(Parameter::PlainStride);
  Int from = b.get(Parameter::Plain) + (top + row).toWidth(64) * stride +
             column.toWidth(64) * size;
  Int to = b.shared() + row * rowBytes;
  for (int64_t down = 0; down < tileSide; down += step) {
    Int inRow = to + vectorOffset(vector, b.i32(down / runLength));
    Int present = b.select(b.i32(down) < rowsLeft, bytes, b.i32(0));
    copyVectorAsync(b, inRow + down * rowBytes, from, present);
    from = from + stride * step;
  }
}

void Tile::await() const {
  awaitVectorCopies(b);
  ptx::syncCta(b);
}

void Tile::readAlongRow(Int first, Visit visit) const {
  Int row = first + lane / lanesPerRow;
  Int start = b.shared() + row * rowBytes;
  int64_t vectors = runLength * size / vectorBytes;
  Ints words;
  for (int64_t i = 0; i < vectors; ++i) {
    Int vector = lane % lanesPerRow * vectors + i;
    Int address = start + vectorOffset(vector, first / runLength);
    for (Value word : ptx::loadShared(b, address, b.getI32Type(), 4))
      words.push_back(b(word));
  }
  visit(row, widen(b, type, words));
}

/// A word of a 16-bit source belongs to two columns, and so to two runs.
void Tile::readAlongColumns(Int first, Visit visit) const {
  int64_t perWord = 4 / size;
  Int group = lane % lanesPerRow, word = lane / lanesPerRow;
  Int start = b.shared() + group * (runLength * rowBytes) + word * 4;
  start = start + vectorOffset(first / (vectorBytes / size), group);
  Ints words;
  for (int64_t i = 0; i < runLength; ++i)
    words.push_back(
        b(ptx::loadShared(b, start + i * rowBytes, b.getI32Type(), 1)[0]));
  Values values = widen(b, type, words);
  for (int64_t column = 0; column < perWord; ++column) {
    Values run;
    for (int64_t i = 0; i < runLength; ++i)
      run.push_back(values[i * perWord + column]);
    visit(first + word * perWord + column, run);
  }
}

void Tile::forEachRun(const Side &side, Visit visit) const {
  Int begin = warp * rowsPerWarp;
  Int present = side.rows - side.firstRow.min(side.rows);
  Int step = b.i32(side.transposed ? vectorBytes / size : rowsPerRead);
  b.rolledLoop(begin, present.min(begin + rowsPerWarp), step, [&](Int first) {
    if (side.transposed)
      readAlongColumns(first, visit);
    else
      readAlongRow(first, visit);
  });
}

Int Tile::largestInRuns(const Side &side) const {
  ptx::Variable amax(b, b.getI32Type());
  amax.set(b, b.i32(0));
  forEachRun(side, [&](Int, llvm::ArrayRef<Value> run) {
    Int here = largestMagnitude(b, run);
    amax.set(b, larger(b, b(amax.get(b)), here));
  });
  return b(amax.get(b));
}

Int Tile::largest() const {
  Int mine = largestInRuns(side(false));
  return maxInCta(b, mine,
                  b.shared() + (tileSharedBytes(type) - reductionBytes));
}

Int Tile::scaleSpace(const Side &side) const {
  return b.shared() +
         (tileSide * rowBytes + (side.transposed ? tileScaleBytes : 0));
}

} // namespace scalemm::quant
