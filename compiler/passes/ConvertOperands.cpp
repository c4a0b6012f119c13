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

  /// Cuts each MMA in two along K, so that one half is decoded while the
  /// other runs.
  void decodeRows() {
    SmallVector<Type> types(DecodeOp::registerCount, b.getI32Type());
    Operation *wait = mmas.front().getConverted().getDefiningOp();
    SmallVector<DecodeOp> decodes;
    Operation *last = nullptr;
    for (ArrayRef<MmaOp> rest = mmas; !rest.empty();) {
      // Parts side by side share their rows, unless each is promoted in turn.
      MmaOp first = rest.front();
      ArrayRef<MmaOp> together = rest.take_while([&](MmaOp mma) {
        return plan.promotes ? mma == first : mma.getRow() == first.getRow();
      });
      rest = rest.drop_front(together.size());
      b.setInsertionPoint(first);
      Value rows =
          ReadRowsOp::create(b, b.getType<tile::VectorType>(), paths[0].stage,
                             slot, paths[0].scales, first.getRow());
      for (int half : {0, 1}) {
        decodes.push_back(DecodeOp::create(b, types, rows, half));
        for (MmaOp mma : together) {
          Value accumulate =
              half ? Value(b.boolean(true)) : mma.getAccumulate();
          auto piece = cast<MmaOp>(b.clone(*mma));
          piece.getAccumulateMutable().assign(accumulate);
          piece.getRegistersMutable().assign(decodes.back().getRegisters());
        }
        // Anywhere later, ptxas may not see that the registers are free, and
        // would serialise the MMAs.
        if (!plan.promotes)
          last = AwaitEarlierOp::create(b);
      }
    }
    for (MmaOp mma : mmas)
      mma.erase();
    // The first rows need not wait for the columns.
    wait->moveAfter(decodes[0]);
    if (plan.promotes)
      return;
    release->moveAfter(last);
    release.setSignal(Signal::Warp);
    releaseLate(userOf<ReleaseOp>(wait->getResult(0)), decodes[1]);
  }

  /// MMAs stay in flight from one K block to the next, so a block's columns are
  /// known to be free only in the next one, even if that starts another tile.
  void releaseLate(ReleaseOp columns, Operation *before) {
    Block *kBody = before->getBlock();
    b.setInsertionPoint(kBody->getParentOp());
    Int laterTile = b(TurnOp::create(b, b.getI32Type())).differs(0);
    b.setInsertionPoint(before);
    b.when(laterTile | b(kBody->getArgument(1)), [&] {
      b.release(columns.getSlot(), Signal::Warp, Ctas::Self).setPrevious(true);
    });
    columns.erase();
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
