// Expects MMAs that read the operands as they are stored. Where the tensor core
// cannot, leaves them reading a decoded or transposed form, with the scales of
// the operand site applied. That form never leaves the SM, so a GEMM needs no
// workspace and reads each operand in its stored layout.

#include "compiler/emit/Decoding.h"
#include "compiler/passes/Epilogue.h"
#include "compiler/passes/Passes.h"
#include "compiler/schedule/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

struct Path {
  const Side &side;
  Value stage;
  /// Null unless the side has them.
  Value scales = nullptr;
  Value converted = nullptr;
};

class Conversion {
public:
  Conversion(KernelOp kernel, const Plan &plan)
      : b(kernel, plan), plan(plan), mmas(findAll<MmaOp>(kernel)),
        slot(mmas.front().getSlot()), release(userOf<ReleaseOp>(slot)),
        paths{declare(plan.rows, mmas.front().getLhs()),
              declare(plan.columns, mmas.front().getRhs())} {}

  void apply() {
    if (plan.decodes)
      supplyScales();
    readConverted(addRole());
    if (plan.rows.route == Route::Registers)
      decodeRows();
    float shortfall =
        decodingShortfall(plan.rows) * decodingShortfall(plan.columns);
    if (shortfall != 1)
      Epilogue(b).multiply([&] { return b.f32(shortfall); });
  }

private:
  Path declare(const Side &side, Value stage) {
    auto alongSide = [&](BufferOp buffer) {
      buffer.setAxis(axisOf(plan, side));
      return buffer.getResult();
    };
    Path path = {side, alongSide(stage.getDefiningOp<BufferOp>())};
    if (side.site == Site::Operand)
      path.scales = alongSide(
          b.buffer(toString(side.scale), plan.scaleBytesBuffer(side)));
    if (side.route == Route::Converted)
      path.converted = b.buffer("converted_" + toString(side.data),
                                plan.convertedBuffer(side));
    return path;
  }

  void supplyScales() {
    bool async = llvm::all_of(paths, [&](const Path &path) {
      return !path.scales ||
             plan.problem.k % (path.side.block.k * chunk::scales) == 0;
    });
    Signal signal = async ? Signal::Gathers : Signal::Warp;
    auto gather = [&](TileOrigin origin, Int k, Value into) {
      for (const Path &path : paths)
        if (path.scales)
          GatherBytesOp::create(b, origin.along(&path.side == &plan.rows), k,
                                path.scales, into, async);
    };
    // The role has the warps that the other helpers leave.
    int warps = hardware::hasTensorMemory(plan.arch) ? 1 : 2;
    auto gathers = findAll<GatherOp>(b.kernel);
    auto *promoted =
        llvm::find_if(gathers, [](GatherOp op) { return bool(op.getK()); });
    if (promoted == gathers.end())
      return b.scaleRole(warps, release.getChannel(), signal, Ctas::Self,
                         gather);

    (*promoted)->getParentOfType<RoleOp>().setWarps(warps);
    bool shared = plan.scalesShareOperandChannel();
    b.setInsertionPointToEnd((*promoted)->getBlock());
    if (shared)
      b.setInsertionPoint(*promoted);
    Value into = shared ? promoted->getSlot() : b.acquire(release.getChannel());
    gather(originAt(*promoted), b(promoted->getK()), into);
    if (!shared || !async)
      b.commit(into, signal, Ctas::Self);
  }

  /// Returns the channel of converted blocks.
  Value addRole() {
    Value channel = b.channel("converted", plan.convertedSlots());
    b.role("convert", hardware::warpgroupWarps, [&] {
      b.forEachTile([&](TileOrigin) {
        b.forEachK([&](Int, Int) {
          Value from = b.wait(release.getChannel());
          Value to = b.acquire(channel);
          for (const Path &path : paths)
            if (path.converted)
              ConvertOp::create(b, path.stage, from, path.scales,
                                path.converted, to);
          b.commit(to, Signal::Writes, Ctas::Self);
          b.release(from, Signal::Warp, Ctas::Sharers);
        });
      });
    });
    return channel;
  }

  void readConverted(Value channel) {
    b.setInsertionPointAfterValue(slot);
    Value converted = b.wait(channel);
    for (MmaOp mma : mmas) {
      mma.getConvertedMutable().assign(converted);
      if (paths[0].converted)
        mma.getLhsMutable().assign(paths[0].converted);
      if (paths[1].converted)
        mma.getRhsMutable().assign(paths[1].converted);
    }
    b.setInsertionPoint(release);
    b.release(converted, release.getSignal(), Ctas::Self);
  }

  /// A warpgroup decodes while another's MMAs run, so one set of registers is
  /// enough. With room for a second, it also decodes during its own.
  void decodeRows() {
    bool oneSet = plan.spareRegisters() < 3 * DecodeOp::registerCount;
    SmallVector<Type> types(DecodeOp::registerCount, b.getI32Type());
    DecodeOp decode;
    MmaOp previous;
    for (MmaOp mma : mmas) {
      b.setInsertionPoint(mma);
      if (!decode || decode.getRow() != mma.getRow()) {
        if (previous && oneSet && !plan.promotes)
          AwaitOp::create(b, previous.getInto());
        decode = DecodeOp::create(b, types, paths[0].stage, slot,
                                  paths[0].scales, mma.getRow());
      }
      mma.getRegistersMutable().assign(decode.getRegisters());
      previous = mma;
    }
    // The first rows need not wait for the columns.
    mmas.front().getConverted().getDefiningOp()->moveBefore(mmas.front());
    if (!plan.promotes) {
      release->moveAfter(decode);
      release.setSignal(Signal::Warp);
    }
  }

  Skeleton b;
  const Plan &plan;
  SmallVector<MmaOp> mmas;
  Value slot;
  ReleaseOp release;
  std::array<Path, 2> paths;
};

} // namespace

void convertOperands(KernelOp kernel, const Plan &plan) {
  if (plan.converts())
    Conversion(kernel, plan).apply();
}

} // namespace scalemm
