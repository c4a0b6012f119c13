// Expects tile.epilogue and tile.pair. Leaves their regions unrolled over each
// thread's registers, and their stores. Every warp stages its own strips, so an
// epilogue has no barrier between warps.

#include "compiler/passes/lower/Elementwise.h"
#include "compiler/passes/lower/Lowering.h"
#include "compiler/passes/lower/StagedWriter.h"
#include "compiler/problem/Hardware.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace scalemm::tile;
using scalemm::ptx::Values;

namespace scalemm {
namespace {

/// Consecutive registers that cover some columns of one strip.
struct Strip : Piece {
  int firstRegister;
};

/// What a region of scalar ops yields for these arguments.
Value call(KernelBuilder &b, Block *body, ValueRange arguments) {
  IRMapping mapping;
  mapping.map(body->getArguments(), arguments);
  for (Operation &step : body->without_terminator())
    b.clone(step, mapping);
  return mapping.lookupOrDefault(body->back().getOperand(0));
}

/// Applies the region to `values` in a loop. Registers have no run-time index,
/// so each turn takes the first few and puts their results last.
Values applyInLoop(KernelBuilder &b, ApplyOp op, ArrayRef<Value> values) {
  size_t copies = op.getCopies();
  while (values.size() % copies)
    --copies;
  SmallVector<ptx::Variable> registers;
  for (Value value : values)
    registers.emplace_back(b, b.getF32Type()).set(b, value);
  auto get = [&](const ptx::Variable &variable) { return variable.get(b); };
  Int begin = b.i32(0);
  b.rolledLoop(begin, b.i32(values.size() / copies), [&](Int) {
    Values queue = llvm::map_to_vector(registers, get);
    for (size_t i = 0; i < copies; ++i)
      queue.push_back(call(b, op.getBody(), Value(queue[i])));
    for (auto [variable, value] :
         llvm::zip(registers, llvm::drop_begin(queue, copies)))
      variable.set(b, value);
  });
  return llvm::map_to_vector(registers, get);
}

/// The state of one part's epilogue. A branch takes a copy, as for Elementwise.
struct Part {
  FragmentLayout layout;
  Elementwise elementwise;
  std::map<Operation *, VectorReader> vectors = {};
};

class EpilogueLowering {
public:
  EpilogueLowering(KernelBuilder &b, EpilogueOp op)
      : b(b), op(op), stores(findAll<StoreOp>(op)) {
    for (StoreOp store : stores)
      if (store.getStaging())
        writers.try_emplace(store, b, op, store);
  }

  void lower(Value fragment) {
    FragmentLayout layout(fragment);
    auto firstAlong = [&](Axis axis) {
      Int warp = layout.warpStart(b, axis) + layout.partStart(axis);
      return warp + layout.laneStart(b, axis);
    };
    Part part = {layout,
                 {b,
                  {b(op.getRow()), b(op.getColumn()), firstAlong(Axis::Rows),
                   firstAlong(Axis::Columns), /*run=*/2, /*lanes=*/4}}};
    SmallVector<Strip, 0> strips = cut(layout, b.read(fragment));
    Block::iterator rest = op.getBody()->begin();
    for (ApplyOp apply : op.getOps<ApplyOp>()) {
      Values inputs;
      for (Strip &strip : strips) {
        run({rest, apply->getIterator()}, part, strip);
        inputs.append(strip[apply.getInput()]);
      }
      Values results = applyInLoop(b, apply, inputs);
      for (auto [i, result] : llvm::enumerate(results))
        strips[i / layout.registersFor(op.getWidth())].values[apply].push_back(
            result);
      rest = std::next(apply->getIterator());
    }

    if (!op.getBody()->empty() && isa<YieldOp>(op.getBody()->back())) {
      Values results(layout.registers());
      for (Strip &strip : strips) {
        run({rest, std::prev(op.getBody()->end())}, part, strip);
        llvm::copy(strip[op.getBody()->back().getOperand(0)],
                   &results[strip.firstRegister]);
      }
      return b.write(fragment, results);
    }

    // A branch skips strips outside the view. It also stops ptxas from starting
    // on all at once, for which there are too few registers.
    bool skips =
        stores.size() == 1 && writers.empty() && op.getOps<AmaxOp>().empty();
    for (Strip &strip : strips) {
      if (!skips) {
        run({rest, op.getBody()->end()}, part, strip);
        continue;
      }
      b.when(
          part.elementwise.access(stores[0].getView()).inside(strip.offsets[0]),
          [&] {
            Part branch = part;
            run({rest, op.getBody()->end()}, branch, strip);
          });
    }
  }

private:
  SmallVector<Strip, 0> cut(const FragmentLayout &layout,
                            ArrayRef<Value> sums) {
    int width = op.getWidth();
    SmallVector<Strip, 0> strips;
    for (int column = 0; column < layout.warpWidth(); column += width)
      for (int index = 0; index < layout.strips(); ++index) {
        Strip &strip = strips.emplace_back();
        strip.firstRegister = layout.firstRegister(index, column);
        for (int i = strip.firstRegister;
             i < strip.firstRegister + layout.registersFor(width); ++i) {
          strip.offsets.push_back(layout.offset(i));
          strip.values[op.getBody()->getArgument(0)].push_back(sums[i]);
        }
      }
    return strips;
  }

  void run(llvm::iterator_range<Block::iterator> ops, Part &part,
           Strip &strip) {
    for (Operation &step : ops) {
      if (auto writer = writers.find(&step); writer != writers.end()) {
        writer->second.write(part.layout, strip.offsets[0],
                             strip[step.getOperand(0)]);
      } else if (auto element = dyn_cast<ElementOp>(step)) {
        VectorReader &reader =
            part.vectors
                .try_emplace(&step, b, element.getBuffer(), element.getSlot(),
                             element.getAxis(), part.layout)
                .first->second;
        for (size_t i = 0; i < strip.offsets.size(); ++i)
          strip.values[element].push_back(
              reader.at(b, strip.firstRegister + i));
      } else {
        part.elementwise.run(step, strip);
      }
    }
  }

  KernelBuilder &b;
  EpilogueOp op;
  SmallVector<StoreOp> stores;
  std::map<Operation *, StagedWriter> writers;
};

/// Both of a pair are in one thread, which has the same place in each run of 8.
LogicalResult lowerPair(PairOp op) {
  KernelBuilder b(op);
  FragmentLayout result(op.getInto());
  Axis axis = op.getAxis(),
       other = axis == Axis::Rows ? Axis::Columns : Axis::Rows;
  int every = op.getEvery();
  auto placeOf = [&](const FragmentLayout &layout, int index) {
    Offset offset = layout.offset(index);
    return std::pair{layout.partStart(axis) + offset.along(axis),
                     layout.partStart(other) + offset.along(other)};
  };
  std::map<std::pair<int, int>, Value> sums;
  for (Value part : op.getParts())
    if (FragmentLayout layout(part);
        layout.warpStride(axis) == 2 * result.warpStride(axis) &&
        layout.warpStride(other) == result.warpStride(other) &&
        result.warpStride(axis) % every == 0)
      for (auto [i, sum] : llvm::enumerate(b.read(part)))
        sums[placeOf(layout, i)] = sum;
  Values results;
  for (int i = 0; i < result.registers(); ++i) {
    auto [along, across] = placeOf(result, i);
    along += along / every * every;
    Value first = sums[{along, across}], second = sums[{along + every, across}];
    if (!first || !second)
      return op.emitOpError(
          "needs sums that are in no part, or in another warp");
    results.push_back(call(b, op.getBody(), {first, second}));
  }
  b.write(op.getInto(), results);
  op.erase();
  return success();
}

} // namespace

LogicalResult lowerStores(KernelOp kernel) {
  for (PairOp op : findAll<PairOp>(kernel))
    if (failed(lowerPair(op)))
      return failure();
  lowerEach<EpilogueOp>(kernel, [](KernelBuilder &b, EpilogueOp op) {
    EpilogueLowering lowering(b, op);
    for (Value fragment : op.getFragments())
      lowering.lower(fragment);
  });
  for (FlushOp op : findAll<FlushOp>(kernel))
    if (op.getMap())
      flushBoxes(op);
  return success();
}

} // namespace scalemm
