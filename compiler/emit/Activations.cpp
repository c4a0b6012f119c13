// The tensor core idles during an epilogue, so these are built on the GPU's
// exponential and reciprocal and not on long polynomials.

#include "compiler/emit/Activations.h"

#include "compiler/emit/Instructions.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace std::numbers;

namespace scalemm {
namespace {

Value times(KernelBuilder &b, Value x, double constant) {
  return b.multiply(x, b.f32(float(constant)));
}

/// Horner's rule, from the highest coefficient down.
Value polynomial(KernelBuilder &b, Value x, ArrayRef<double> coefficients) {
  Value sum = b.f32(float(coefficients.front()));
  for (double coefficient : coefficients.drop_front())
    sum = ptx::fma(b, sum, x, b.f32(float(coefficient)));
  return sum;
}

/// x / (1 + 2^exponent).
Value gate(KernelBuilder &b, Value x, Value exponent) {
  Value power = ptx::exp2(b, exponent);
  return b.multiply(x, ptx::reciprocal(b, b.add(power, b.f32(1))));
}

/// Abramowitz and Stegun's formula 7.1.26 gives erfc within 1.5e-7.
Value gelu(KernelBuilder &b, Value x) {
  Value magnitude = ptx::magnitude(b, x);
  Value t =
      ptx::reciprocal(b, polynomial(b, magnitude, {0.3275911 / sqrt2, 1}));
  Value series = polynomial(b, t,
                            {1.061405429 / 2, -1.453152027 / 2, 1.421413741 / 2,
                             -0.284496736 / 2, 0.254829592 / 2});
  series = b.multiply(series, t);
  Value bell = ptx::exp2(b, b.multiply(times(b, x, -log2e / 2), x));
  Value tail = b.multiply(series, bell);
  Value one = b.f32(1), zero = b.f32(0);
  Value rest = arith::SubFOp::create(b, one, tail);
  Value negative = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, x, zero);
  return b.multiply(x, arith::SelectOp::create(b, negative, tail, rest));
}

} // namespace

Value activate(KernelBuilder &b, Activation activation, Value x) {
  switch (activation) {
  case Activation::None:
    break;
  case Activation::Relu:
    return arith::MaximumFOp::create(b, x, b.f32(0));
  case Activation::Gelu:
    return gelu(b, x);
  case Activation::GeluTanh: {
    // (1 + tanh(u)) / 2 is the logistic function of 2u.
    constexpr double slope = -2 * log2e * sqrt2 * inv_sqrtpi;
    Value factor = polynomial(b, b.multiply(x, x), {0.044715 * slope, slope});
    return gate(b, x, b.multiply(x, factor));
  }
  case Activation::Silu:
    return gate(b, x, times(b, x, -log2e));
  }
  return x;
}

Value applyGate(KernelBuilder &b, Activation activation, const Gate &gate,
                Value g, Value u) {
  if (std::isfinite(gate.limit)) {
    Value limit = b.f32(gate.limit), least = b.f32(-gate.limit);
    g = arith::MinimumFOp::create(b, g, limit);
    u = arith::MinimumFOp::create(b, u, limit);
    u = arith::MaximumFOp::create(b, u, least);
  }
  if (gate.offset != 0)
    u = b.add(u, b.f32(gate.offset));
  if (gate.slope != 1) {
    g = times(b, g, gate.slope);
    u = times(b, u, 1.0 / gate.slope);
  }
  return b.multiply(activate(b, activation, g), u);
}

} // namespace scalemm
