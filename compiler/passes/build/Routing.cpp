// The kernels that put an expert layer's slots in order, and sum them again.

#include "compiler/passes/build/JobBuilder.h"
#include "compiler/problem/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm::quant {
namespace {

class RoutingBuilder : public JobBuilder {
public:
  using JobBuilder::JobBuilder;

  /// Each expert's CTA reads all ids, and so needs no atomics and no other CTA.
  void sort(const Dispatch &job) {
    constexpr int mostWarps = 32, slotsPerWarp = 128;
    Extent slots = m.times(job.topK), experts = {job.experts};
    Type i32 = getI32Type();
    Value ids = columnOf(Argument::Ids, slots, i32, job.wideIds ? 2 : 1);
    Value rows = columnOf(Argument::Rows, slots, i32);
    Value ends = columnOf(Argument::Offsets, experts, i32);
    Value counts = buffer("counts", {1, mostWarps, 2, 32, Layout::Plain}, i32);
    grid(experts, {1}, 1, 1, nullptr, size(*m.over(slotsPerWarp / job.topK)));
    forOwnTile(mostWarps, [&](WorkItem item) {
      SortOp::create(*this, ids, item.row, rows, ends, counts);
    });
  }

  void combine(const Combine &job) {
    constexpr int mostWarps = 16;
    Value source = view(toString(Argument::Source), {Argument::Source},
                        m.times(job.topK), k, type(job.type));
    Value d = view(toString(Argument::D), {Argument::D}, m, k, type(job.type));
    grid(m, {1}, 1, 1, nullptr,
         size(*k.over(int64_t{hardware::warpThreads} * runLength)));
    role("main", mostWarps, [&] {
      forEachTile([&](WorkItem item) {
        // Other kernels have run since the sort, so it has ended.
        SmallVector<Slot> slots = slotsOf(item.row, job.topK);
        awaitPredecessor();
        sum(slots, weightsOf(slots, job.weights), source,
            window(d, item.row, i32(1)));
      });
    });
  }

private:
  void sum(ArrayRef<Slot> slots, ArrayRef<Value> weights, Value source,
           Value target) {
    SmallVector<Value> rows;
    for (const Slot &slot : slots)
      rows.push_back(rowOf(source, slot));
    auto sweep = SweepRowOp::create(*this, getF32Type(), rows[0], i32(0),
                                    /*singly=*/true);
    forEachElement(sweep, [&](Value first) {
      Value total;
      for (auto [weight, row] : llvm::zip(weights, rows)) {
        Value x = total ? elementOf(row) : first;
        if (weight)
          x = multiply(x, weight);
        total = total ? add(total, x) : x;
      }
      store(total, target);
    });
  }
};

} // namespace

void buildSort(KernelOp kernel, const Dispatch &job) {
  RoutingBuilder(kernel).sort(job);
}

void buildCombine(KernelOp kernel, const Combine &job) {
  RoutingBuilder(kernel).combine(job);
}

} // namespace scalemm::quant
