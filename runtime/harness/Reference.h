// The float64 reference GEMM, as a job. Data.h says how it is compiled.

#ifndef SCALEMM_RUNTIME_HARNESS_REFERENCE_H
#define SCALEMM_RUNTIME_HARNESS_REFERENCE_H

#ifndef __CUDACC_RTC__
#include "runtime/harness/Data.h"
#endif

namespace scalemm::reference {

/// Picks one block of outputs from every `step` in row-major order, so that a
/// large product is compared evenly, and its last block always.
struct Sampling {
  Index outputs;
  Index step;
  /// The outputs that share a scale, or 1.
  Index block;

  Index blocks() const { return (outputs / block + step - 1) / step; }
  Index count() const { return blocks() * block; }
  Index output(Index sample) const {
    Index nth = sample / block;
    Index chosen = nth == blocks() - 1
                       ? outputs / block - 1
                       : nth * step + static_cast<Index>(mix(nth) % step);
    return chosen * block + sample % block;
  }
  /// The inverse, or -1 for an output that is not picked.
  Index sampleOf(Index at) const {
    Index sample = at / block / step * block + at % block;
    return output(sample) == at ? sample : -1;
  }
};

enum class Function { None, Relu, Gelu, GeluTanh, Silu };

inline double apply(Function function, double x) {
  switch (function) {
  case Function::Relu:
    return x > 0 ? x : 0;
  case Function::Gelu:
    return x / 2 * erfc(-x / sqrt(2.0));
  case Function::GeluTanh:
    return x / 2 * (1 + tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)));
  case Function::Silu:
    return x / (1 + exp(-x));
  case Function::None:
    break;
  }
  return x;
}

struct Expectation {
  double value;
  double tolerance;

  /// After rounding to a multiple of `scale` that `format` holds. Formats of up
  /// to 8 bits saturate.
  Expectation in(Format format, double scale) const {
    double stored = value;
    if (format.width() <= 8) {
      double largest = scale * format.decode(format.largestCode());
      stored = fmax(-largest, fmin(value, largest));
    }
    int exponent = format.exponentAt((fabs(stored) + tolerance) / scale);
    return {stored,
            tolerance + scale * powerOfTwo(exponent - format.mantissaBits - 1)};
  }
};

/// D's column j comes from the product's columns j * step, for the gate, and
/// that plus `distance`, for the up projection.
struct Gating {
  Index step;
  /// 0 with no gate.
  Index distance;
  double limit;
  double slope;
  double offset;
};

/// Computes each sampled output, and how far a right kernel may be from it.
///
/// A tensor core adds 32 products to its accumulator at a time. It aligns all
/// 33 terms to the largest, cuts each to `sumBits` fraction bits, and rounds
/// the sum toward zero. The cuts have random signs, and add up as a variance.
/// The roundings all pull one way, so they add up in full along a chain of
/// `chainK` elements, after which the sum moves to f32. Each f32 operation then
/// costs one rounding, and the output half a unit in its last place.
struct Expect {
  ScaledOperand a;
  ScaledOperand b;
  View c;
  View bias;
  View deviceAlpha;
  View resultScale;
  Function activation;
  Gating gate;
  /// Only its shape and format are used.
  View d;
  Owners owners;
  /// Each group's end, if K is cut.
  const int *kEnds;
  float alpha;
  float beta;
  int sumBits;
  Index chainK;
  Sampling sampling;
  Expectation *expectations;

  Index count() const { return sampling.count(); }

  struct Estimate {
    double value;
    double error;
  };

  Estimate multiply(Index group, Index i, Index j) const {
    ScaledOperand x = a.of(group), y = b.of(group);
    Index begin = kEnds && group ? kEnds[group - 1] : 0;
    Index end = kEnds ? kEnds[group] : a.elements.columns;
    double total = 0, totalPeak = 0, chain = 0, chainPeak = 0;
    double cutSquares = 0, drift = 0, driftSquares = 0;
    // No scale changes within 16 elements.
    for (Index first = begin; first < end; first += 16) {
      double sum = 0, largest = 0;
      for (Index at = first; at < first + 16; ++at) {
        double product = x.element(i, at) * y.element(j, at);
        sum += product;
        largest = fmax(largest, fabs(product));
      }
      double scale = x.scale(i, first) * y.scale(j, first);
      total += sum * scale;
      chain += sum * scale;
      totalPeak = fmax(totalPeak, fabs(total));
      chainPeak = fmax(chainPeak, fmax(fabs(chain), largest * scale));
      // 16 cuts, each uniform up to one unit, and half of a rounding.
      cutSquares += 16.0 / 3 * chainPeak * chainPeak;
      drift += chainPeak / 2;
      if ((first + 16 - begin) % chainK == 0 || first + 16 == end) {
        driftSquares += drift * drift;
        chain = chainPeak = drift = 0;
      }
    }
    double tensorCore = 5 * sqrt(cutSquares) + 2 * sqrt(driftSquares);
    double promotion =
        (4 + sqrt(static_cast<double>(end - begin) / 32)) * totalPeak;
    return {total,
            powerOfTwo(-sumBits) * tensorCore + powerOfTwo(-23) * promotion};
  }

  /// What goes into the activation.
  Estimate affine(Index group, Index i, Index j) const {
    Estimate product = multiply(group, i, j);
    double factor = alpha * deviceAlpha.factor(0) *
                    a.globalScale.of(group).factor(i) *
                    b.globalScale.of(group).factor(j);
    double scaled = factor * product.value;
    double added = beta != 0 ? beta * c.of(group).at(i, j) : 0;
    double offset = bias.data ? bias.of(group).at(0, j) : 0;
    return {scaled + added + offset,
            fabs(factor) * product.error +
                powerOfTwo(-22) *
                    (2 * fabs(scaled) + fabs(added) + fabs(offset))};
  }

  Estimate activate(Estimate x) const {
    if (activation == Function::None)
      return x;
    // None is steeper than this, and each is promised within 1e-6 of |x|.
    return {apply(activation, x.value), 1.13 * x.error + 1e-6 * fabs(x.value)};
  }

  Estimate combine(Estimate g, Estimate u) const {
    double input = gate.slope * fmin(g.value, gate.limit);
    Estimate active = activate(
        {input, fabs(gate.slope) * g.error + powerOfTwo(-24) * fabs(input)});
    double up = fmax(-gate.limit, fmin(u.value, gate.limit)) + gate.offset;
    double value = active.value * up / gate.slope;
    double error =
        active.error * (fabs(up) + u.error) + fabs(active.value) * u.error;
    return {value, error / fabs(gate.slope) + powerOfTwo(-22) * fabs(value)};
  }

  void operator()(Index sample) const {
    Position where = d.nth(sampling.output(sample));
    Index group = owners.at(where);
    if (group < 0)
      return;
    Index i = where.row, j = where.column * gate.step;
    Estimate result = affine(group, i, j);
    result = gate.distance
                 ? combine(result, affine(group, i, j + gate.distance))
                 : activate(result);
    if (resultScale.data) {
      result.value *= resultScale.at(0, 0);
      result.error = result.error * resultScale.at(0, 0) +
                     powerOfTwo(-24) * fabs(result.value);
    }
    Expectation exact = {result.value, result.error};
    // A quantised output's steps follow from the scale that the kernel chose.
    expectations[sample] = sampling.block > 1 ? exact : exact.in(d.format, 1);
  }
};

} // namespace scalemm::reference

#endif // SCALEMM_RUNTIME_HARNESS_REFERENCE_H
