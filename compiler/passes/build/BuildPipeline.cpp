// Expects an oriented smm.gemm. Leaves beside it a tile.kernel that multiplies
// the stored elements with no scale, and no epilogue but a gate: a load role
// and a math role, joined by the operands channel. It is the same on every
// target.

#include "compiler/emit/Activations.h"
#include "compiler/passes/Passes.h"
#include "compiler/passes/build/Gemm.h"
#include "compiler/passes/build/Skeleton.h"
#include "compiler/schedule/Edges.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

/// Up to this M, B passes through L2 once. It would push out what the next
/// kernels need again, such as their code, which costs each over a microsecond.
constexpr int64_t streamingRows = 256;

class PipelineBuilder : Skeleton {
public:
  PipelineBuilder(KernelOp kernel, const Plan &plan)
      : Skeleton(kernel, plan), s(plan.schedule) {}

  void build() {
    kernel().setCluster({s.clusterRows, s.clusterColumns, s.splitK});
    kernel().setPair(s.pair);
    kernel().setResident(s.resident);
    if (RegisterSplit split = plan.registers(); split.math != split.helper) {
      kernel().setRegisters(split.math);
      kernel().setSpareRegisters(split.helper);
    }

    Value rows = size(plan.rows.extent), columns = size(plan.columns.extent);
    DenseWorkOp::create(*this, getType<WorkType>(), rows, columns, s.rows,
                        s.columns, size(*plan.k.over(plan.blockK)), s.group,
                        edgeAlignment(plan, plan.rows),
                        edgeAlignment(plan, plan.columns), /*batch=*/1,
                        Value());
    // Half of the groups may have twice the mean.
    int64_t sharingM =
        cutOf(plan.problem) == Cut::M && !isStacked(plan.problem, Argument::A)
            ? llvm::divideCeil(plan.problem.groups, 2)
            : 1;
    Value streamed =
        (*this)(s.swap ? columns : rows) < streamingRows * sharingM + 1;
    operands = channel("operands", s.stages);
    for (const Side *side : {&plan.rows, &plan.columns}) {
      Value view = dataView(*side);
      stages.push_back(dataBuffer(*side, plan.operandBuffer(*side)));
      maps.push_back(tensorMap(view, stages.back(), sharersOf(*side)));
      if (side->data == Argument::B && !plan.folded)
        maps.back().getDefiningOp<TensorMapOp>().getStreamedMutable().assign(
            streamed);
    }
    role("load", 1, [&] {
      forEachTile([&](WorkItem item) { load(item); });
    }).setElected(true);
    role("math", plan.teamWarps(),
         [&] { forEachTile([&](WorkItem item) { multiply(item); }); });
  }

private:
  /// Visits each operand's map, and the first row that this CTA holds.
  void forEachOperand(WorkItem item, function_ref<void(Value, Value)> visit) {
    visit(maps[0], item.row);
    visit(maps[1], firstHeld(item, plan.columns));
  }

  void load(WorkItem item) {
    awaitPredecessor();
    forEachK(item, [&](Int block, Int) {
      Value slot = acquire(operands), k = currentK();
      forEachOperand(item, [&](Value map, Value row) {
        CopyOp::create(*this, map, row, k, slot, Value());
      });
      // Warps that convert a stage wait in their own CTA, and tell the leader.
      commit(slot, Signal::Copies,
             s.pair && !plan.converts() ? Ctas::PairLeader : Ctas::Self);
      if (!s.prefetch)
        return;
      Int ahead = block + s.prefetch;
      when(ahead < size(*plan.k.over(plan.blockK)), [&] {
        forEachOperand(item, [&](Value map, Value row) {
          PrefetchOp::create(*this, map, row, ahead * plan.blockK);
        });
      });
    });
  }

  void multiply(WorkItem item) {
    awaitPredecessor();
    auto sums =
        getType<FragmentType>(plan.partRows, plan.partColumns, getF32Type(),
                              plan.warpRows, plan.warpColumns);
    SmallVector<Value> parts;
    for (int row = 0; row < s.rows; row += plan.partRows)
      for (int column = 0; column < s.columns; column += plan.partColumns)
        parts.push_back(FragmentOp::create(*this, sums, row, column));
    forEachK(item, [&](Int, Int afterFirst) {
      Value slot = wait(operands);
      for (Value part : parts) {
        auto at = part.getDefiningOp<FragmentOp>();
        MmaOp::create(*this, stages[0], slot, stages[1], slot, part, Value(),
                      afterFirst, ValueRange(), Value(), Value(), at.getRow(),
                      at.getColumn());
      }
      release(slot, Signal::Mma, Ctas::Sharers);
    });
    for (Value part : parts)
      AwaitOp::create(*this, part);

    if (isGated(plan.problem))
      parts = gate(item, parts);
    Value d = resultView(Argument::D, outputType()), staging, map;
    // A helper's stores get their buffer from tile-offload-stores.
    if (plan.storeColumns && !s.offload) {
      staging = stagingBuffer();
      map = tensorMap(d, staging);
    }
    auto [row, column] = outputOrigin(item);
    forEachElement(
        EpilogueOp::create(*this, parts, row, column, plan.epilogueWidth()),
        [&](Value sum) {
          StoreOp::create(*this, sum, d, staging, map, Value());
        });
  }

  /// The first epilogue is where the sums get their scales and bias.
  SmallVector<Value> gate(WorkItem item, ArrayRef<Value> parts) {
    forEachElement(EpilogueOp::create(*this, parts, item.row, item.column, 8),
                   [&](Value sum) { YieldOp::create(*this, sum); });
    const OutputTile &output = plan.output;
    int columns = output.warpWidth * plan.warpColumns;
    auto type = getType<FragmentType>(output.partRows, columns, getF32Type(),
                                      plan.warpRows, plan.warpColumns);
    SmallVector<Value> gated;
    for (int row = 0; row < output.rows; row += output.partRows)
      for (int column = 0; column < output.columns; column += columns) {
        gated.push_back(FragmentOp::create(*this, type, row, column));
        auto op = PairOp::create(*this, parts, gated.back(),
                                 s.swap ? Axis::Rows : Axis::Columns,
                                 (s.swap ? plan.rows : plan.columns).pairs);
        forEachElement(op, [&](Value g) {
          Value u = op.getBody()->addArgument(getF32Type(), getLoc());
          YieldOp::create(*this, applyGate(*this, plan.problem.activation,
                                           plan.problem.gate, g, u));
        });
      }
    return gated;
  }

  const Schedule &s;
  Value operands;
  SmallVector<Value, 2> stages, maps;
};

} // namespace

LogicalResult buildPipeline(smm::GemmOp gemm) {
  FailureOr<Plan> plan = planOf(gemm);
  if (failed(plan))
    return failure();
  if (plan->schedule.swap != gemm.getTransposed() || plan->schedule.fold)
    return gemm.emitOpError("is not oriented as its schedule asks; run "
                            "smm-orient first");
  KernelOp kernel = createKernel(gemm, gemm.getSymName(), plan->arch);
  kernel.setAfter(buildPipelineName);
  PipelineBuilder(kernel, *plan).build();
  if (gemm.getStep())
    buildFold(kernel, *plan);
  gemm->moveBefore(kernel);
  return success();
}

} // namespace scalemm
