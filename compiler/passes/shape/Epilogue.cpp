#include "compiler/passes/shape/Epilogue.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

/// Along how many elements of a thread's fragment a factor changes, roughly.
int variety(Value factor) {
  auto element = factor.getDefiningOp<ElementOp>();
  if (!element)
    return 0;
  if (element.getBuffer().getType().getRows() == 1)
    return 0;
  return element.getAxis() == Axis::Rows ? 1 : 2;
}

} // namespace

Epilogue::Epilogue(Skeleton &b, bool afterGate) : b(b) {
  SmallVector<EpilogueOp> all = findAll<EpilogueOp>(b.kernel());
  sink = &(afterGate ? all.back() : all.front()).getBody()->back();
  if (RoleOp role = vectorsRole(b.kernel())) {
    commit = findAll<CommitOp>(role).front();
    slot = userOf<WaitOp>(commit.getChannel());
  }
}

void Epilogue::createChannel() {
  Value channel = b.channel("vectors", b.plan.teams());
  RoleOp role = b.role("vectors", 1, [&] {
    b.forEachTile([&](WorkItem) {
      b.awaitPredecessor();
      b.commit(b.acquire(channel), Signal::Warp, Ctas::Self);
    });
  });
  commit = findAll<CommitOp>(role).front();
  SmallVector<EpilogueOp> all = findAll<EpilogueOp>(b.kernel());
  b.setInsertionPoint(all.front());
  slot = b.wait(channel);
  b.setInsertionPointAfter(all.back());
  b.release(slot, Signal::Warp, Ctas::Self);
}

Epilogue::Term Epilogue::stage(Value view, const VectorInput &vector) {
  if (!commit)
    createChannel();
  Value buffer = b.buffer(view.getDefiningOp<ViewOp>().getLabel() + "_tile",
                          vector.buffer(b.plan.teams()), b.getF32Type());
  b.setInsertionPoint(commit);
  GatherOp::create(b, view, itemAt(commit).along(vector.alongRows), Value(),
                   buffer, commit.getSlot());
  return [this, buffer, axis = axisOf(vector)]() -> Value {
    return ElementOp::create(b, b.getF32Type(), buffer, slot, axis);
  };
}

Epilogue::Term Epilogue::stage(const EpilogueInput &input) {
  std::optional<DataType> type = input.typeIn(b.plan.problem);
  if (!type)
    return nullptr;
  VectorInput vector = b.plan.inputVector(input);
  bool varies = vector.count > 1;
  const Side &side = vector.alongRows ? b.plan.rows : b.plan.columns;
  Value view = b.view(toString(input.argument),
                      {input.argument, 0, Extent{byteSize(*type)}},
                      varies ? side.extent : Extent{1}, {1}, b.type(*type),
                      Storage::Strided, varies, 0);
  return stage(view, vector);
}

void Epilogue::apply(EpilogueInput::Use use) {
  for (const EpilogueInput &input : epilogueInputs) {
    Term term = input.use == use ? stage(input) : nullptr;
    if (!term)
      continue;
    if (use == EpilogueInput::Use::Addend)
      add(term);
    else if (use == EpilogueInput::Use::ResultFactor)
      map([&](Value x) { return b.multiply(x, term()); });
    else
      multiply(term);
  }
}

void Epilogue::multiply(const Term &factor) {
  // So far the region holds factors, and the products that combine them.
  Value sum = sink->getBlock()->getArgument(0);
  sink->setOperand(0, sum);
  SmallVector<Value> factors;
  for (Operation *op = sink->getPrevNode(), *before; op; op = before) {
    before = op->getPrevNode();
    if (isa<ElementOp, ParameterOp>(op) ||
        op->hasTrait<OpTrait::ConstantLike>())
      factors.insert(factors.begin(), op->getResult(0));
    else
      op->erase();
  }
  b.setInsertionPoint(sink);
  factors.push_back(factor());

  // With the steadiest factors first, most products are formed once a tile.
  Value product;
  for (int level : {0, 1, 2})
    for (Value next : factors)
      if (variety(next) == level)
        product = product ? b.multiply(product, next) : next;
  sink->setOperand(0, b.multiply(sum, product));
}

void Epilogue::add(const Term &term) {
  map([&](Value sum) { return b.add(sum, term()); });
}

void Epilogue::map(function_ref<Value(Value)> function) {
  b.setInsertionPoint(sink);
  sink->setOperand(0, function(sink->getOperand(0)));
}

} // namespace scalemm
