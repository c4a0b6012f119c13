// Expects the kernel of one product. Where the problem has groups, leaves it
// listing the tiles of them all, each of which sees only its group's part of
// every tensor. No role changes.

#include "compiler/passes/Passes.h"
#include "compiler/passes/build/Skeleton.h"

#include <cmath>

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

class GroupLister {
public:
  GroupLister(KernelOp kernel, const Plan &plan)
      : b(kernel, plan), problem(plan.problem),
        layout(layoutOf(problem.grouping)) {}

  void run() {
    DenseWorkOp work = findAll<DenseWorkOp>(b.kernel()).front();
    work.setBatch(problem.groups);
    if (layout.cut != Cut::None)
      declareCuts(work);
    for (ForEachTileOp loop : findAll<ForEachTileOp>(b.kernel()))
      narrow(loop);
    // The kernel must not end before the previous one, even with no tile.
    if (layout.settled)
      b.appendTo(findAll<RoleOp>(b.kernel()).front().getBody(),
                 [&] { b.awaitPredecessor(); });
  }

private:
  /// The side of the tile that is cut.
  Axis cutAxis() const { return b.plan.rows.cut ? Axis::Rows : Axis::Columns; }

  AxisAttr attribute(std::optional<Axis> axis) {
    return axis ? AxisAttr::get(b.getContext(), *axis) : nullptr;
  }

  void declareCuts(DenseWorkOp work) {
    constexpr tile::Bounds bounds[] = {tile::Bounds::Ends, tile::Bounds::Counts,
                                       tile::Bounds::Ids};
    const Plan &plan = b.plan;
    bool ofK = layout.cut == Cut::K;
    Extent extent =
        ofK ? plan.k : (plan.rows.cut ? plan.rows : plan.columns).extent;
    Value offsets =
        b.view(toString(Argument::Offsets), {Argument::Offsets, 0, Extent{4}},
               layout.bounds == Bounds::Ids ? extent : Extent{problem.groups},
               {1}, b.getI32Type());
    Value length = b.size(extent);
    Value table = b.buffer("groups", plan.groupTable(), b.getI32Type());
    SmallVector<Value> cleared;
    for (ViewOp view : b.kernel().getOps<ViewOp>())
      if (layout.clears &&
          llvm::is_contained({Argument::D, Argument::DScale}, argumentOf(view)))
        cleared.push_back(view);
    auto cuts = b.declare([&] {
      return CutsOp::create(b, b.getType<CutsType>(),
                            bounds[int(layout.bounds) - 1], offsets, length,
                            table, ofK ? nullptr : attribute(cutAxis()),
                            ofK ? b.getI32IntegerAttr(plan.blockK) : nullptr,
                            layout.settled, cleared);
    });
    work->moveAfter(cuts);
    work.getCutsMutable().assign(cuts);
  }

  std::optional<Axis> axisIn(ViewOp view) const {
    using enum Argument;
    Argument argument = *argumentOf(view);
    ViewType type = view.getType();
    if (layout.cut == Cut::None)
      return std::nullopt;
    if (llvm::is_contained({C, D, DScale}, argument))
      return layout.cut == Cut::K ? std::nullopt : std::optional(cutAxis());
    if (layout.cut == Cut::K)
      return type.getBlockColumns() ? std::optional(Axis::Columns)
                                    : std::nullopt;
    bool ofA = llvm::is_contained({A, AScale, AGlobalScale}, argument);
    return type.getBlockRows() && ofA == (layout.cut == Cut::M)
               ? std::optional(Axis::Rows)
               : std::nullopt;
  }

  Value windowOf(Value whole) {
    auto map = whole.getDefiningOp<TensorMapOp>();
    auto view = (map ? map.getView() : whole).getDefiningOp<ViewOp>();
    Argument argument = *argumentOf(view);
    bool stacked = isStacked(problem, argument);
    std::optional<Axis> axis = axisIn(view);
    if (!stacked && !axis)
      return whole;
    if (map && stacked)
      map.setStack(problem.groups);
    // Rows that are read past a group's end reach only sums that are dropped.
    if (map && (argument == Argument::D || layout.cut == Cut::K))
      map.setClip(axis);
    Value stride = stacked && !map
                       ? b.parameter(ParameterKind::GroupStride, argument)
                       : nullptr;
    return WindowOp::create(b, whole.getType(), whole,
                            stacked ? index : nullptr, stride, attribute(axis),
                            axis ? first : nullptr, axis ? count : nullptr);
  }

  /// An empty group's scales may be anything, and one that starts or ends
  /// inside a block has no product. Both read the start of K, and store 0 or
  /// NaN.
  void guardK(ForEachTileOp loop) {
    int64_t multiple = groupKMultiple(problem);
    Int empty = b(count).equals(0);
    Int sound = ((b(first) | b(count)) % multiple).equals(0) & (empty ^ 1);
    Value instead = b.choose(empty, b.f32(0), b.f32(NAN));
    first = b.select(sound, b(first), b.i32(0));
    count = b.select(sound, b(count), b.i32(multiple));
    OpBuilder::InsertionGuard guard(b);
    for (StoreOp store : findAll<StoreOp>(loop)) {
      b.setInsertionPoint(store);
      store.getValueMutable().assign(
          b.choose(sound, store.getValue(), instead));
    }
  }

  void narrow(ForEachTileOp loop) {
    SmallVector<Operation *> users = findAll<Operation *>(loop);
    b.setInsertionPointToStart(loop.getBody());
    Type i32 = b.getI32Type();
    auto group = GroupOp::create(b, i32, i32, i32);
    index = group.getIndex();
    first = group.getFirst();
    count = group.getCount();
    if (layout.cut == Cut::K)
      guardK(loop);
    DenseMap<Value, Value> windows;
    for (Operation *user : users)
      for (OpOperand &operand : user->getOpOperands())
        if (isa<ViewType, tile::MapType>(operand.get().getType())) {
          Value &window = windows[operand.get()];
          if (!window)
            window = windowOf(operand.get());
          operand.set(window);
        }
    if (b.plan.skipsStrips() && !findAll<MmaOp>(loop).empty())
      skipStrips(b.kernel(), b.plan, count);
  }

  Skeleton b;
  const Problem &problem;
  const GroupLayout &layout;
  /// Of the current loop's group.
  Value index, first, count;
};

} // namespace

void listGroups(KernelOp kernel, const Plan &plan) {
  if (plan.problem.groups)
    GroupLister(kernel, plan).run();
}

} // namespace scalemm
