// The kernels that read scales: dequantising, and changing their layout.

#include "compiler/quantize/Arithmetic.h"
#include "compiler/quantize/Kernels.h"
#include "compiler/schedule/Hardware.h"

namespace scalemm::quant {

/// Where the chunk with this row and column of scales starts.
static Int chunkAddress(Function &b, Int row, Int column, Int columns) {
  Int before = (row / chunk::rows).toWidth(64);
  before = before * columns.ceilDiv(chunk::scales).toWidth(64);
  before = before + (column / chunk::scales).toWidth(64);
  return b.get(Parameter::Scales) + before * chunk::bytes;
}

static Int scaleAddress(Function &b, const Operand &operand, Int row, Int k) {
  ScaleBlock block = scaleBlock(operand.scaling);
  if (operand.scaleLayout == ScaleLayout::Swizzled) {
    Int column = k / block.k;
    Int start =
        chunkAddress(b, row, column, b.count(Parameter::Columns) / block.k);
    Int offset = chunk::rowOffset(row % chunk::rows);
    return start + (offset + column % chunk::scales).toWidth(64);
  }
  Int address = b.get(Parameter::Scales);
  for (auto [index, extent, stride] :
       {std::tuple{k, block.k, Parameter::ScaleKStride},
        {row, block.rows, Parameter::ScaleRowStride}})
    if (extent)
      address = address + (index / extent).toWidth(64) * b.get(stride);
  return address;
}

static Ints narrow(Function &b, DataType type, llvm::ArrayRef<Value> values) {
  Ints words;
  if (type == DataType::F32) {
    for (Value value : values)
      words.push_back(bitsOf(b, value));
    return words;
  }
  mlir::Type half = type == DataType::BF16 ? b.getBF16Type() : b.getF16Type();
  for (size_t at = 0; at < values.size(); at += 2)
    words.push_back(ptx::encodePair(b, values[at], values[at + 1], half));
  return words;
}

/// A lane writes one vector in each of several rows, and reads them all first.
void emitDequantize(const KernelSite &site, const Dequantization &job) {
  constexpr int64_t rowsPerWarp =
      expandedRows / (ctaThreads / hardware::warpThreads);
  const Operand &operand = job.operand;
  ScaleType scaleType = scaleBlock(operand.scaling).type;
  int size = byteSize(job.output), count = vectorBytes / size;
  int readBytes = count * elementBits(operand.element) / 8;

  Function b(site.op, site.name, ctaThreads, 8);
  Int rows = b.count(Parameter::Rows), columns = b.count(Parameter::Columns);
  Int cta = ctaIndex(b), across = columns.ceilDiv(expandedRowBytes / size);
  Int top = cta / across * expandedRows;
  top = top + ptx::warpInCta(b) * rowsPerWarp;
  Int vector = cta % across * hardware::warpThreads;
  vector = vector + ptx::lane(b);
  Int k = vector * count;
  Int data = b.get(Parameter::Data) + vector.toWidth(64) * readBytes;
  Int output = b.get(Parameter::Plain) + vector.toWidth(64) * vectorBytes;
  Value global;
  if (operand.globalScale)
    global = floatOf(b, ptx::loadGlobal(b, b.get(Parameter::GlobalScale), 32));

  Int present = b.select(k < columns, rows, b.i32(0));
  llvm::SmallVector<std::pair<Ints, Int>> loaded;
  for (int64_t i = 0; i < rowsPerWarp; ++i) {
    Int row = top + i, inside = row < present;
    Int address = data + row.toWidth(64) * b.get(Parameter::DataStride);
    Ints words = loadIf(b, inside, address, readBytes);
    loaded.emplace_back(words,
                        loadIf(b, inside, scaleAddress(b, operand, row, k),
                               byteSize(scaleType))[0]);
  }
  for (int64_t i = 0; i < rowsPerWarp; ++i) {
    const auto &[words, code] = loaded[i];
    Value scale = decodeScale(b, scaleType, code);
    Values values = decodeElements(b, operand.element, words, count);
    for (Value &value : values) {
      value = b.multiply(value, scale);
      if (global)
        value = b.multiply(value, global);
    }
    Int row = top + i, inside = row < present;
    Int address = output + row.toWidth(64) * b.get(Parameter::PlainStride);
    storeIf(b, inside, address, narrow(b, job.output, values), vectorBytes);
  }
}

/// A thread moves one word of each chunk, which is four scales of one row.
void emitSwizzle(const KernelSite &site, Swizzle job) {
  Function b(site.op, site.name, ctaThreads, 8);
  Int rows = b.count(Parameter::Rows), columns = b.count(Parameter::Columns);
  Int cta = ctaIndex(b), thread = threadIndex(b);
  Int across = columns.ceilDiv(chunksPerCta * chunk::scales);
  Int rowInChunk = thread % 4 * 32;
  rowInChunk = rowInChunk + thread / 4;
  Int row = cta / across * chunk::rows + rowInChunk;
  Int left = cta % across * (chunksPerCta * chunk::scales);
  Int swizzled = chunkAddress(b, row, left, columns);
  swizzled = swizzled + chunk::rowOffset(rowInChunk).toWidth(64);
  Int plain = b.get(Parameter::Plain) + left.toWidth(64);
  plain = plain + row.toWidth(64) * b.get(Parameter::PlainStride);
  Int present = b.select(row < rows, columns, b.i32(0));

  for (int64_t i = 0; i < chunksPerCta; ++i) {
    Int exists = left + i * chunk::scales < columns;
    Int address = swizzled + i * chunk::bytes;
    Int word = job.inverse ? loadIf(b, exists, address, 4)[0] : b.i32(0);
    for (int64_t byte = 0; byte < chunk::scales; ++byte) {
      int64_t column = i * chunk::scales + byte;
      Int inside = left + column < present, at = plain + column;
      if (job.inverse)
        storeIf(b, inside, at, word >> 8 * byte, 1);
      else
        word = word | loadIf(b, inside, at, 1)[0] << 8 * byte;
    }
    if (!job.inverse)
      storeIf(b, exists, address, word, 4);
  }
}

} // namespace scalemm::quant
