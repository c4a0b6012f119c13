#include "compiler/emit/Encoding.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace scalemm::ptx;

namespace scalemm {

/// E2M1 has steps of 0.5 up to 2, of 1 up to 4 and of 2 up to 6. So a code is
/// the sum of three clamped, linear pieces, and adding each to 2^23 rounds it:
/// a piece only starts where the sum so far is even. That is all work for the
/// multiply-add pipe, which is twice as wide as the integer one.
static Int encodeFp4Word(B &b, ArrayRef<Value> values) {
  constexpr float unit = 0x1p23F;
  constexpr uint32_t signBits = 0x88888888;
  Value half = b.f32(0.5F);
  Int codes = b.i32(0), signs = b.i32(0);
  uint32_t excess = 0;
  for (Value value : llvm::reverse(values)) {
    Value size = magnitude(b, value);
    Value sum = b.f32(unit);
    for (auto [offset, steps] :
         {std::pair{0.0F, 4.0F}, {-1.0F, 2.0F}, {-2.0F, 1.0F}}) {
      Value piece = fmaSaturating(b, size, half, offset);
      sum = fma(b, piece, b.f32(steps), sum);
    }
    codes = codes * 16 + bitsOf(b, sum);
    excess = excess * 16 + std::bit_cast<uint32_t>(unit);
    // A NaN that an instruction makes is positive.
    signs = shiftIn(b, signs, bitsOf(b, value), 4);
  }
  return (codes - excess) | (signs & signBits);
}

static Int convertFp4Word(B &b, ArrayRef<Value> values) {
  // The instruction would turn NaN into 6.
  auto finite = [&](Value value) {
    Int nan = isNan(b, value);
    return floatOf(b, b.select(nan, b.i32(0), bitsOf(b, value)));
  };
  Int word = b.i32(0);
  for (size_t i = 0; i < values.size(); i += 2) {
    Value low = finite(values[i]), high = finite(values[i + 1]);
    word = word | encodeFp4Pair(b, low, high) << 4 * int64_t(i);
  }
  return word;
}

static Int encodeWord(B &b, Type type, ArrayRef<Value> values) {
  if (isa<Float4E2M1FNType>(type))
    return (targetOf(b.kernel()).fp4Conversion ? convertFp4Word
                                               : encodeFp4Word)(b, values);
  if (values.size() == 1)
    return ptx::encode(b, values[0], type);
  Int low = encodePair(b, values[0], values[1], type);
  if (values.size() == 2)
    return low;
  return joinHalves(b, low, encodePair(b, values[2], values[3], type));
}

static int leastExponentOf(Type type) {
  return APFloat::semanticsMinExponent(
      cast<FloatType>(type).getFloatSemantics());
}

/// An FP6 type is the bottom of the FP8 type with its mantissa, but for a power
/// of two. So that one's instruction rounds it, on every target. Gives four
/// codes in the low three bytes.
static Int encodeFp6Unit(B &b, Type type, ArrayRef<Value> values) {
  Type fp8 = b.getType<Float8E5M2Type>();
  if (isa<Float6E2M3FNType>(type))
    fp8 = b.getType<Float8E4M3FNType>();
  Value factor =
      b.f32(std::ldexp(1.0F, leastExponentOf(fp8) - leastExponentOf(type)));
  Int bytes = encodeWord(b, fp8, llvm::map_to_vector(values, [&](Value value) {
                           return b.multiply(value, factor);
                         }));
  constexpr uint32_t each = 0x01010101;
  Int sizes = bytes & 0x7F * each;
  // Seven ones in each byte that has reached `least`.
  auto from = [&](uint32_t least) {
    Int tops = (sizes + (0x80 - least) * each) & 0x80 * each;
    return tops - (tops >> 7);
  };
  Int large = from(0x20), nan = from(0x7F);
  Int codes = selectBits(b, 0x1F * each, (sizes | large) ^ nan, bytes >> 2);
  Int halves = selectBits(b, 0x003F003F, codes, codes >> 2);
  return selectBits(b, 0x00000FFF, halves, halves >> 4);
}

static Ints encodeFp6(B &b, Type type, ArrayRef<Value> values) {
  Ints units, words;
  for (size_t at = 0; at < values.size(); at += 4)
    units.push_back(encodeFp6Unit(b, type, values.slice(at, 4)));
  for (size_t i = 0; i < units.size(); i += 4)
    for (auto [j, bytes] : {std::pair{0, 0x4210}, {1, 0x5421}, {2, 0x6542}})
      words.push_back(permuteBytes(b, units[i + j], units[i + j + 1], bytes));
  return words;
}

Ints encode(B &b, Type type, ArrayRef<Value> values) {
  if (type.getIntOrFloatBitWidth() == 6)
    return encodeFp6(b, type, values);
  size_t perWord = 32 / type.getIntOrFloatBitWidth();
  Ints words;
  for (size_t at = 0; at < values.size(); at += perWord)
    words.push_back(
        encodeWord(b, type, values.drop_front(at).take_front(perWord)));
  return words;
}

/// At the bottom of an f32's exponent, E2M1's subnormal is one too. The product
/// puts one copy of the nibble there, and one on the sign.
static Value decodeFp4(B &b, Int nibble) {
  constexpr uint32_t copies = 1U << 28 | 1U << (mantissaBits - 1);
  constexpr uint32_t fields = 1U << 31 | 7U << (mantissaBits - 1);
  Value tiny = floatOf(b, nibble * copies & fields);
  return b.multiply(tiny, b.f32(0x1p126F));
}

/// Likewise, from the code at bit `at`, which may straddle two words.
static Value decodeFp6(B &b, Type type, ArrayRef<Int> words, int64_t at) {
  int64_t above = 32 - 6 - at % 32;
  Int top = above < 0
                ? shiftIn(b, words[at / 32 + 1], words[at / 32], 32 + above)
                : words[at / 32] << above;
  int lowest = mantissaBits + 1 - cast<FloatType>(type).getFPMantissaWidth();
  Int size = top >> (32 - 6 - lowest) & 0x1F << lowest;
  return b.multiply(floatOf(b, selectBits(b, 1U << 31, top, size)),
                    b.f32(std::ldexp(1.0F, 126 + leastExponentOf(type))));
}

static Value decodeE8m0(B &b, Int code) {
  Int bits = larger(b, code << mantissaBits, b.i32(leastE8m0));
  return floatOf(b, b.select(code.equals(e8m0Nan), b.i32(storedNan), bits));
}

Values decode(B &b, Type type, ArrayRef<Int> words, int count) {
  unsigned bits = type.getIntOrFloatBitWidth();
  Values values;
  while (int(values.size()) < count) {
    int64_t at = values.size() * bits, shift = at % 32;
    Int word = words[at / 32];
    if (type.isBF16())
      values.push_back(floatOf(b, shift ? word & 0xFFFF0000 : word << 16));
    else if (bits >= 16)
      values.push_back(ptx::decode(b, (word >> shift).toWidth(bits), type));
    else if (bits == 6)
      values.push_back(decodeFp6(b, type, words, at));
    else if (bits == 4)
      values.push_back(decodeFp4(b, word >> shift & 15));
    else if (isa<Float8E8M0FNUType>(type))
      values.push_back(decodeE8m0(b, count > 1 ? word >> shift & 255 : word));
    else
      llvm::append_range(values,
                         decodePair(b, (word >> shift).toWidth(16), type));
  }
  values.truncate(count);
  return values;
}

} // namespace scalemm
