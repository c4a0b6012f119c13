// Expects MMAs that read the operands as they are stored. Where the tensor core
// cannot, leaves them reading a decoded or transposed form, with the scales of
// the operand site applied. That form stays in the SM, unless the schedule
// expands the columns into a workspace.

#include "compiler/emit/Decoding.h"
#include "compiler/passes/Passes.h"
#include "compiler/passes/shape/Epilogue.h"
#include "compiler/problem/Hardware.h"
#include "compiler/schedule/Workspace.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

struct Path {
  const Side &side;
  Value stage;
  /// Null unless the side has them.
  Value scales = nullptr;
  Value zeros = nullptr;
  Value converted = nullptr;
};

class Conversion {
public:
  Conversion(KernelOp kernel, const Plan &plan)
      : b(kernel, plan), plan(plan), mmas(findAll<MmaOp>(kernel)),
        slot(mmas.front().getRhsSlot()), release(userOf<ReleaseOp>(slot)),
        paths{declare(plan.rows, mmas.front().getLhs()),
              declare(plan.columns, mmas.front().getRhs())} {}

  void apply() {
    supplyScales();
    channel = b.channel("converted", plan.convertedSlots());
    if (plan.columns.skipsStage())
      copyColumns();
    else
      addRole();
    if (plan.rows.route == Route::LookedUp)
      return lookUpRows(b.kernel(), plan, paths[0].scales);
    for (MmaOp mma : mmas) {
      if (paths[0].converted)
        mma.getLhsMutable().assign(paths[0].converted);
      if (paths[1].converted)
        mma.getRhsMutable().assign(paths[1].converted);
    }
    if (plan.columns.skipsStage())
      paths[1].stage.getDefiningOp()->erase();
    if (plan.rows.route == Route::Registers)
      decodeRows();
    else
      readConverted();
    float shortfall = 1;
    for (const Path &path : paths)
      if (path.side.site == Site::Operand &&
          path.side.block.type == ScaleType::E4M3)
        shortfall *= nvShortfall;
    if (shortfall != 1)
      Epilogue(b).multiply([&] { return b.f32(shortfall); });
  }

private:
  Path declare(const Side &side, Value stage) {
    Path path = {side, stage};
    if (side.site == Site::Operand && side.route != Route::Expanded)
      path.scales = b.scaleBuffer(
          side, plan.wordsBuffer(side, byteSize(side.block.type)));
    if (side.operand.zeroPoints)
      path.zeros =
          b.buffer("b_zero_tile", plan.wordsBuffer(side, 1), b.getI8Type());
    if (side.route == Route::Converted || side.skipsStage())
      path.converted =
          b.dataBuffer(side, plan.convertedBuffer(side), "converted_");
    return path;
  }

  void supplyScales() {
    if (llvm::none_of(paths, [](const Path &p) { return p.scales || p.zeros; }))
      return;
    bool async = llvm::all_of(paths, [&](const Path &path) {
      const Side &side = path.side;
      return (!path.scales ||
              plan.hasWholeWords(side, byteSize(side.block.type))) &&
             (!path.zeros || plan.hasWholeWords(side, 1));
    });
    Signal signal = async ? Signal::Gathers : Signal::Warp;
    auto gather = [&](WorkItem item, Int k, Value into) {
      for (const Path &path : paths) {
        if (!path.scales && !path.zeros)
          continue;
        Value row = b.firstHeld(item, path.side);
        if (path.scales)
          GatherOp::create(b, b.scaleView(path.side), row, k, path.scales, into,
                           async);
        if (path.zeros)
          GatherOp::create(b, b.zeroView(path.side), row, k, path.zeros, into,
                           async);
      }
    };
    // The role has the warps that the other helpers leave.
    int warps = plan.target().tensorMemory ? 1 : 2;
    auto gathers = findAll<GatherOp>(b.kernel());
    auto *promoted = llvm::find_if(
        gathers, [](GatherOp op) { return bool(op.getColumn()); });
    if (promoted == gathers.end()) {
      b.scaleRole(warps, release.getChannel(), signal, Ctas::Self, gather);
      return;
    }

    (*promoted)->getParentOfType<RoleOp>().setWarps(warps);
    bool shared = plan.scalesShareOperandChannel();
    b.setInsertionPointToEnd((*promoted)->getBlock());
    if (shared)
      b.setInsertionPoint(*promoted);
    Value into = shared ? promoted->getSlot() : b.acquire(release.getChannel());
    gather(itemAt(*promoted), b(promoted->getColumn()), into);
    if (!shared || async != promoted->getAsync())
      b.commit(into, signal, Ctas::Self);
  }

  /// Creates an op that reads the path's stage, in the body of a K loop.
  template <typename Op, typename... More>
  Op read(TypeRange results, const Path &path, Value from, More... more) {
    bool integer = isInteger(path.side.operand);
    return Op::create(b, results, path.stage, from, path.scales, path.zeros,
                      integer ? Value(b.currentK()) : Value(),
                      integer ? path.side.block.k : 0, plan.decodesInOrder(),
                      more...);
  }

  void addRole() {
    if (inPlace)
      slot.getDefiningOp<WaitOp>().getChannelMutable().assign(channel);
    b.role("convert", hardware::warpgroupWarps, [&] {
      b.forEachTile([&](WorkItem item) {
        b.forEachK(item, [&](Int, Int) {
          Value from = b.wait(release.getChannel());
          if (inPlace) {
            read<ConvertOp>(TypeRange(), paths[1], from, paths[1].stage, from);
            CommitOp::create(b, channel, from, Signal::Writes, Ctas::Self);
            return;
          }
          Value to = b.acquire(channel);
          for (const Path &path : paths)
            if (path.converted)
              read<ConvertOp>(TypeRange(), path, from, path.converted, to);
          b.commit(to, Signal::Writes,
                   plan.schedule.pair ? Ctas::PairLeader : Ctas::Self);
          b.release(from, Signal::Warp, Ctas::Sharers);
        });
      });
    });
  }

  /// The columns' operand as bf16, in whole K blocks.
  static Value expandedView(Skeleton &in) {
    Extent k = in.plan.k.over(in.plan.blockK)->times(in.plan.blockK);
    return in.view("expanded", {Argument::Workspace, 0, k.times(2)},
                   in.plan.columns.extent, k, in.getBF16Type());
  }

  void addExpandingKernel() {
    constexpr int warps = 16;
    const Side &side = plan.columns;
    Skeleton e(
        createKernel(b.kernel(), b.kernel().getEntry() + "_expand", plan.arch),
        plan);
    Value from = e.dataView(side);
    Value scales = side.site == Site::Operand ? e.scaleView(side) : nullptr;
    auto to = expandedView(e).getDefiningOp<ViewOp>();
    // Only A can be cut into pieces.
    WorkspaceOp::create(e, to.getRows(), to.getStrides()[0], 0,
                        plan.schedule.swap ? workspaceLimit : 0);
    Value scratch = e.buffer(
        "scratch", {warps, matrixRows, plan.blockK, 16, Layout::KMajor},
        e.getBF16Type());
    e.role("expand", warps, [&] {
      e.awaitPredecessor();
      ExpandOp::create(e, from, scales, to, scratch);
    });
  }

  /// Has the load role copy the columns past their stage, from the workspace
  /// or as they are stored.
  void copyColumns() {
    if (plan.schedule.expand)
      addExpandingKernel();
    auto storedMap = userOf<TensorMapOp>(paths[1].stage);
    Value storedView = storedMap.getView();
    Value map = b.tensorMap(plan.schedule.expand ? expandedView(b) : storedView,
                            paths[1].converted, b.sharersOf(plan.columns));
    auto stored = userOf<CopyOp>(storedMap);
    b.setInsertionPointAfter(userOf<CommitOp>(stored.getSlot()));
    for (int k = 0; k < plan.blockK; k += plan.blockK / plan.slotsPerBlock()) {
      Value into = b.acquire(channel);
      CopyOp::create(b, map, stored.getRow(), b(stored.getColumn()) + k, into,
                     Value());
      b.commit(into, Signal::Copies, Ctas::Self);
    }
    for (Operation *user : llvm::to_vector(storedMap->getUsers()))
      user->erase();
    storedMap.erase();
    if (storedView.use_empty())
      storedView.getDefiningOp()->erase();
  }

  /// Multiplies by the columns' further terms too.
  void addTerms(MmaOp first) {
    b.setInsertionPointAfter(first);
    for (int term = 1; term < plan.columns.terms; ++term) {
      Value always = b.boolean(true);
      auto next = cast<MmaOp>(b.clone(*first));
      next.getAccumulateMutable().assign(always);
      next.setK(first.getK() + term * plan.blockK);
    }
  }

  void readConverted() {
    b.setInsertionPointAfterValue(slot);
    Value converted = b.wait(channel);
    for (MmaOp mma : mmas) {
      if (paths[0].converted)
        mma.getLhsSlotMutable().assign(converted);
      if (paths[1].converted)
        mma.getRhsSlotMutable().assign(converted);
      addTerms(mma);
    }
    b.setInsertionPoint(release);
    b.release(converted, release.getSignal(),
              plan.schedule.pair ? Ctas::Pair : Ctas::Self);
  }

  /// Cuts each MMA in two along K, so that one half is decoded while the
  /// other runs.
  void decodeRows() {
    int depth = plan.blockK / 2;
    auto decoded =
        b.getType<FragmentType>(plan.partRows, depth, b.type(plan.decoded),
                                plan.warpRows, plan.warpColumns);
    bool halves = plan.slotsPerBlock() == 2;
    bool inFlight = !plan.promotes && !plan.target().warpMmas;
    Value columns = inPlace ? slot : nullptr;
    Operation *lastDecode = nullptr;
    for (ArrayRef<MmaOp> rest = mmas; !rest.empty();) {
      // Parts side by side share their rows, unless each is promoted in turn.
      MmaOp first = rest.front();
      ArrayRef<MmaOp> together = rest.take_while([&](MmaOp mma) {
        return plan.promotes ? mma == first : mma.getRow() == first.getRow();
      });
      rest = rest.drop_front(together.size());
      // The reads go out as soon as the registers are free.
      b.setInsertionPoint(
          lastDecode && !plan.promotes ? lastDecode->getNextNode() : first);
      Value rows = read<ReadRowsOp>(Type(b.getType<tile::VectorType>()),
                                    paths[0], slot, first.getRow());
      b.setInsertionPoint(first);
      for (int half : {0, 1}) {
        lastDecode = DecodeOp::create(b, decoded, rows, half, Value());
        bool fresh = halves || (first == mmas.front() && !half);
        if (fresh && !inPlace)
          columns = b.wait(channel);
        for (MmaOp mma : together) {
          Value accumulate =
              half ? Value(b.boolean(true)) : mma.getAccumulate();
          auto piece = cast<MmaOp>(b.clone(*mma));
          piece.getAccumulateMutable().assign(accumulate);
          piece.getLhsMutable().assign(lastDecode->getResult(0));
          piece.getLhsSlotMutable().clear();
          piece.getRhsSlotMutable().assign(columns);
          piece.setK(halves ? 0 : half * depth);
          addTerms(piece);
        }
        // Anywhere later, ptxas may not see that the registers are free, and
        // would serialise the MMAs.
        if (inFlight)
          AwaitEarlierOp::create(b);
        if (inFlight && fresh)
          releasePrevious(columns, /*maybeFirst=*/half == 0);
        else if (halves)
          releaseColumns(columns);
        if (inPlace && fresh)
          PeekOp::create(b, channel);
      }
    }
    for (MmaOp mma : mmas)
      mma.erase();
    release.setSignal(Signal::Warp);
    b.setInsertionPoint(release);
    if (!inFlight && !inPlace && !halves)
      releaseColumns(columns);
    else if (inPlace && inFlight)
      release.erase();
  }

  ReleaseOp releaseColumns(Value columns) {
    if (inPlace)
      return ReleaseOp::create(b, release.getChannel(), slot, Signal::Warp,
                               Ctas::Sharers);
    return b.release(columns, Signal::Warp,
                     plan.columns.skipsStage() ? Ctas::Sharers : Ctas::Self);
  }

  /// MMAs stay in flight from one slot of columns to the next, so a slot is
  /// known to be free only in the next one, even if that starts another tile.
  void releasePrevious(Value columns, bool maybeFirst) {
    Int exists = b.boolean(true);
    if (maybeFirst) {
      Block *kBody = b.getInsertionBlock();
      OpBuilder::InsertPoint here = b.saveInsertionPoint();
      b.setInsertionPoint(kBody->getParentOp());
      exists = b(TurnOp::create(b, b.getI32Type())).differs(0);
      b.restoreInsertionPoint(here);
      exists = exists | b(kBody->getArgument(1));
    }
    b.when(exists, [&] { releaseColumns(columns).setPrevious(true); });
  }

  Skeleton b;
  const Plan &plan;
  SmallVector<MmaOp> mmas;
  Value slot;
  ReleaseOp release;
  std::array<Path, 2> paths;
  /// The columns are permuted in their stage, on its way to the math warps.
  bool inPlace = plan.columns.route == Route::Permuted;
  /// Of the second buffers, or of stages that have been permuted.
  Value channel;
};

} // namespace

void convertOperands(KernelOp kernel, const Plan &plan) {
  if (plan.converts() || plan.decodes)
    Conversion(kernel, plan).apply();
}

} // namespace scalemm
