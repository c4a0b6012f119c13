#include "compiler/passes/Epilogue.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

/// Along how many elements of a thread's fragment a factor changes, roughly.
int variety(Value factor) {
  auto element = factor.getDefiningOp<ElementOp>();
  if (!element)
    return 0;
  auto buffer = element.getBuffer().getDefiningOp<BufferOp>();
  if (buffer.getSize() == sizeof(float))
    return 0;
  return buffer.getAxis() == Axis::Rows ? 1 : 2;
}

} // namespace

Epilogue::Epilogue(Skeleton &b) : b(b), stores(findAll<StoreOp>(b.kernel)) {
  for (GatherOp gather : findAll<GatherOp>(b.kernel))
    if (!gather.getK())
      commit = userOf<CommitOp>(gather.getSlot());
  if (commit)
    slot = userOf<WaitOp>(commit.getChannel());
}

void Epilogue::createChannel() {
  Value channel = b.channel("vectors", b.plan.teams());
  RoleOp role = b.role("vectors", 1, [&] {
    b.forEachTile([&](TileOrigin) {
      b.awaitPredecessor();
      b.commit(b.acquire(channel), Signal::Warp, Ctas::Self);
    });
  });
  commit = findAll<CommitOp>(role).front();
  b.setInsertionPoint(stores.front());
  slot = b.wait(channel);
  b.setInsertionPointAfter(stores.back());
  b.release(slot, Signal::Warp, Ctas::Self);
}

Epilogue::Term Epilogue::stage(const VectorInput &vector) {
  if (!commit)
    createChannel();
  Value buffer = b.vectorBuffer(vector, b.plan.teams());
  b.setInsertionPoint(commit);
  b.gather(vector, originAt(commit), Value(), buffer, commit.getSlot());
  return [this, buffer]() -> Value {
    return ElementOp::create(b, b.getF32Type(), buffer, slot);
  };
}

void Epilogue::multiply(const Term &factor) {
  for (StoreOp store : stores) {
    // So far the region holds factors, and the products that combine them.
    Operation *yield = store.getBody()->getTerminator();
    yield->setOperand(0, store.getBody()->getArgument(0));
    SmallVector<Value> factors;
    for (Operation *op = yield->getPrevNode(), *before; op; op = before) {
      before = op->getPrevNode();
      if (isa<ElementOp, ParameterOp>(op) ||
          op->hasTrait<OpTrait::ConstantLike>())
        factors.insert(factors.begin(), op->getResult(0));
      else
        op->erase();
    }
    b.setInsertionPoint(yield);
    factors.push_back(factor());

    // With the steadiest factors first, most products are formed once a tile.
    Value product;
    for (int level : {0, 1, 2})
      for (Value next : factors)
        if (variety(next) == level)
          product = product ? b.multiply(product, next) : next;
    yield->setOperand(0, b.multiply(yield->getOperand(0), product));
  }
}

void Epilogue::add(const Term &term) {
  map([&](Value sum) { return b.add(sum, term()); });
}

void Epilogue::map(function_ref<Value(Value)> function) {
  for (StoreOp store : stores) {
    Operation *yield = store.getBody()->getTerminator();
    b.setInsertionPoint(yield);
    yield->setOperand(0, function(yield->getOperand(0)));
  }
}

} // namespace scalemm
