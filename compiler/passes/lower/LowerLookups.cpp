// Expects tile.fits and tile.rescale. Leaves the reads of MXFP4's scales, and
// the arithmetic on them.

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
using namespace lookup;

constexpr int rowBytes = runsInBlock * chunkBytes;
constexpr int64_t eachByte = 0x01010101, signs = 0x80 * eachByte;
constexpr int64_t magnitudes = 0x77777777;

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
  Int address(Int row, int run) const {
    return data +
           (swizzled(row * rowBytes, rowBytes) ^ int64_t{run} * chunkBytes);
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
    for (Value word :
         ptx::loadShared(b, runs.address(row, run), b.getI32Type(), 4))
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
  lowerAll<FitsOp, RescaleOp>(kernel,
                              [](KernelBuilder &b, auto op) { lower(b, op); });
}

} // namespace scalemm
