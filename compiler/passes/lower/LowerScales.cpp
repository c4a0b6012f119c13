// Expects tile.scale. Leaves the manual's quantising rules, in which the order
// and the precision of every operation decide bytes.

#include "compiler/emit/Encoding.h"
#include "compiler/passes/lower/Lowering.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace scalemm::ptx;
using namespace scalemm::tile;

namespace scalemm {
namespace {

constexpr uint32_t mantissaMask = (1U << mantissaBits) - 1,
                   infinity = 0x7F800000;
constexpr int e8m0Bias = 127;

struct Scale {
  Int code;
  Value multiplier;
};

float largestOf(Type type) {
  return APFloat::getLargest(cast<FloatType>(type).getFloatSemantics())
      .convertToFloat();
}

Int storedBits(B &b, Value value) {
  Int nan = isNan(b, value);
  return b.select(nan, b.i32(storedNan), bitsOf(b, value));
}

Scale givenScale(B &b, Int bits) {
  Value scale = floatOf(b, bits);
  return {bits, divide(b, b.f32(1), scale)};
}

/// A quotient of two f32 is the same whether or not it passes through f64, so
/// only the floor, which is no f32, needs the host's wider division.
Scale f32Scale(B &b, ScaleOp op, Int amax) {
  constexpr double floor = 1e-12;
  static_assert(static_cast<float>(floor) < floor);
  float largest = largestOf(op.getElement());
  Int tiny = amax < std::bit_cast<uint32_t>(static_cast<float>(floor)) + 1;
  Int quotient = bitsOf(b, divide(b, b.f32(largest), op.getAmax()));
  auto atFloor = std::bit_cast<uint32_t>(static_cast<float>(largest / floor));
  Int bits = b.select(tiny, b.i32(atFloor), quotient);
  if (op.getRule() == ScaleRule::PowerOfTwo)
    bits = b.select(bits < infinity, bits & ~mantissaMask, bits);
  Value multiplier = floatOf(b, bits);
  return {storedBits(b, divide(b, b.f32(1), multiplier)), multiplier};
}

Int mxExponent(B &b, ScaleOp op, Int amax) {
  float largest = largestOf(op.getElement());
  if (op.getRule() == ScaleRule::Rceil) {
    Int needed = bitsOf(b, b.multiply(op.getAmax(), b.f32(1 / largest)));
    return b.select(needed < leastE8m0 + 1, b.i32(0),
                    (needed + mantissaMask) >> mantissaBits);
  }
  uint32_t carry = 0;
  if (op.getRule() == ScaleRule::Ceil)
    carry = mantissaMask;
  else if (op.getRule() == ScaleRule::Even)
    carry = 1U << (mantissaBits -
                   cast<FloatType>(op.getElement()).getFPMantissaWidth());
  Int top = b.i32(std::ilogb(largest));
  return larger(b, (amax + carry) >> mantissaBits, top) - top;
}

Scale mxScale(B &b, ScaleOp op, Int amax) {
  Int finite = amax < infinity;
  Int code = mxExponent(b, op, amax);
  Int multiplier = (b.i32(2 * int64_t{e8m0Bias}) - code) << mantissaBits;
  return {b.select(finite, code, b.i32(e8m0Nan)),
          floatOf(b, b.select(finite, multiplier, b.i32(storedNan)))};
}

Scale nvScale(B &b, ScaleOp op) {
  constexpr float leastNormal = 0x1p-6F;
  Type e4m3 = b.getType<Float8E4M3FNType>();
  ValueRange global = op.getGlobal();
  Value wanted = divide(b, op.getAmax(), b.f32(largestOf(op.getElement())));
  if (!global.empty())
    wanted = divide(b, wanted, floatOf(b, b(global[0])));
  wanted = maximum(b, wanted, b.f32(leastNormal));
  Int code = encodePair(b, wanted, b.f32(0), e4m3).toWidth(32);
  Value scale = scalemm::decode(b, e4m3, code, 1)[0];
  return {code, divide(b, global.empty() ? b.f32(1) : global[1], scale)};
}

Scale globalScale(B &b, ScaleOp op) {
  Value range = b.f32(largestOf(b.getType<Float8E4M3FNType>()) *
                      largestOf(op.getElement()));
  Int bits = storedBits(b, divide(b, op.getAmax(), range));
  Int one = b.i32(std::bit_cast<uint32_t>(1.0F));
  return givenScale(b, b.select(bits.equals(0), one, bits));
}

Scale scaleFor(B &b, ScaleOp op) {
  Int amax = bitsOf(b, op.getAmax());
  switch (op.getRule()) {
  case ScaleRule::Exact:
  case ScaleRule::PowerOfTwo:
    return f32Scale(b, op, amax);
  case ScaleRule::Floor:
  case ScaleRule::Ceil:
  case ScaleRule::Even:
  case ScaleRule::Rceil:
    return mxScale(b, op, amax);
  case ScaleRule::E4M3:
    return nvScale(b, op);
  case ScaleRule::Global:
    return globalScale(b, op);
  case ScaleRule::Given:
    break;
  }
  return givenScale(b, amax);
}

} // namespace

void lowerScales(KernelOp kernel) {
  lowerEach<ScaleOp>(kernel, [](KernelBuilder &b, ScaleOp op) {
    Scale scale = scaleFor(b, op);
    op.replaceAllUsesWith(ValueRange{scale.code, scale.multiplier});
  });
}

} // namespace scalemm
