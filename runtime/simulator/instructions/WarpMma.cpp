// mma.sync: one warp multiplies 16 rows by 8 columns, all in registers.

#include "runtime/simulator/instructions/Decoder.h"
#include "runtime/simulator/instructions/MultiplyAdd.h"

#include <cmath>

using namespace llvm;

namespace scalemm::sim {
namespace {

constexpr size_t rows = 16, columns = 8, largestK = 64;

/// A or B. Lane 4g + q holds bytes 4q to 4q + 3 of 16 bytes of row g in each
/// register. A's odd registers are 8 rows down; the others go on along K.
struct Factor {
  char name = 'A';
  StringRef type;
  FloatFormat format;
  Regs fragment;
  /// The value of each container, and the bits that must be zero in a register.
  const double *values = nullptr;
  unsigned shift = 0;
  uint32_t padding = 0;
  Reg scales = 0;
  /// The byte id and the thread id.
  Regs selector;

  size_t halves() const { return fragment.size() / 2; }
};

/// What a factor's selector holds.
struct Selection {
  unsigned byte = 0, thread = 0;

  bool operator==(const Selection &) const = default;
};

struct WarpMma {
  unsigned k = 16;
  /// For each row, or 0 without scales.
  unsigned scaleCount = 0;
  const double *scaleValues = nullptr;
  Factor a, b;
  Regs addend, result;
  std::string form;
  /// The selections whose forms the observer was last told of.
  std::optional<std::array<Selection, 2>> noted;

  void operator()(Step &step);

  Selection select(Step &step, const Factor &factor) const;
  void noteForms(Step &step, std::array<Selection, 2> selections);
  template <unsigned K>
  void read(Step &step, const Factor &factor, Selection selection, double *out,
            size_t rowStride, size_t kStride) const;
  template <unsigned K>
  void multiply(Step &step, std::array<Selection, 2> selections) const;
};

} // namespace

Selection WarpMma::select(Step &step, const Factor &factor) const {
  if (!scaleCount)
    return {};
  auto at = [&](unsigned lane) -> Selection {
    return {uint16_t(step[factor.selector[0]][lane]),
            uint16_t(step[factor.selector[1]][lane])};
  };
  Selection selection = at(0);
  for (unsigned lane = 1; lane < warpSize; ++lane)
    if (at(lane) != selection)
      step.fail("the lanes must agree on {0}'s scale selector", factor.name);
  if (selection.byte > 3 || selection.byte % scaleCount)
    step.fail("{0}'s byte id {1} is not a multiple of {2} below 4", factor.name,
              selection.byte, scaleCount);
  if (selection.thread >= 4 / factor.halves())
    step.fail("{0}'s thread id {1} is not below {2}", factor.name,
              selection.thread, 4 / factor.halves());
  return selection;
}

void WarpMma::noteForms(Step &step, std::array<Selection, 2> selections) {
  if (std::exchange(noted, selections) == selections)
    return;
  step.noteForm(form);
  for (auto [factor, selection] : zip(std::array{&a, &b}, selections)) {
    step.noteForm("{0}: {1} is {2}", form, factor->name, factor->type);
    if (!scaleCount)
      continue;
    step.noteForm("mma.sync {0}X: {1} has byte id {2}", scaleCount,
                  factor->name, selection.byte);
    step.noteForm("mma.sync: {0} has thread id {1}", factor->name,
                  selection.thread);
  }
}

template <unsigned K>
void WarpMma::read(Step &step, const Factor &factor, Selection selection,
                   double *out, size_t rowStride, size_t kStride) const {
  constexpr unsigned perRegister = K / 8, bits = 32 / perRegister;
  size_t halves = factor.halves();
  uint32_t all = 0;
  for (size_t i = 0; i < factor.fragment.size(); ++i) {
    const LaneValues &words = step[factor.fragment[i]];
    size_t half = i % halves, start = i / halves * K / 2;
    for (size_t lane = 0; lane < warpSize; ++lane) {
      size_t first = start + lane % 4 * perRegister;
      double scale = 1;
      if (scaleCount) {
        size_t holder = lane / 4 * 4 + selection.thread * halves + half;
        size_t byte = selection.byte + first * scaleCount / K;
        scale = std::fabs(
            scaleValues[uint8_t(step[factor.scales][holder] >> 8 * byte)]);
      }
      all |= words[lane];
      uint32_t word = uint32_t(words[lane]) >> factor.shift;
      double *to = out + (lane / 4 + 8 * half) * rowStride + first * kStride;
      for (unsigned j = 0; j < perRegister; ++j)
        to[j * kStride] =
            scale * factor.values[word >> j * bits & ((1u << bits) - 1)];
    }
  }
  if (all & factor.padding)
    step.fail("{0} has padding bits that are not zero: {1} takes bits {2} to "
              "{3} of each byte",
              factor.name, factor.type, factor.shift,
              factor.shift + factor.format.bits() - 1);
}

template <unsigned K>
void WarpMma::multiply(Step &step, std::array<Selection, 2> selections) const {
  std::array<double, rows * largestK> left;
  std::array<double, largestK * columns> right;
  read<K>(step, a, selections[0], left.data(), K, 1);
  read<K>(step, b, selections[1], right.data(), 1, columns);
  std::array<std::array<double, columns>, rows> sums;
  auto sum = [&](size_t i, size_t lane) -> double & {
    return sums[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
  };
  for (size_t i = 0; i < addend.size(); ++i)
    for (size_t lane = 0; lane < warpSize; ++lane)
      sum(i, lane) = bit_cast<float>(uint32_t(step[addend[i]][lane]));
  for (size_t row = 0; row < rows; ++row) {
    // A copy, which stays in the host's registers.
    std::array<double, columns> total = sums[row];
    for (size_t i = 0; i < K; ++i)
      for (size_t column = 0; column < columns; ++column)
        total[column] += left[row * K + i] * right[i * columns + column];
    sums[row] = total;
  }
  for (size_t i = 0; i < result.size(); ++i)
    for (size_t lane = 0; lane < warpSize; ++lane)
      step[result[i]][lane] = bit_cast<uint32_t>(towardZero(sum(i, lane)));
}

void WarpMma::operator()(Step &step) {
  if (step.active != allLanes)
    step.fail("mma.sync needs a whole warp");
  std::array selections = {select(step, a), select(step, b)};
  if (step.cluster.failed())
    return;
  noteForms(step, selections);
  if (k == 16)
    multiply<16>(step, selections);
  else if (k == 32)
    multiply<32>(step, selections);
  else
    multiply<64>(step, selections);
}

static Factor takeFactor(Decoder &decoder, char name, ArrayRef<StringRef> types,
                         unsigned k) {
  Factor factor;
  factor.name = name;
  factor.type = decoder.need(types);
  factor.format = *formatNamed(factor.type);
  factor.values = valuesOf(factor.format);
  if (unsigned bits = factor.format.bits(); k == 32 && bits < 8) {
    factor.shift = bits == 4 ? 2 : 0;
    factor.padding = ~(0x01010101u * ((1u << bits) - 1) << factor.shift);
  }
  return factor;
}

/// Takes the scales' modifiers, which `kind` constrains.
static void takeScaling(Decoder &decoder, StringRef kind, WarpMma &mma) {
  decoder.need({"block_scale"});
  mma.scaleCount = kind == "kind::mxf8f6f4" ? 1 : 2;
  if (kind != "kind::mxf4nvf4")
    decoder.take(mma.scaleCount == 1 ? "scale_vec::1X" : "scale_vec::2X");
  else if (decoder.need({"scale_vec::2X", "scale_vec::4X"}).ends_with("4X"))
    mma.scaleCount = 4;
  StringRef type = decoder.need({mma.scaleCount == 4 ? "ue4m3" : "ue8m0"});
  mma.scaleValues = valuesOf(mma.scaleCount == 4 ? e4m3 : ue8m0);
  mma.form += formatv(".{0}X {1}", mma.scaleCount, type);
}

static Action decodeMma(Decoder &decoder) {
  WarpMma mma;
  decoder.syncAligned();
  // The layouts and the types count in the order that they are written.
  if (decoder.need({"row", "col"}) != "row")
    decoder.fail("the layouts must be .row.col");
  for (StringRef modifier : {"col", "f32", "f32"})
    decoder.need(modifier);
  StringRef kind = decoder.takeAny(
      {"kind::f8f6f4", "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"});
  SmallVector<StringRef, 5> types = {"e4m3", "e5m2"};
  StringRef shape;
  if (kind.empty()) {
    shape = decoder.need({"m16n8k16", "m16n8k32"});
    if (shape == "m16n8k16")
      types = {"f16", "bf16"};
  } else if (kind.ends_with("f8f6f4")) {
    shape = decoder.need({"m16n8k32"});
    types.append({"e2m3", "e3m2", "e2m1"});
  } else {
    shape = decoder.need({"m16n8k64"});
    types = {"e2m1"};
  }
  mma.k = shape == "m16n8k16" ? 16 : shape == "m16n8k32" ? 32 : 64;
  mma.form = ("mma.sync." + (kind.empty() ? shape : kind)).str();
  if (!kind.empty())
    decoder.require(&Chip::mmaKinds, "mma.sync of " + kind);
  if (kind.starts_with("kind::mx"))
    takeScaling(decoder, kind, mma);
  mma.a = takeFactor(decoder, 'A', types, mma.k);
  mma.b = takeFactor(decoder, 'B', mma.k == 16 ? ArrayRef(mma.a.type) : types,
                     mma.k);

  mma.result = decoder.results(4);
  mma.a.fragment = decoder.values(4);
  mma.b.fragment = decoder.values(2);
  mma.addend = decoder.values(4);
  if (mma.scaleCount) {
    for (Factor *factor : {&mma.a, &mma.b}) {
      factor->scales = decoder.value();
      factor->selector = decoder.values(2);
    }
  }
  return mma;
}

std::vector<Opcode> warpMmaOpcodes() { return {{"mma", decodeMma}}; }

} // namespace scalemm::sim
