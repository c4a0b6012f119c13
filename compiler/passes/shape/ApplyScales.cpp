// Expects the bare pipeline. Leaves one whose epilogue stores the scaled sum.
// There is one pattern for each site, and none for any pair. Scales at the
// operand site are left to the next pass, which decodes their elements.

#include "compiler/passes/Passes.h"
#include "compiler/passes/shape/Epilogue.h"
#include "compiler/problem/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

void applyInEpilogue(Skeleton &b) {
  Epilogue epilogue(b);
  for (const Side *side : {&b.plan.rows, &b.plan.columns})
    if (side->site == Site::Epilogue)
      epilogue.multiply(
          epilogue.stage(b.scaleView(*side), b.plan.scaleVector(*side)));
  epilogue.apply(EpilogueInput::Use::Scale);
}

/// Sends every MMA to one partial sum, which is then added to the MMA's part.
class Promotion {
public:
  explicit Promotion(Skeleton &b)
      : b(b), plan(b.plan), mmas(findAll<MmaOp>(b.kernel())),
        release(userOf<ReleaseOp>(mmas.front().getRhsSlot())),
        shared(plan.scalesShareOperandChannel()),
        together(shared && plan.readsScalesEarly() && !plan.decodes) {
    for (const Side *side : {&plan.rows, &plan.columns})
      if (side->site == Site::Promote)
        sides.push_back(side);
  }

  void apply() {
    if (!sides.empty())
      supplyScales();
    for (AwaitOp await : findAll<AwaitOp>(b.kernel()))
      await.erase();
    b.setInsertionPoint(mmas.front()->getParentOp());
    partial = FragmentOp::create(b, mmas.front().getInto().getType(), 0, 0);
    for (MmaOp mma : mmas)
      promote(mma);
  }

private:
  void supplyScales() {
    int stages = plan.schedule.stages;
    channel = shared ? release.getChannel() : b.channel("scales", stages);
    int values = 0;
    for (const Side *side : sides) {
      VectorInput vector = plan.scaleVector(*side);
      buffers.push_back(b.scaleBuffer(*side, vector.buffer(stages)));
      values += vector.count;
    }
    // Each value's address stays in a register, and helper warps have few.
    int warps = shared && values > 160 ? 2 : 1;
    // Others than f32 are widened on their way.
    bool async = llvm::all_of(sides, [](const Side *side) {
      return side->block.type == ScaleType::F32;
    });
    b.scaleRole(warps, channel, async ? Signal::Gathers : Signal::Warp,
                Ctas::Self, [&](WorkItem item, Int k, Value slot) {
                  for (auto [side, buffer] : llvm::zip(sides, buffers))
                    GatherOp::create(b, b.scaleView(*side),
                                     item.along(side == &plan.rows), k, buffer,
                                     slot, async);
                });
  }

  SmallVector<Value> loadScales(Value slot, Value total) {
    SmallVector<Value> scales;
    auto part = total.getDefiningOp<FragmentOp>();
    for (auto [side, buffer] : llvm::zip(sides, buffers)) {
      VectorInput vector = plan.scaleVector(*side);
      // Parts that cover the same scales share one read of them.
      int first = vector.alongRows ? part.getRow() : part.getColumn();
      Value &load = loads[{buffer, vector.count > 1 ? first : 0}];
      if (!load || !together)
        load = LoadOp::create(b, b.getType<tile::VectorType>(), buffer, slot,
                              total, axisOf(vector));
      scales.push_back(load);
    }
    return scales;
  }

  void promote(MmaOp mma) {
    Value total = mma.getInto();
    total.getDefiningOp<FragmentOp>().setZeroed(true);
    mma.getIntoMutable().assign(partial);
    b.setInsertionPoint(mma);
    mma.getAccumulateMutable().assign(b.boolean(false));
    bool last = mma == mmas.back();

    if (!shared) {
      b.setInsertionPointAfter(release);
      AwaitOp::create(b, partial);
      Value slot = b.wait(channel);
      PromoteOp::create(b, partial, total, loadScales(slot, total));
      b.release(slot, Signal::Warp, Ctas::Self);
      return;
    }
    // Reading the scales first hides their latency behind the MMAs, and frees
    // the stage before the promotion.
    bool early = plan.readsScalesEarly();
    SmallVector<Value> scales;
    if (together)
      b.setInsertionPoint(mmas.front());
    if (early)
      scales = loadScales(mma.getRhsSlot(), total);
    b.setInsertionPointAfter(mma);
    AwaitOp::create(b, partial);
    if (!early)
      scales = loadScales(mma.getRhsSlot(), total);
    auto op = PromoteOp::create(b, partial, total, scales);
    // The scales' loads may still be in flight at the release. That is safe
    // only because threads refill them, and not the copy engine.
    if (last) {
      release.setSignal(Signal::Warp);
      if (early)
        release->moveBefore(op);
    }
  }

  Skeleton &b;
  const Plan &plan;
  SmallVector<MmaOp> mmas;
  ReleaseOp release;
  SmallVector<const Side *, 2> sides;
  bool shared;
  /// All parts' scales are read at once.
  bool together;
  DenseMap<std::pair<Value, int>, Value> loads;
  Value channel, partial;
  SmallVector<Value> buffers;
};

/// Tells the MMA where its scales start, and where they end.
void delimitScales(Skeleton &b, MmaOp mma) {
  const Plan &plan = b.plan;
  b.setInsertionPoint(mma);
  // Copied chunks start at a multiple of 128, and the tile may not.
  if (!plan.columns.gathered && plan.columns.tile % chunk::rows)
    mma.getShiftMutable().assign(b(itemAt(mma).column) % chunk::rows);
  // Where groups cut K, the gather leaves zeros past each one's end.
  if (int depth = plan.k.factor % plan.blockK;
      depth && cutOf(plan.problem) != Cut::K) {
    Int whole = b.size(plan.k) / plan.blockK;
    mma.getIsShortMutable().assign(
        b(mma->getBlock()->getArgument(0)).equals(whole));
    mma.setDepth(depth);
  }
}

/// Moves a slot's scales to where the MMA takes them from.
Value handToMma(Skeleton &b, MmaOp mma, const Side &side, Value scales) {
  b.setInsertionPoint(mma);
  if (!b.plan.target().tensorMemory)
    return LoadOp::create(b, b.getType<tile::VectorType>(), scales,
                          mma.getRhsSlot(), mma.getInto(),
                          &side == &b.plan.rows ? Axis::Rows : Axis::Columns);
  Value staged = b.scaleBuffer(side, b.plan.tensorScaleBuffer(side));
  StageScalesOp::create(b, scales, mma.getRhsSlot(), staged);
  return staged;
}

using Gathered = SmallVector<std::pair<const Side *, Value>>;

/// Adds a role that fills these buffers in the slots that `operands` commits.
void gatherScales(Skeleton &b, CommitOp operands, const Gathered &buffers) {
  const Plan &plan = b.plan;
  bool async = plan.gathersAhead(), staged = plan.target().tensorMemory;
  Signal signal = async    ? Signal::Gathers
                  : staged ? Signal::Writes
                           : Signal::Warp;
  RoleOp role =
      b.scaleRole(hardware::warpgroupWarps, operands.getChannel(), signal,
                  operands.getTo(), [&](WorkItem item, Int k, Value slot) {
                    for (auto [side, buffer] : buffers)
                      GatherOp::create(b, b.scaleView(*side),
                                       item.along(side == &plan.rows), k,
                                       buffer, slot, async);
                  });
  if (!async || !staged)
    return;
  // The tensor core sees the scales only after a fence, and its thread may be
  // in the pair's other CTA. Gathers can do neither, so a warp passes them on.
  Value landed = b.channel("scales", plan.schedule.stages);
  CommitOp commit = findAll<CommitOp>(role).front();
  commit.getChannelMutable().assign(landed);
  commit.setTo(Ctas::Self);
  b.role("relay", 1, [&] {
    b.forEachTile([&](WorkItem item) {
      b.forEachK(item, [&](Int, Int) {
        CommitOp::create(b, operands.getChannel(), b.wait(landed),
                         Signal::Writes, operands.getTo());
      });
    });
  });
}

void applyNatively(Skeleton &b) {
  const Plan &plan = b.plan;
  MmaOp mma = findAll<MmaOp>(b.kernel()).front();
  auto commit = userOf<CommitOp>(findAll<CopyOp>(b.kernel()).front().getSlot());
  Gathered gathered;
  for (const Side *side : {&plan.rows, &plan.columns}) {
    bool alongRows = side == &plan.rows;
    Value chunks = b.scaleBuffer(*side, plan.nativeScaleBuffer(*side));
    mma.getScalesMutable().append(handToMma(b, mma, *side, chunks));
    if (side->gathered) {
      gathered.emplace_back(side, chunks);
      continue;
    }
    // Swizzled scales already are chunks, so the copy engine takes them.
    std::optional<Sharers> sharers;
    if (side->scaleSharers > 1)
      sharers = alongRows ? Sharers::Rows : Sharers::AllColumns;
    Value map = b.tensorMap(b.scaleView(*side), chunks, sharers);
    b.setInsertionPoint(commit);
    CopyOp::create(b, map, itemAt(commit).along(alongRows), b.currentK(),
                   commit.getSlot(), Value());
  }
  if (plan.target().tensorMemory)
    delimitScales(b, mma);
  if (plan.gathers())
    gatherScales(b, commit, gathered);
}

} // namespace

void applyScales(KernelOp kernel, const Plan &plan) {
  Skeleton b(kernel, plan);
  if (plan.native())
    applyNatively(b);
  if (plan.promotes)
    Promotion(b).apply();
  applyInEpilogue(b);
}

} // namespace scalemm
