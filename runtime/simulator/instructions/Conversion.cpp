// Moves, comparisons, selections and conversions, which take all kinds of type.

#include "runtime/simulator/instructions/Decoder.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>

using namespace llvm;

namespace scalemm::sim {

using U64 = uint64_t;

static Action decodeMov(Decoder &decoder) {
  decoder.instruction.role = Instruction::Role::Move;
  Type type = decoder.type();
  Regs results = decoder.results(decoder.nextLength());
  Regs sources = decoder.values(decoder.nextLength());
  if (results.size() == 1 && sources.size() == 1)
    return [to = results[0], from = sources[0]](Step &step) {
      for (unsigned lane : step.lanes())
        step[to][lane] = step[from][lane];
    };
  unsigned bits = type.bits * type.count;
  size_t parts = results.size() * sources.size();
  if ((parts != 2 && parts != 4) || bits < 8 * parts) {
    decoder.fail("cannot split the type into " + Twine(parts) + " parts");
    return {};
  }
  return [=](Step &step) {
    unsigned sourceBits = bits / sources.size();
    unsigned resultBits = bits / results.size();
    for (unsigned lane : step.lanes()) {
      U64 packed = 0;
      for (auto [i, source] : enumerate(sources))
        packed |= (step[source][lane] & maskTrailingOnes<U64>(sourceBits))
                  << i * sourceBits;
      for (auto [i, result] : enumerate(results))
        step[result][lane] = packed >> i * resultBits;
    }
  };
}

static Action decodeSelp(Decoder &decoder) {
  decoder.type();
  return lanewise<3>(decoder,
                     [](U64 a, U64 b, U64 c) { return c & 1 ? a : b; });
}

namespace {
/// A comparison is the set of the outcomes for which it holds.
enum Outcome : unsigned { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
} // namespace

static unsigned takeComparison(Decoder &decoder) {
  StringRef name =
      decoder.need({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs",
                    "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan"});
  unsigned unordered = name.consume_back("u") ? unsigned(Unordered) : 0;
  return unordered | StringSwitch<unsigned>(name)
                         .Case("eq", Equal)
                         .Case("ne", Less | Greater)
                         .Cases({"lt", "lo"}, Less)
                         .Cases({"le", "ls"}, Less | Equal)
                         .Cases({"gt", "hi"}, Greater)
                         .Cases({"ge", "hs"}, Greater | Equal)
                         .Case("num", Less | Equal | Greater)
                         .Default(Unordered);
}

static double readFloat(const Type &type, U64 bits, bool flush) {
  double value = type.format.decode(bits);
  return flush && std::fabs(value) < type.format.smallestNormal()
             ? std::copysign(0.0, value)
             : value;
}

static Outcome compare(const Type &type, U64 a, U64 b, bool flush) {
  if (!type.isFloat())
    return type.less(a, b) ? Less : type.less(b, a) ? Greater : Equal;
  double x = readFloat(type, a, flush), y = readFloat(type, b, flush);
  return x < y ? Less : x > y ? Greater : x == y ? Equal : Unordered;
}

static Action decodeSetp(Decoder &decoder) {
  unsigned accepted = takeComparison(decoder);
  bool flush = decoder.take("ftz");
  StringRef combination = decoder.takeAny({"and", "or", "xor"});
  // Indexed by the number of operands that are true.
  unsigned truth = combination == "and" ? 4 : combination == "or" ? 6 : 2;
  Type type = decoder.type();
  auto results = decoder.resultPair();
  Reg a = decoder.value();
  Reg b = decoder.value();
  std::optional<Condition> other;
  if (!combination.empty())
    other = decoder.condition();
  return [=](Step &step) {
    for (unsigned lane : step.lanes()) {
      U64 x = step[a][lane], y = step[b][lane];
      unsigned extra = other && other->at(step, lane);
      bool first = compare(type, x, y, flush) & accepted, second = !first;
      if (type.count == 2)
        second =
            compare(type, x >> type.bits, y >> type.bits, flush) & accepted;
      step[results.first][lane] = truth >> (first + extra) & 1;
      if (results.second)
        step[*results.second][lane] = truth >> (second + extra) & 1;
    }
  };
}

static U64 clampToInteger(const Type &type, __int128 value) {
  __int128 highest = type.mask() >> type.isSigned();
  return std::clamp<__int128>(value, type.isSigned() ? -highest - 1 : 0,
                              highest);
}

static __int128 readInteger(const Type &type, U64 bits) {
  if (type.isSigned())
    return int64_t(type.extend(bits));
  return type.extend(bits);
}

/// Rounds to odd, so that rounding the result to a narrower type does no harm.
static double toDoubleOdd(__int128 value) {
  U64 magnitude = value < 0 ? -value : value;
  if (magnitude >> 53)
    magnitude = (magnitude | ((magnitude & 0x7FF) + 0x7FF)) & ~U64(0x7FF);
  return value < 0 ? -double(magnitude) : double(magnitude);
}

static Action convertToInteger(Decoder &decoder, Type to, Type from) {
  bool saturate = decoder.take("sat");
  if (to.count != 1 || from.count != 1)
    decoder.fail("packed integers cannot be converted");
  if (!from.isFloat())
    return lanewise<1>(decoder, [=](U64 a) {
      return saturate ? clampToInteger(to, readInteger(from, a))
                      : to.extend(from.extend(a));
    });
  bool flush = decoder.take("ftz");
  std::optional<Rounding> rounding = decoder.rounding("i");
  if (!rounding)
    decoder.fail("expected an integer rounding mode");
  return lanewise<1>(decoder, [=](U64 a) -> U64 {
    double value = roundToInteger(readFloat(from, a, flush), *rounding);
    if (std::isnan(value))
      return to.bits == 64 || from.bits == 64 ? U64(1) << (to.bits - 1) : 0;
    return clampToInteger(to, __int128(std::clamp(value, -0x1p64, 0x1p64)));
  });
}

static Action convertToFloat(Decoder &decoder, Type to, Type from) {
  std::optional<Rounding> integral = decoder.rounding("i");
  Rounding rounding = decoder.rounding().value_or(Rounding::Nearest);
  bool flush = decoder.take("ftz") && from.format == f32;
  bool unit = decoder.take("sat");
  bool finite = decoder.take("satfinite");
  bool relu = decoder.take("relu");
  auto convert = [=](U64 bits) {
    double value = 0;
    if (from.isFloat())
      value = readFloat(from, bits, flush);
    else if (to.format == f64)
      value = double(readInteger(from, bits));
    else
      value = toDoubleOdd(readInteger(from, bits));
    if (integral)
      value = roundToInteger(value, *integral);
    if (unit)
      value = value > 0 ? std::min(value, 1.0) : 0;
    if (relu && value <= 0)
      value = 0;
    return to.format.encode(value, rounding, finite);
  };
  if (to.count < from.count)
    decoder.fail("a pair converts only to a pair");
  if (to.count == 1)
    return lanewise<1>(decoder, convert);
  if (from.count == 1)
    return lanewise<2>(decoder, [=](U64 high, U64 low) {
      return convert(high) << to.bits | convert(low);
    });
  return lanewise<1>(decoder, [=](U64 pair) {
    return convert(pair >> from.bits) << to.bits | convert(pair);
  });
}

static Action decodeCvt(Decoder &decoder) {
  Type to = decoder.type();
  Type from = decoder.type();
  Action convert = to.isFloat() ? convertToFloat(decoder, to, from)
                                : convertToInteger(decoder, to, from);
  if (from.format.bits() != 6 || decoder.instruction.sources.empty())
    return convert;
  return [=, source = decoder.instruction.sources.front()](Step &step) {
    for (unsigned lane : step.lanes())
      if (step[source][lane] & 0xC0C0)
        step.fail("the operand {0:x} has padding bits that are not zero: FP6 "
                  "takes bits 0 to 5 of each byte",
                  uint16_t(step[source][lane]));
    convert(step);
  };
}

std::vector<Opcode> conversionOpcodes() {
  return {
      {"mov", decodeMov},
      {"selp", decodeSelp},
      {"setp", decodeSetp},
      {"cvt", decodeCvt},
  };
}

} // namespace scalemm::sim
