#include "compiler/emit/KernelBuilder.h"

#include "compiler/emit/Instructions.h"
#include "compiler/problem/Formats.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace scalemm {

Value Int::resolve(Other other) const {
  if (other.value)
    return other.value;
  return builder->integer(other.constant,
                          value.getType().getIntOrFloatBitWidth());
}

template <typename Op, typename... Args>
Int Int::apply(Other other, Args... leading) const {
  Value operand = resolve(other);
  return {*builder, builder->createOrFold<Op>(leading..., value, operand)};
}

Int Int::operator+(Other other) const { return apply<arith::AddIOp>(other); }
Int Int::operator-(Other other) const { return apply<arith::SubIOp>(other); }
Int Int::operator*(Other other) const { return apply<arith::MulIOp>(other); }
Int Int::operator%(Other other) const { return apply<arith::RemUIOp>(other); }
Int Int::operator&(Other other) const { return apply<arith::AndIOp>(other); }
Int Int::operator|(Other other) const { return apply<arith::OrIOp>(other); }
Int Int::operator^(Other other) const { return apply<arith::XOrIOp>(other); }
Int Int::operator<<(Other other) const { return apply<arith::ShLIOp>(other); }
Int Int::operator>>(Other other) const { return apply<arith::ShRUIOp>(other); }
Int Int::min(Other other) const { return apply<arith::MinUIOp>(other); }

Int Int::operator/(Other other) const {
  // Positions are blocks times their length, and often become blocks again.
  if (auto product = value.getDefiningOp<arith::MulIOp>();
      product && !other.value)
    if (auto factor = Int(*builder, product.getRhs()).asConstant();
        factor && *factor % other.constant == 0)
      return Int(*builder, product.getLhs()) * (*factor / other.constant);
  return apply<arith::DivUIOp>(other);
}

Int Int::operator<(Other other) const {
  return apply<arith::CmpIOp>(other, arith::CmpIPredicate::ult);
}

Int Int::equals(Other other) const {
  return apply<arith::CmpIOp>(other, arith::CmpIPredicate::eq);
}

Int Int::differs(Other other) const {
  return apply<arith::CmpIOp>(other, arith::CmpIPredicate::ne);
}

Int Int::ceilDiv(int64_t divisor) const {
  return (*this + (divisor - 1)) / divisor;
}

Int Int::toWidth(unsigned bits) const {
  unsigned width = value.getType().getIntOrFloatBitWidth();
  if (width == bits)
    return *this;
  Type type = builder->getIntegerType(bits);
  return {*builder, width < bits
                        ? builder->createOrFold<arith::ExtUIOp>(type, value)
                        : builder->createOrFold<arith::TruncIOp>(type, value)};
}

std::optional<int64_t> Int::asConstant() const {
  APInt number;
  if (!matchPattern(value, m_ConstantInt(&number)))
    return std::nullopt;
  return number.getZExtValue();
}

std::optional<Extent> Int::asExtent() const {
  if (auto size = value.getDefiningOp<tile::SizeOp>())
    return Extent{int64_t(size.getFactor()),
                  *findName<Size>(sizeNames, size.getSize()),
                  int64_t(size.getDivisor())};
  if (std::optional<int64_t> constant = asConstant())
    return Extent{*constant};
  return std::nullopt;
}

bool Int::isMultipleOf(int64_t n) const {
  std::optional<Extent> extent = asExtent();
  return extent && extent->factor % n == 0;
}

Int KernelBuilder::integer(int64_t value, unsigned bits) {
  APInt number(bits, value, /*isSigned=*/false, /*implicitTrunc=*/true);
  return {*this, arith::ConstantOp::create(
                     *this, getIntegerAttr(getIntegerType(bits), number))};
}

Int KernelBuilder::select(Int condition, Int ifTrue, Int ifFalse) {
  return {*this, createOrFold<arith::SelectOp>(Value(condition), Value(ifTrue),
                                               Value(ifFalse))};
}

Value KernelBuilder::f32(float value) {
  return arith::ConstantOp::create(*this, getF32FloatAttr(value));
}

Value KernelBuilder::add(Value x, Value y) {
  return arith::AddFOp::create(*this, x, y);
}

Value KernelBuilder::multiply(Value x, Value y) {
  return arith::MulFOp::create(*this, x, y);
}

Value KernelBuilder::choose(Int condition, Value x, Value otherwise) {
  return arith::SelectOp::create(*this, Value(condition), x, otherwise);
}

Int KernelBuilder::isNonZero(Value x) {
  Value zero = f32(0);
  return {*this,
          arith::CmpFOp::create(*this, arith::CmpFPredicate::UNE, x, zero)};
}

void KernelBuilder::when(Int condition, Body then, Body otherwise) {
  if (!otherwise && matchPattern(Value(condition), m_One()))
    return then();
  auto branch = scf::IfOp::create(*this, Value(condition), bool(otherwise));
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  then();
  if (otherwise) {
    setInsertionPointToStart(branch.elseBlock());
    otherwise();
  }
}

void KernelBuilder::loop(Int begin, Int end, Int step,
                         function_ref<void(Int)> body) {
  auto op = scf::ForOp::create(*this, Value(begin), Value(end), Value(step));
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  body({*this, op.getInductionVar()});
}

void KernelBuilder::rolledLoop(Int begin, Int end, Int step,
                               function_ref<void(Int)> body) {
  loop(begin, end, step, [&](Int index) {
    ptx::keepLoopRolled(*this);
    body(index);
  });
}

void KernelBuilder::rolledLoop(Int begin, Int end,
                               function_ref<void(Int)> body) {
  rolledLoop(begin, end, i32(1), body);
}

void KernelBuilder::appendTo(Block *block, Body body) {
  InsertionGuard guard(*this);
  setInsertionPointToEnd(block);
  body();
}

Value KernelBuilder::parameter(tile::ParameterKind kind, Argument argument,
                               int64_t offset) {
  Type type =
      kind == tile::ParameterKind::Scalar ? Type(getF32Type()) : getI64Type();
  return tile::ParameterOp::create(*this, type, kind, toString(argument),
                                   offset);
}

Int KernelBuilder::extent(Extent extent, unsigned bits) {
  if (extent.isConstant())
    return integer(extent.factor, bits);
  return {*this, tile::SizeOp::create(*this, getIntegerType(bits),
                                      toString(extent.size), extent.divisor,
                                      extent.factor)};
}

tile::KernelOp KernelBuilder::kernel() const {
  return getInsertionBlock()->getParent()->getParentOfType<tile::KernelOp>();
}

const Capabilities &targetOf(tile::KernelOp kernel) {
  return capabilitiesOf(llvm::cantFail(parseArch(kernel.getArch())));
}

Int KernelBuilder::thread() {
  return {*this, tile::ThreadOp::create(*this, getI32Type())};
}

Int KernelBuilder::warp() {
  return {*this, tile::WarpOp::create(*this, getI32Type())};
}

Int KernelBuilder::team() {
  return {*this, tile::TeamOp::create(*this, getI32Type())};
}

Int KernelBuilder::address(Value of) {
  auto map = tile::declarationOf<tile::TensorMapOp>(of);
  return {*this, tile::AddressOp::create(*this, getIntegerType(map ? 64 : 32),
                                         map ? Value(map) : of)};
}

Int KernelBuilder::address(Value buffer, Value slot) {
  Int start = address(buffer);
  auto type = cast<tile::BufferType>(buffer.getType());
  if (type.getSlots() == 1)
    return start;
  return start + (*this)(slot)*allocationOf(type).slotStride();
}

SmallVector<Value> KernelBuilder::read(Value fragment) {
  auto type = cast<tile::FragmentType>(fragment.getType());
  SmallVector<Type> types(type.getRegisters(), type.getElement().isF32()
                                                   ? type.getElement()
                                                   : getI32Type());
  return SmallVector<Value>(
      tile::ReadOp::create(*this, types, fragment).getValues());
}

void KernelBuilder::write(Value fragment, ValueRange values) {
  tile::WriteOp::create(*this, fragment, values);
}

Allocation allocationOf(tile::BufferType type) {
  return BufferShape{type.getSlots(),  type.getRows(),   type.getColumns(),
                     type.getBits(),   type.getLayout(), type.getGranule(),
                     type.getOverlap()};
}

Int larger(KernelBuilder &b, Int x, Int y) { return b.select(x < y, y, x); }

} // namespace scalemm
