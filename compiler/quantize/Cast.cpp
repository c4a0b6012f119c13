// The kernels that quantise a tile at a time, and the two that frame them where
// a scale spans tiles.

#include "compiler/quantize/Kernels.h"
#include "compiler/quantize/Tile.h"
#include "compiler/schedule/Hardware.h"

using llvm::ArrayRef;

namespace scalemm::quant {
namespace {

int residentTiles(const Quantization &job) {
  return hardware::sharedBytesPerSm /
         (tileSharedBytes(job.source) + hardware::sharedReserve);
}

Int tensorScaleAddress(Function &b, const Quantization &job, bool transposed) {
  return b.get(job.operand.globalScale ? Parameter::GlobalScale
                                       : Parameter::Scales,
               transposed);
}

/// The tensor's largest magnitude is kept in its first operand only, since both
/// may name one address.
Int tensorAmaxAddress(Function &b, const Quantization &job) {
  return tensorScaleAddress(b, job, sidesOf(job).front());
}

Int rowScaleAddress(Function &b, bool transposed, Int row) {
  Int offset = row.toWidth(64) * b.get(Parameter::ScaleRowStride, transposed);
  return b.get(Parameter::Scales, transposed) + offset;
}

/// Gives one thread each magnitude that the measuring kernel finds. `update`
/// takes whether this thread has one and its address, and returns a new value.
void updateMeasured(const KernelSite &site, const Quantization &job,
                    llvm::function_ref<Int(Function &, Int, Int)> update) {
  Function b(site.op, site.name, ctaThreads, 1);
  Int index = ctaIndex(b) * ctaThreads;
  index = index + threadIndex(b);
  if (hasTensorScale(job.operand)) {
    Int mine = index.equals(0);
    Int value = update(b, mine, tensorAmaxAddress(b, job));
    for (bool transposed : sidesOf(job))
      storeIf(b, mine, tensorScaleAddress(b, job, transposed), value, 4);
    return;
  }
  for (bool transposed : sidesOf(job)) {
    Int mine =
        index < b.count(transposed ? Parameter::Columns : Parameter::Rows);
    Int address = rowScaleAddress(b, transposed, index);
    storeIf(b, mine, address, update(b, mine, address), 4);
  }
}

class CastKernel {
public:
  CastKernel(const KernelSite &site, const Quantization &job)
      : job(job), arch(site.arch), block(scaleBlock(job.operand.scaling)),
        swizzled(job.operand.scaleLayout == ScaleLayout::Swizzled),
        b(site.op, site.name, ctaThreads, residentTiles(job)),
        tile(b, job.source) {}

  void emit() {
    tile.fetch();
    findTensorScale();
    if (swizzled)
      clearScaleSpace();
    tile.await();
    b.when(tile.exists(), [&] {
      if (block.rows > 1)
        tileScale = scaleFor(b, job, tile.largest());
      for (bool transposed : sidesOf(job))
        castSide(tile.side(transposed));
      if (!swizzled)
        return;
      ptx::syncCta(b);
      for (bool transposed : sidesOf(job))
        storeChunks(tile.side(transposed));
    });
  }

private:
  void findTensorScale() {
    if (!hasTensorScale(job.operand))
      return;
    Int from = job.staticScale ? b.get(Parameter::StaticScale)
                               : tensorAmaxAddress(b, job);
    Int bits = ptx::loadGlobal(b, from, 32);
    tensorScale =
        job.staticScale ? givenScale(b, bits) : tensorScaleFor(b, job, bits);
    if (!job.staticScale)
      return;
    Int cta = ctaIndex(b);
    Int first = (cta | threadIndex(b)).equals(0);
    for (bool transposed : sidesOf(job))
      storeIf(b, first, tensorScaleAddress(b, job, transposed), bits, 4);
  }

  /// What no run overwrites is the layout's padding.
  void clearScaleSpace() {
    constexpr int words = tileScaleBytes / ctaThreads / 4;
    Int offset = threadIndex(b) * (4 * int64_t{words});
    for (bool transposed : sidesOf(job))
      ptx::storeShared(b, tile.scaleSpace(tile.side(transposed)) + offset,
                       Values(words, b.i32(0)));
  }

  /// The lanes that share a row's block.
  int blockLanes() const { return static_cast<int>(block.k / runLength) - 1; }

  KernelScale scaleOfRun(const Side &side, Int row, ArrayRef<Value> run) {
    if (!block.rows)
      return *tensorScale;
    if (!block.k) {
      Int address = rowScaleAddress(b, side.transposed, row);
      return scaleFor(b, job, loadIf(b, row < side.rows, address, 4)[0]);
    }
    Int amax = maxAcrossLanes(b, largestMagnitude(b, run), blockLanes());
    return scaleFor(b, job, amax, tensorScale ? &*tensorScale : nullptr);
  }

  void storeScale(const Side &side, Int inside, Int rowInTile, Int code) {
    Int leads = inside & (tile.runStart() % block.k).equals(0);
    Int column = tile.runStart() / block.k;
    if (swizzled) {
      Int offset = column / chunk::scales * chunk::bytes;
      offset = offset + column % chunk::scales;
      Int address = tile.scaleSpace(side) + offset;
      storeSharedByteIf(b, leads, address + chunk::rowOffset(rowInTile), code);
      return;
    }
    column = column + side.firstK / block.k;
    Int offset =
        column.toWidth(64) * b.get(Parameter::ScaleKStride, side.transposed);
    Int row = (side.firstRow + rowInTile) / block.rows;
    leads = leads & (rowInTile % block.rows).equals(0);
    storeIf(b, leads, rowScaleAddress(b, side.transposed, row) + offset, code,
            byteSize(block.type));
  }

  void castSide(const Side &side) {
    std::optional<KernelScale> shared = tileScale;
    // A warp's rows are those of one square block.
    if (job.squareBlocks) {
      int lanes = blockLanes() | (hardware::warpThreads - lanesPerRow);
      shared =
          scaleFor(b, job, maxAcrossLanes(b, tile.largestInRuns(side), lanes));
    }
    int runBytes = runLength * elementBits(job.operand.element) / 8;
    Int k = side.firstK + tile.runStart();
    Int data = b.get(Parameter::Data, side.transposed);
    Int start = data + (k / runLength).toWidth(64) * runBytes;
    Int stride = b.get(Parameter::DataStride, side.transposed);
    Int wanted = job.squareBlocks ? data.differs(0) : b.boolean(true);

    tile.forEachRun(side, [&](Int rowInTile, ArrayRef<Value> run) {
      Int row = side.firstRow + rowInTile;
      Int inside = row < side.rows;
      inside = inside & (k < side.k);
      KernelScale scale = shared ? *shared : scaleOfRun(side, row, run);
      if (block.k)
        storeScale(side, inside, rowInTile, scale.code);
      b.when(wanted, [&] {
        Ints words =
            encodeElements(b, arch, job.operand.element, run, scale.multiplier);
        storeIf(b, inside, start + row.toWidth(64) * stride, words, runBytes);
      });
    });
  }

  /// Scales pass through shared memory, so that they leave as whole lines.
  void storeChunks(const Side &side) {
    static_assert(chunk::bytes == 4 * int64_t{ctaThreads});
    int64_t chunkK = block.k * chunk::scales;
    Int across = side.k.ceilDiv(chunkK);
    Int before = (side.firstRow / chunk::rows).toWidth(64) * across.toWidth(64);
    Int inChunk = threadIndex(b) * 4;
    for (int64_t i = 0; i < tileSide / chunkK; ++i) {
      Int index = side.firstK / chunkK + i;
      Int from = tile.scaleSpace(side) + inChunk + i * chunk::bytes;
      Int word = b(ptx::loadShared(b, from, b.getI32Type(), 1)[0]);
      Int to = b.get(Parameter::Scales, side.transposed) +
               (before + index.toWidth(64)) * chunk::bytes;
      Int inside = index < across;
      inside = inside & (side.firstRow < side.rows);
      storeIf(b, inside, to + inChunk.toWidth(64), word, 4);
    }
  }

  const Quantization &job;
  Arch arch;
  ScaleBlock block;
  bool swizzled;
  Function b;
  Tile tile;
  std::optional<KernelScale> tensorScale, tileScale;
};

} // namespace

void emitClear(const KernelSite &site, const Quantization &job) {
  updateMeasured(site, job, [](Function &b, Int, Int) { return b.i32(0); });
}

void emitMeasure(const KernelSite &site, const Quantization &job) {
  Function b(site.op, site.name, ctaThreads, residentTiles(job));
  Tile tile(b, job.source);
  tile.fetch();
  tile.await();
  if (hasTensorScale(job.operand)) {
    Int amax = tile.largest();
    raiseIf(b, threadIndex(b).equals(0), tensorAmaxAddress(b, job), amax);
    return;
  }
  for (bool transposed : sidesOf(job)) {
    Side side = tile.side(transposed);
    tile.forEachRun(side, [&](Int rowInTile, ArrayRef<Value> run) {
      Int amax = maxAcrossLanes(b, largestMagnitude(b, run), lanesPerRow - 1);
      Int row = side.firstRow + rowInTile;
      Int leads = tile.runStart().equals(0);
      leads = leads & (row < side.rows);
      raiseIf(b, leads, rowScaleAddress(b, transposed, row), amax);
    });
  }
}

void emitCast(const KernelSite &site, const Quantization &job) {
  CastKernel(site, job).emit();
}

void emitFinish(const KernelSite &site, const Quantization &job) {
  updateMeasured(site, job, [&](Function &b, Int mine, Int address) {
    Int amax = loadIf(b, mine, address, 4)[0];
    return hasTensorScale(job.operand) ? tensorScaleFor(b, job, amax).code
                                       : scaleFor(b, job, amax).code;
  });
}

} // namespace scalemm::quant
