// Expects tile.fits, tile.read_runs and tile.rescale. Leaves reads of shared
// memory, and byte permutes that look each nibble up in a table of its run's
// eight magnitudes.

#include "compiler/emit/Decoding.h"
#include "compiler/emit/Encoding.h"
#include "compiler/passes/lower/Lowering.h"
#include "compiler/passes/lower/StageReader.h"
#include "compiler/problem/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

using namespace hardware;

constexpr int rowBytes = runsInBlock * chunkBytes;
constexpr int64_t eachByte = 0x01010101, signs = 0x80 * eachByte;
constexpr int64_t magnitudes = 0x77777777;

/// The scale codes for 1, and for the table of e2m1's own values. Within
/// `reach` of the latter, every entry is a normal e5m2.
constexpr int unitCode = 127, plainCode = unitCode - lookupExcess, reach = 13;

/// One K block of MXFP4 in shared memory.
class Runs {
public:
  template <typename Op>
  Runs(KernelBuilder &b, Op op)
      : b(b), data(b.address(op.getStage(), op.getSlot())),
        scales(b.address(op.getScales(), op.getSlot())), first(op.getRow()) {}

  /// The upper of this thread's two rows.
  Int ownRow() const {
    Int row = b.warp() * stripRows + first;
    return row + ptx::lane(b) / rowLanes;
  }
  Int codesAt(Int row) const { return scales + row * runsInBlock; }
  Int codesOf(Int row) const {
    return b(ptx::loadShared(b, codesAt(row), b.getI32Type(), 1)[0]);
  }
  /// Of a byte in one of the row's runs.
  Int address(Int row, int run, Int byte) const {
    return data + (swizzled(row * rowBytes + byte, rowBytes) ^
                   int64_t{run} * chunkBytes);
  }

private:
  KernelBuilder &b;
  Int data, scales;
  int first;
};

Int byteOf(KernelBuilder &b, Int word, int index) {
  return ptx::permuteBytes(b, word, b.i32(0), 0x4440 + index);
}

Int holdsMisfit(KernelBuilder &b, const Runs &runs, Int row, Int codes) {
  Int found = b.boolean(false);
  for (int run = 0; run < runsInBlock; ++run) {
    Int code = byteOf(b, codes, run), any = b.i32(0);
    for (Value word : ptx::loadShared(b, runs.address(row, run, b.i32(0)),
                                      b.getI32Type(), 4))
      any = any | b(word);
    Int far = (code - (plainCode - reach) < 2 * reach + 1) ^ 1;
    found = found | (far & (any & magnitudes).differs(0));
    found = found | code.equals(e8m0Nan);
  }
  return found;
}

/// Each warp checks all 64 rows, which is quicker than a barrier.
void lower(KernelBuilder &b, FitsOp op) {
  Runs runs(b, op);
  Int row = b.warp() / warpgroupWarps * (warpgroupWarps * stripRows);
  row = row + ptx::lane(b) * 2 + op.getRow();
  ptx::Values codes = ptx::loadShared(b, runs.codesAt(row), b.getI32Type(), 2);
  // The lowest byte that is out of reach borrows, and so sets its top bit.
  Int borrows = b.i32(0), most = b.i32((plainCode + reach) * eachByte);
  for (Value word : codes) {
    borrows = borrows | (b(word) - (plainCode - reach) * eachByte);
    borrows = borrows | (most - b(word));
  }
  ptx::Variable misfit(b, b.getI1Type());
  misfit.set(b, b.boolean(false));
  // Quantisers give zeros the least scale, and so does padding.
  b.when((borrows & signs).differs(0), [&] {
    Int upper = holdsMisfit(b, runs, row, b(codes[0]));
    misfit.set(b, upper | holdsMisfit(b, runs, row + 1, b(codes[1])));
  });
  op.replaceAllUsesWith(Value(ptx::ballot(b, b(misfit.get(b))).equals(0)));
}

/// Four e5m2 from the low four nibbles.
Int lookUp(KernelBuilder &b, Int nibbles, Int code) {
  // A step of the scale adds 4 to every entry but zero.
  auto half = [&](uint32_t plain, uint32_t step) {
    return code * step + uint32_t(plain - plainCode * step);
  };
  Int low = half(0x3E3C3800, 0x04040400), high = half(0x46444240, 0x04040404);
  Int found = ptx::permuteBytes(b, low, high, nibbles & 0x7777);
  Int tops = ptx::permuteBytes(b, nibbles << 4, nibbles, 0x5140);
  return ptx::selectBits(b, signs, tops, found);
}

void lower(KernelBuilder &b, ReadRunsOp op) {
  Runs runs(b, op);
  Int row = runs.ownRow(), byte = ptx::lane(b) % rowLanes * 2;
  auto keep = [&](SmallVector<ptx::Variable> &variables, Int value) {
    variables.emplace_back(b, b.getI32Type()).set(b, value);
  };
  // In the order of wgmma's registers.
  SmallVector<ptx::Variable> codes, pieces;
  for (int down : {0, matrixRows})
    keep(codes, runs.codesOf(row + down));
  for (int run = 0; run < runsInBlock; ++run)
    for (int along : {0, chunkBytes / 2})
      for (int down : {0, matrixRows}) {
        Int address = runs.address(row, run, byte) + (down * rowBytes + along);
        keep(pieces,
             b(ptx::loadShared(b, address, b.getI16Type(), 1)[0]).toWidth(32));
      }
  int perRun = pieces.size() / runsInBlock;
  b.when(b(op.getWhole()) ^ 1, [&] {
    for (const ptx::Variable &word : codes)
      word.set(b, b.i32(unitCode * eachByte));
    for (auto [i, piece] : llvm::enumerate(pieces)) {
      Int wanted = b(op.getRun()).equals(int64_t(i) / perRun);
      Int nibbles = b(piece.get(b));
      piece.set(b, b.select(wanted, nibbles, b.i32(0)));
    }
  });

  for (Operation *user : llvm::to_vector(op->getUsers())) {
    auto decode = cast<DecodeOp>(user);
    b.setInsertionPoint(decode);
    int count = decode.getType().getRegisters();
    ptx::Values registers;
    for (int i = decode.getHalf() * count; int(registers.size()) < count; ++i) {
      Int code = byteOf(b, b(codes[i % 2].get(b)), i / perRun);
      registers.push_back(lookUp(b, b(pieces[i].get(b)), code));
    }
    for (Operation *reader : llvm::to_vector(decode->getUsers())) {
      reader->replaceAllUsesWith(registers);
      reader->erase();
    }
    decode.erase();
  }
}

void lower(KernelBuilder &b, RescaleOp op) {
  Runs runs(b, op);
  ptx::Values factors;
  for (int down : {0, matrixRows}) {
    Int codes = runs.codesOf(runs.ownRow() + down);
    Int pair = widenE8M0(b, codes >> b(op.getRun()) * 8 & 0xFF);
    factors.push_back(ptx::floatOf(b, pair << 16));
  }
  SmallVector<Value> sums = b.read(op.getFragment());
  for (auto [i, sum] : llvm::enumerate(sums))
    sum = b.multiply(sum, factors[i / 2 % 2]);
  b.write(op.getFragment(), sums);
}

} // namespace

void lowerLookups(KernelOp kernel) {
  lowerAll<FitsOp, ReadRunsOp, RescaleOp>(
      kernel, [](KernelBuilder &b, auto op) { lower(b, op); });
}

} // namespace scalemm
