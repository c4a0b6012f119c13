// The job that holds a kernel's output against the reference. Data.h says how
// it is compiled.

#ifndef SCALEMM_RUNTIME_HARNESS_COMPARE_H
#define SCALEMM_RUNTIME_HARNESS_COMPARE_H

#ifndef __CUDACC_RTC__
#include "runtime/harness/Reference.h"
#endif

namespace scalemm::reference {

/// What one stored value is, and what it must be.
struct Verdict {
  enum Rule {
    Anything,
    Padding,   ///< Still poison.
    LeftAlone, ///< Likewise, as it belongs to no group.
    Zero,      ///< For the same reason.
    Finite,
    Expected,
  };

  Rule rule;
  unsigned code;
  double found;
  Expectation expected;
};

struct Tally {
  Bits failures;
  /// The least offset that failed.
  Bits first;
  /// The bits of the largest error, as a double and in tolerances.
  Bits worst;
  /// Of the offset that `Compare` was asked to explain.
  Verdict verdict;

#ifdef __CUDACC_RTC__
  void fail(Bits offset) {
    atomicAdd(&failures, 1ULL);
    atomicMin(&first, offset);
  }
  void raise(Bits ratio) { atomicMax(&worst, ratio); }
#else
  void fail(Bits offset) {
    ++failures;
    first = offset < first ? offset : first;
  }
  void raise(Bits ratio) { worst = ratio; }
#endif
};

/// Visits all of D, or all of its scales: padding must still be poison, every
/// output finite, and each sampled one within `slack` tolerances.
struct Compare {
  View d;
  /// Of a quantised output.
  View scales;
  View globalScale;
  bool visitsScales;
  Owners owners;
  /// Outputs of no group are zero, and not left alone.
  bool clears;
  Sampling sampling;
  const Expectation *expectations;
  double slack;
  Tally *tally;
  /// If not negative, only this offset is visited, for its verdict.
  Index explains = -1;

  const View &visited() const { return visitsScales ? scales : d; }
  Index count() const { return explains < 0 ? visited().span() : 1; }

  /// The rule of docs/reference/formats.md, which the scales' format tells.
  double scaleFor(double amax) const {
    double largest = d.format.decode(d.format.largestCode());
    if (scales.format.width() == 32)
      return fmax(amax, 1e-12) / largest;
    if (scales.format.mantissaBits == 0)
      return powerOfTwo(
          static_cast<int>(ceil(log2(fmax(amax / largest, powerOfTwo(-127))))));
    return scales.format.decode(scales.format.encode(
        fmax(amax / largest / globalScale.factor(0), powerOfTwo(-6))));
  }

  /// Every rule grows with the block's largest magnitude, so the scale lies
  /// between those of its two bounds.
  Expectation expectScale(Index first) const {
    double least = 0, most = 0;
    for (Index at = first; at < first + sampling.block; ++at) {
      Expectation each = expectations[at];
      least = fmax(least, fabs(each.value) - each.tolerance);
      most = fmax(most, fabs(each.value) + each.tolerance);
    }
    double low = scaleFor(least * (1 - f32Steps()));
    double high = scaleFor(most * (1 + f32Steps()));
    return {(low + high) / 2, (high - low) / 2 + low * f32Steps()};
  }

  /// The few f32 roundings on the way to a scale, or to an element.
  static double f32Steps() { return powerOfTwo(-22); }

  Verdict judge(Index offset) const {
    const View &view = visited();
    unsigned code = view.load(offset);
    Verdict verdict = {Verdict::Finite, code, view.format.decode(code), {}};
    Position where = view.locate(offset);
    if (where.row >= view.rows || where.column >= view.columns) {
      verdict.rule = view.swizzled ? Verdict::Anything : Verdict::Padding;
      return verdict;
    }
    bool scaled = scales.data && !visitsScales;
    double scale = 1;
    if (scaled)
      scale =
          globalScale.factor(0) *
          scales.of(where.matrix).at(where.row, where.column / sampling.block);
    if (visitsScales)
      where.column *= sampling.block;
    verdict.found *= scale;

    if (owners.at(where) < 0) {
      // Zeros may have any finite scale.
      verdict.rule = !clears        ? Verdict::LeftAlone
                     : visitsScales ? Verdict::Finite
                                    : Verdict::Zero;
      return verdict;
    }
    Index sample = sampling.sampleOf(
        (where.matrix * d.rows + where.row) * d.columns + where.column);
    if (sample < 0)
      return verdict;
    verdict.rule = Verdict::Expected;
    Expectation &expected = verdict.expected;
    expected = visitsScales ? expectScale(sample) : expectations[sample];
    if (scaled) {
      expected.tolerance += f32Steps() * fabs(expected.value);
      expected = expected.in(d.format, scale);
    }
    return verdict;
  }

  bool holds(const Verdict &verdict) const {
    switch (verdict.rule) {
    case Verdict::Anything:
      return true;
    case Verdict::Padding:
    case Verdict::LeftAlone:
      return verdict.code == ~0U >> (32 - visited().format.width());
    case Verdict::Zero:
      return verdict.found == 0;
    case Verdict::Finite:
      return fabs(verdict.found) >= 0;
    case Verdict::Expected:
      break;
    }
    double ratio = fabs(verdict.found - verdict.expected.value) /
                   verdict.expected.tolerance;
    if (ratio >= 0 && bitCast<Bits>(ratio) > tally->worst)
      tally->raise(bitCast<Bits>(ratio));
    return ratio <= slack;
  }

  void operator()(Index offset) const {
    if (explains >= 0)
      tally->verdict = judge(explains);
    else if (!holds(judge(offset)))
      tally->fail(offset);
  }
};

} // namespace scalemm::reference

#endif // SCALEMM_RUNTIME_HARNESS_COMPARE_H
