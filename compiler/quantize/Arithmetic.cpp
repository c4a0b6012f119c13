#include "compiler/quantize/Arithmetic.h"

#include "compiler/schedule/Hardware.h"

#include <bit>
#include <cmath>

using llvm::ArrayRef;

namespace scalemm::quant {
namespace {

constexpr int mantissaBits = 23;
constexpr uint32_t mantissaMask = (1U << mantissaBits) - 1;
constexpr uint32_t infinity = 0x7F800000, storedNan = 0x7FC00000;
constexpr int e8m0Bias = 127, e8m0Nan = 0xFF;
/// 2^-127, the least e8m0, which is a subnormal f32.
constexpr uint32_t leastE8m0 = 1U << (mantissaBits - 1);
constexpr int nibblesPerWord = 8;

struct Range {
  float largest;
  int mantissaBits;
};

constexpr Range rangeOf(Element element) {
  if (element == Element::E2M1)
    return {6, 1};
  return element == Element::E4M3 ? Range{448, 3} : Range{57344, 2};
}

Int storedBits(Function &b, Value value) {
  Int nan = isNan(b, value);
  return b.select(nan, b.i32(storedNan), bitsOf(b, value));
}

/// A quotient of two f32 is the same whether or not it passes through f64, so
/// only the floor, which is no f32, needs the host's wider division.
KernelScale f32Scale(Function &b, const Quantization &job, Int amax) {
  constexpr double floor = 1e-12;
  static_assert(static_cast<float>(floor) < floor);
  float largest = rangeOf(job.operand.element).largest;
  Int tiny = amax < std::bit_cast<uint32_t>(static_cast<float>(floor)) + 1;
  Int quotient = bitsOf(b, divide(b, b.f32(largest), floatOf(b, amax)));
  auto atFloor = std::bit_cast<uint32_t>(static_cast<float>(largest / floor));
  Int bits = b.select(tiny, b.i32(atFloor), quotient);
  if (job.powerOfTwo)
    bits = b.select(bits < infinity, bits & ~mantissaMask, bits);
  Value multiplier = floatOf(b, bits);
  return {storedBits(b, divide(b, b.f32(1), multiplier)), multiplier};
}

Int mxExponent(Function &b, const Quantization &job, Int amax) {
  Range range = rangeOf(job.operand.element);
  if (job.rounding == ScaleRounding::Rceil) {
    Value factor = b.f32(1 / range.largest);
    Int needed = bitsOf(b, b.multiply(floatOf(b, amax), factor));
    return b.select(needed < leastE8m0 + 1, b.i32(0),
                    (needed + mantissaMask) >> mantissaBits);
  }
  uint32_t carry = 0;
  if (job.rounding == ScaleRounding::Ceil)
    carry = mantissaMask;
  else if (job.rounding == ScaleRounding::Even)
    carry = 1U << (mantissaBits - 1 - range.mantissaBits);
  Int top = b.i32(std::ilogb(range.largest));
  return larger(b, (amax + carry) >> mantissaBits, top) - top;
}

KernelScale mxScale(Function &b, const Quantization &job, Int amax) {
  Int finite = amax < infinity;
  Int code = mxExponent(b, job, amax);
  Int multiplier = (b.i32(2 * int64_t{e8m0Bias}) - code) << mantissaBits;
  return {b.select(finite, code, b.i32(e8m0Nan)),
          floatOf(b, b.select(finite, multiplier, b.i32(storedNan)))};
}

KernelScale nvScale(Function &b, Int amax, const KernelScale *global) {
  constexpr float leastNormal = 0x1p-6F;
  Value largest = b.f32(rangeOf(Element::E2M1).largest);
  Value wanted = divide(b, floatOf(b, amax), largest);
  if (global)
    wanted = divide(b, wanted, floatOf(b, global->code));
  wanted = maximum(b, wanted, b.f32(leastNormal));
  Int code = ptx::encodeFp8Pair(b, Element::E4M3, wanted, b.f32(0)).toWidth(32);
  Value scale = decodeScale(b, ScaleType::E4M3, code);
  return {code, divide(b, global ? global->multiplier : b.f32(1), scale)};
}

/// E2M1 has steps of 0.5 up to 2, of 1 up to 4 and of 2 up to 6. So a code is
/// the sum of three clamped, linear pieces, and adding each to 2^23 rounds it:
/// a piece only starts where the sum so far is even. That is all work for the
/// multiply-add pipe, which is twice as wide as the integer one.
Int encodeFp4Word(Function &b, ArrayRef<Value> values, Value multiplier) {
  constexpr float unit = 0x1p23F;
  constexpr uint32_t signBits = 0x88888888;
  Value half = b.f32(0.5F);
  Int codes = b.i32(0), signs = b.i32(0);
  uint32_t excess = 0;
  for (Value value : llvm::reverse(values)) {
    Value scaled = b.multiply(value, multiplier);
    Value size = ptx::magnitude(b, scaled);
    Value sum = b.f32(unit);
    for (auto [offset, steps] :
         {std::pair{0.0F, 4.0F}, {-1.0F, 2.0F}, {-2.0F, 1.0F}}) {
      Value piece = fmaSaturating(b, size, half, offset);
      sum = ptx::fma(b, piece, b.f32(steps), sum);
    }
    codes = codes * 16 + bitsOf(b, sum);
    excess = excess * 16 + std::bit_cast<uint32_t>(unit);
    // A NaN that an instruction makes is positive.
    signs = shiftIn(b, signs, bitsOf(b, scaled), 4);
  }
  return (codes - excess) | (signs & signBits);
}

Int convertFp4Word(Function &b, ArrayRef<Value> values, Value multiplier) {
  // The instruction would turn NaN into 6.
  auto scaled = [&](Value value) {
    Value product = b.multiply(value, multiplier);
    Int nan = isNan(b, product);
    return floatOf(b, b.select(nan, b.i32(0), bitsOf(b, product)));
  };
  Int word = b.i32(0);
  for (int i = 0; i < nibblesPerWord; i += 2) {
    Value low = scaled(values[i]), high = scaled(values[i + 1]);
    word = word | encodeFp4Pair(b, low, high) << 4 * int64_t{i};
  }
  return word;
}

} // namespace

Values widen(Function &b, DataType type, ArrayRef<Int> words) {
  Values values;
  for (Int word : words) {
    if (type == DataType::F32) {
      values.push_back(floatOf(b, word));
    } else if (type == DataType::BF16) {
      values.push_back(floatOf(b, word << 16));
      values.push_back(floatOf(b, word & 0xFFFF0000));
    } else {
      for (Int half : {word, word >> 16})
        values.push_back(ptx::decode(b, half.toWidth(16), b.getF16Type()));
    }
  }
  return values;
}

Int largestMagnitude(Function &b, ArrayRef<Value> values) {
  // A queue makes a tree, whose levels do not wait for each other.
  Values queue;
  for (Value value : values)
    queue.push_back(ptx::magnitude(b, value));
  for (size_t at = 0; at + 1 < queue.size(); at += 2)
    queue.push_back(maximum(b, queue[at], queue[at + 1]));
  return bitsOf(b, queue.back());
}

Int maxAcrossLanes(Function &b, Int value, int lanes) {
  for (int bit = 1; bit <= lanes; bit *= 2)
    if (lanes & bit)
      value = larger(b, value, exchange(b, value, bit));
  return value;
}

Int maxInCta(Function &b, Int value, Int scratch) {
  Int lane = ptx::lane(b);
  Int warp = threadIndex(b) / hardware::warpThreads;
  Int inWarp = ptx::maxInWarp(b, value);
  b.when(lane.equals(0),
         [&] { ptx::storeShared(b, scratch + warp * 4, {inWarp}); });
  ptx::syncCta(b);
  Int source = lane.min(threadCount(b) / hardware::warpThreads - 1);
  Values word = ptx::loadShared(b, scratch + source * 4, b.getI32Type(), 1);
  return ptx::maxInWarp(b, b(word[0]));
}

KernelScale givenScale(Function &b, Int bits) {
  Value scale = floatOf(b, bits);
  return {bits, divide(b, b.f32(1), scale)};
}

KernelScale tensorScaleFor(Function &b, const Quantization &job, Int amax) {
  if (!job.operand.globalScale)
    return f32Scale(b, job, amax);
  Value range =
      b.f32(rangeOf(Element::E4M3).largest * rangeOf(Element::E2M1).largest);
  Int bits = storedBits(b, divide(b, floatOf(b, amax), range));
  Int one = b.i32(std::bit_cast<uint32_t>(1.0F));
  return givenScale(b, b.select(bits.equals(0), one, bits));
}

KernelScale scaleFor(Function &b, const Quantization &job, Int amax,
                     const KernelScale *global) {
  ScaleType type = scaleBlock(job.operand.scaling).type;
  if (type == ScaleType::F32)
    return f32Scale(b, job, amax);
  return type == ScaleType::E8M0 ? mxScale(b, job, amax)
                                 : nvScale(b, amax, global);
}

Ints encodeElements(Function &b, Arch arch, Element element,
                    ArrayRef<Value> values, Value multiplier) {
  Ints words;
  if (element == Element::E2M1) {
    auto *encode = arch == Arch::Sm90a ? encodeFp4Word : convertFp4Word;
    for (size_t at = 0; at < values.size(); at += nibblesPerWord)
      words.push_back(encode(b, values.slice(at, nibblesPerWord), multiplier));
    return words;
  }
  auto pairAt = [&](size_t at) {
    Value low = b.multiply(values[at], multiplier);
    return ptx::encodeFp8Pair(b, element, low,
                              b.multiply(values[at + 1], multiplier));
  };
  for (size_t at = 0; at < values.size(); at += 4) {
    Int low = pairAt(at);
    words.push_back(joinHalves(b, low, pairAt(at + 2)));
  }
  return words;
}

Values decodeElements(Function &b, Element element, ArrayRef<Int> words,
                      int count) {
  Values values;
  if (element != Element::E2M1) {
    for (int64_t i = 0; i < count; i += 2) {
      Int pair = (words[i / 4] >> i % 4 * 8).toWidth(16);
      values.append(
          widen(b, DataType::F16, ptx::widenFp8Pair(b, pair, element)));
    }
    return values;
  }
  // At the bottom of an f32's exponent, E2M1's subnormal is one too. The
  // product puts one copy of the nibble there, and one on the sign.
  constexpr uint32_t copies = 1U << 28 | 1U << (mantissaBits - 1);
  constexpr uint32_t fields = 1U << 31 | 7U << (mantissaBits - 1);
  for (int64_t i = 0; i < count; ++i) {
    Int nibble = words[i / nibblesPerWord] >> i % nibblesPerWord * 4 & 15;
    Value tiny = floatOf(b, nibble * copies & fields);
    values.push_back(b.multiply(tiny, b.f32(0x1p126F)));
  }
  return values;
}

Value decodeScale(Function &b, ScaleType type, Int code) {
  if (type == ScaleType::F32)
    return floatOf(b, code);
  if (type == ScaleType::E4M3)
    return decodeElements(b, Element::E4M3, code, 2)[0];
  Int bits = larger(b, code << mantissaBits, b.i32(leastE8m0));
  return floatOf(b, b.select(code.equals(e8m0Nan), b.i32(storedNan), bits));
}

} // namespace scalemm::quant
