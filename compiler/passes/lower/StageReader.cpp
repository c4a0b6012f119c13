#include "compiler/passes/lower/StageReader.h"

#include "compiler/problem/Hardware.h"

#include <numeric>

using namespace mlir;

namespace scalemm {

using hardware::operandRowBytes;
using ptx::Values;

StageReader::Units StageReader::locate(Value buffer, Value slot, Value column,
                                       int group) {
  if (!buffer)
    return {};
  auto held = cast<tile::BufferType>(buffer.getType());
  Int address = b.address(buffer, slot);
  if (!type.getElement().isInteger())
    return {held, address, rowLanes, held.getColumns() / rowLanes};
  int inBlock = group ? type.getColumns() / group : 1;
  int bytes = held.getBits() / 8;
  if (group && inBlock < held.getColumns())
    address = address + b(column) / group % held.getColumns() * bytes;
  return {held, address, inBlock, bytes};
}

Values StageReader::readUnits(const Units &units, Int row, bool whole) {
  if (!units.type)
    return {};
  int perRow = units.type.getRowBytes() / units.bytes;
  Int index = row * perRow;
  if (!whole && units.inBlock > 1)
    index = index + lane % rowLanes / (rowLanes / units.inBlock);
  return ptx::loadShared(b, b(units.address) + index * units.bytes,
                         b.getIntegerType(8 * units.bytes),
                         whole ? units.inBlock : 1);
}

StoredRun StageReader::withScales(Values words, Int row, bool whole) {
  return {type.getElement(), scales.type ? scales.type.getElement() : nullptr,
          std::move(words), readUnits(scales, row, whole),
          readUnits(zeros, row, whole)};
}

StoredRun StageReader::read(Int first) {
  int bytes = rowBytes / rowLanes, width = std::min(rowBytes, operandRowBytes);
  Int own = lane * bytes, panel = start;
  // Longer rows are cut into two panels, with two lanes to each.
  if (rowBytes > width) {
    own = lane / rowLanes * width + lane % 2 * bytes;
    panel = start + lane / 2 % 2 * (type.getRows() * width);
  }
  Values words;
  int access = std::gcd(bytes, chunkBytes);
  for (int at = 0; at < bytes; at += access) {
    Int offset = swizzled(own + at, width);
    llvm::append_range(words, ptx::loadShared(b, panel + offset + first * width,
                                              b.getI32Type(), access / 4));
  }
  return withScales(words, lane / rowLanes + first, /*whole=*/false);
}

/// A thread wants one byte of every word. The low nibbles of four such bytes go
/// to the low half of a word, and the high ones to the high half.
Values StageReader::nibblesInOrder(Int first) {
  Int rows = start + first * rowBytes;
  Int row = swizzled(lane / rowLanes * rowBytes, rowBytes);
  Int own = lane % rowLanes * 0x11 + 0x40;
  Values words;
  for (int at = 0; at < rowBytes; at += chunkBytes) {
    Values four = ptx::loadShared(b, rows + (row ^ at), b.getI32Type(), 4);
    Int even = ptx::permuteBytes(b, b(four[0]), b(four[2]), own);
    Int odd = ptx::permuteBytes(b, b(four[1]), b(four[3]), own);
    Int low = ptx::selectBits(b, 0x0F0F, even, odd << 4);
    Int high = ptx::selectBits(b, 0x0F0F, even >> 4, odd);
    words.push_back(ptx::permuteBytes(b, low, high, 0x5410));
  }
  return words;
}

/// A thread wants a pair, of 12 bits, from every 48. The first elements of two
/// such pairs go to the low half of a word, and the second ones to the high
/// half.
Values StageReader::sixBitsInOrder(Int first) {
  Int row = start + (lane / rowLanes + first) * rowBytes;
  Int bit = lane % rowLanes * 12;
  Int own = bit / 8 * 0x11 + 0x10, shift = bit % 8;
  Values stored, words;
  for (int at = 0; at < rowBytes; at += chunkBytes)
    llvm::append_range(stored, ptx::loadShared(b, row + at, b.getI32Type(), 4));
  auto pairFrom = [&](int byte) {
    return ptx::permuteBytes(b, b(stored[byte / 4]), b(stored[byte / 4 + 1]),
                             own + byte % 4 * 0x11);
  };
  auto twoPairs = [&](int byte) {
    Int low = pairFrom(byte);
    return ptx::permuteBytes(b, low, pairFrom(byte + 12), 0x5410) >> shift;
  };
  for (int at = 0; at < rowBytes; at += 24) {
    Int even = twoPairs(at), odd = twoPairs(at + 6);
    Int firsts = ptx::selectBits(b, 0x003F003F, even, odd << 6);
    Int seconds = ptx::selectBits(b, 0x003F003F, even >> 6, odd);
    for (int halves : {0x5410, 0x7632})
      words.push_back(ptx::permuteBytes(b, firsts, seconds, halves));
  }
  return words;
}

/// A thread wants two bytes of every eight. The first bytes of four such pairs
/// make one word, and the second bytes the next.
Values StageReader::bytesInOrder(Int first) {
  Int own =
      swizzled(lane / rowLanes * rowBytes + lane % rowLanes * 2, rowBytes);
  auto twoPairs = [&](int at) {
    Int address = start + (own ^ at) + first * rowBytes;
    auto pair = [&](int offset) {
      return b(ptx::loadShared(b, address + offset, b.getI16Type(), 1)[0])
          .toWidth(32);
    };
    Int low = pair(0);
    return ptx::permuteBytes(b, low, pair(chunkBytes / 2), 0x5140);
  };
  Values words;
  for (int at = 0; at < rowBytes; at += 2 * chunkBytes) {
    Int low = twoPairs(at), high = twoPairs(at + chunkBytes);
    for (int halves : {0x5410, 0x7632})
      words.push_back(ptx::permuteBytes(b, low, high, halves));
  }
  return words;
}

StoredRun StageReader::readInOrder(Int first) {
  Values words = type.getBits() == 4   ? nibblesInOrder(first)
                 : type.getBits() == 6 ? sixBitsInOrder(first)
                                       : bytesInOrder(first);
  return withScales(words, lane / rowLanes + first, /*whole=*/true);
}

SmallVector<StoredRun, 2> StageReader::readTransposed(Int first, bool decodes) {
  int width = type.getBoxRows();
  Int box = start + first / width * (width * rowBytes);
  // To be decoded a thread takes a run, and otherwise a word of each chunk.
  int laneBytes = decodes ? rowBytes / rowLanes : 4;
  int wordBytes = decodes ? 4 : chunkBytes;
  // Each matrix gives each thread two bytes of K for both of its rows.
  Int matrix = lane / matrixRows;
  Int k = lane % matrixRows / 2 * laneBytes + lane % 2;
  k = k + matrix / 2 * wordBytes;
  k = k + matrix % 2 * 2;
  Values words[2];
  for (int word = 0; word < rowBytes / rowLanes / 4; word += 2) {
    Int offset = (k + word * wordBytes) * width + first % width;
    Values pieces =
        ptx::loadTransposedMatrices(b, box + swizzled(offset, width));
    for (int i : {0, 2})
      for (int row : {0, 1})
        words[row].push_back(ptx::permuteBytes(
            b, b(pieces[i]), b(pieces[i + 1]), row ? 0x7531 : 0x6420));
  }
  SmallVector<StoredRun, 2> runs;
  for (int row : {0, 1})
    runs.push_back(withScales(words[row], lane / rowLanes * 2 + first + row,
                              /*whole=*/false));
  return runs;
}

} // namespace scalemm
