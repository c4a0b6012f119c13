// The quantiser that gives each row a CTA. It reads the row once for each thing
// that it must know of all of it, and then to cast it: after the first time,
// from the cache. An expert layer's dispatch is the same, with several targets.

#include "compiler/emit/Activations.h"
#include "compiler/emit/Instructions.h"
#include "compiler/passes/build/JobBuilder.h"
#include "compiler/problem/Hardware.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm::quant {
namespace {

constexpr int mostWarps = 16;

class RowBuilder : public CastBuilder {
public:
  RowBuilder(KernelOp kernel, const Quantization &job,
             const Dispatch *dispatch = nullptr)
      : CastBuilder(kernel, job), dispatch(dispatch),
        side(declareSide(job.operand, false,
                         m.times(dispatch ? dispatch->topK : 1))),
        source(matrix(Argument::Source)),
        singly(job.prologue != Prologue::None || dispatch) {
    if (readsSecond(job.prologue))
      second = matrix(Argument::Second);
    if (normalizes(job.prologue))
      weight = matrix(Argument::Weight, /*blockRows=*/0);
  }

  void build() {
    // A prologue's own loads wait for each other, so more threads share them.
    int perThread = singly ? runLength : 128 / byteSize(job.source);
    kernel().setResident(2);
    grid(m, {1}, 1, 1, nullptr,
         size(*k.over(hardware::warpThreads * perThread)));
    forOwnTile(mostWarps, [&](WorkItem item) {
      if (dispatch)
        return scatter(item.row);
      row = item.row;
      targets = {side};
      if (weight)
        findNorm();
      findScale();
      cast();
    });
  }

private:
  Value matrix(Argument argument, int blockRows = 1) {
    return view(toString(argument), {argument}, m, k, type(job.source),
                Storage::RowMajor, blockRows);
  }

  void scatter(Value token) {
    source = window(source, token, i32(1));
    row = i32(0);
    SmallVector<Slot> slots = slotsOf(token, dispatch->topK);
    SmallVector<Value> weights = weightsOf(slots, dispatch->weights);
    for (auto [j, slot] : llvm::enumerate(slots)) {
      Side &target = targets.emplace_back(side);
      for (Value *view : {&target.data, &target.scales, &target.rowScales})
        if (*view)
          *view = rowOf(*view, slot);
      // Slots with no weight share one cast.
      factor = weights[j];
      if (!factor && j + 1 < slots.size())
        continue;
      if (!isWide(job.operand))
        findScale();
      cast();
      targets.clear();
    }
  }

  Value sweep(function_ref<void(Value)> body) {
    auto op = SweepRowOp::create(*this, getF32Type(), source, row, singly);
    forEachElement(op, body);
    return op.getLargest();
  }

  /// Rounded, since the sum that is stored is the one that is normalised.
  Value withResidual(Value x) {
    if (!second)
      return x;
    Type stored = type(job.source);
    Value sum = add(x, elementOf(second));
    return ptx::decode(*this, ptx::encode(*this, sum, stored), stored);
  }

  void findNorm() {
    Value sum = second ? matrix(Argument::D) : nullptr;
    Value squares = sweep([&](Value x) {
      x = withResidual(x);
      if (sum)
        store(x, sum);
      MeasureOp::create(*this, x, /*squares=*/true);
    });
    // Later sweeps read the sum, each thread only what it has stored itself.
    if (sum) {
      source = sum;
      second = nullptr;
    }
    squares =
        SumInCtaOp::create(*this, getF32Type(), squares, scratch(mostWarps));
    Value count = arith::UIToFPOp::create(*this, getF32Type(), Value(size(k)));
    Value mean = ptx::divide(*this, squares, count);
    mean = add(mean, parameter(ParameterKind::Scalar, Argument::Epsilon));
    inverseNorm = ptx::divide(*this, f32(1), ptx::squareRoot(*this, mean));
  }

  Value afterPrologue(Value x) {
    if (factor)
      return multiply(x, factor);
    if (weight) {
      x = multiply(withResidual(x), inverseNorm);
      return multiply(x, elementOf(weight));
    }
    if (!second)
      return x;
    // First, so that it is in flight during the activation.
    Value up = elementOf(second);
    return multiply(activate(*this, job.activation, x), up);
  }

  /// The scale above the row's blocks, or in their place.
  void findScale() {
    Int leads = thread().equals(0);
    if (job.staticScale) {
      tensorScale =
          scale(ScaleRule::Given, get(scalarView(Argument::StaticScale)));
      if (!dispatch)
        put(tensorScale.getCode(), side.tensorScale, row,
            leads & (*this)(row).equals(0));
      return;
    }
    if (block.k && !side.rowScales)
      return;
    Value amax = sweep([&](Value x) {
      if (singly)
        MeasureOp::create(*this, afterPrologue(x), /*squares=*/false);
    });
    tensorScale = measuredScale(maxInCta(amax, mostWarps));
    for (const Side &target : targets)
      put(tensorScale.getCode(), block.k ? target.rowScales : target.scales,
          row, leads);
  }

  void cast() {
    sweep([&](Value x) {
      x = afterPrologue(x);
      ScaleOp own = tensorScale;
      if (block.k) {
        own = blockScale(AmaxOp::create(*this, getF32Type(), x, block.k));
        for (const Side &target : targets)
          store(own.getCode(), target.scales);
      }
      if (own)
        x = multiply(x, own.getMultiplier());
      for (const Side &target : targets)
        store(x, target.data);
    });
  }

  const Dispatch *dispatch;
  Side side;
  SmallVector<Side> targets;
  Value source, second, weight;
  bool singly;
  Value row, inverseNorm, factor;
};

} // namespace

void buildRowQuantizer(KernelOp kernel, const Quantization &job) {
  RowBuilder(kernel, job).build();
}

void buildScatter(KernelOp kernel, const Dispatch &job) {
  RowBuilder(kernel, job.cast, &job).build();
}

} // namespace scalemm::quant
