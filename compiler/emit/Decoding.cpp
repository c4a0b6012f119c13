#include "compiler/emit/Decoding.h"

#include "compiler/emit/Encoding.h"
#include "compiler/problem/Formats.h"
#include "compiler/problem/Hardware.h"

using namespace mlir;
using scalemm::hardware::operandRowBytes;
using scalemm::ptx::Values;

namespace scalemm {
namespace {

constexpr int halfRegisters = runElements / 4;
constexpr int bf16MantissaBits = 7;
constexpr int bf16QuietBit = 0x40;

/// An FP4 or FP6 code in the low bits of a bf16's exponent and the top of its
/// mantissa is 2 to this power too small, subnormal or not. The scale undoes
/// it.
int deficitOf(Type element) {
  return 126 + APFloat::semanticsMinExponent(
                   cast<FloatType>(element).getFloatSemantics());
}

/// The largest MX scale that can absorb all of it.
int largestLiftedScale(Type element) { return 254 - deficitOf(element); }

Int inBothHalves(Int bits) { return bits * 0x10001; }

/// Truncates, so the values must be exact in bf16.
Int packHighHalves(KernelBuilder &b, Value low, Value high) {
  Int lowBits = ptx::bitsOf(b, low);
  return ptx::permuteBytes(b, lowBits, ptx::bitsOf(b, high), 0x7632);
}

Values spreadFp4(KernelBuilder &b, ArrayRef<Value> words) {
  // A code's sign belongs in bit 15 and the rest in bits 8 to 6. Those places
  // for two neighbouring codes do not collide, so both are spread at once.
  constexpr int64_t signs = 0x88008800, placed = 0x81C081C0;
  Values registers;
  for (Value word : words) {
    Int codes = b(word);
    for (auto [sign, rest] :
         {std::pair{codes << 8, codes << 2}, {codes, codes >> 6}}) {
      Int both = ptx::selectBits(b, signs, sign, rest);
      registers.append({both << 4 & placed, both & placed});
    }
  }
  return registers;
}

/// The same for f16, where a code comes out as its value times 2^-14.
Values spreadFp4AsF16(KernelBuilder &b, ArrayRef<Value> words) {
  constexpr int64_t signs = 0x80808080, placed = 0x8E008E00;
  Values registers;
  for (Value word : words) {
    Int odd = b(word), even = odd << 4;
    even = ptx::selectBits(b, signs, even, even >> 3);
    odd = ptx::selectBits(b, signs, odd, odd >> 3);
    registers.append(
        {even << 8 & placed, odd << 8 & placed, even & placed, odd & placed});
  }
  return registers;
}

/// As `spreadFp4`, from either form of a run's words.
Values spreadFp6(KernelBuilder &b, ArrayRef<Value> words, Type element) {
  int lowest =
      bf16MantissaBits + 1 - cast<FloatType>(element).getFPMantissaWidth();
  int64_t signs = 0x80008000, placed = signs | 0x001F001F << lowest;
  bool dense = words.size() == 3;
  Values registers;
  for (int i = 0; i < halfRegisters / 2; ++i) {
    // Elements j and j + 4 are three bytes apart.
    Int codes = dense
                    ? ptx::permuteBytes(b, b(words[i / 2]), b(words[i / 2 + 1]),
                                        0x4310 + i * 0x1111)
                    : b(words[i]);
    int first = dense ? i % 2 * 4 : 0;
    for (int at : {first, first + 6}) {
      Int sign = codes << (10 - at);
      Int rest = at < lowest ? codes << (lowest - at) : codes >> (at - lowest);
      registers.push_back(ptx::selectBits(b, signs, sign, rest) & placed);
    }
  }
  return registers;
}

/// Through f16, and for bf16 through f32, which keeps NaN and infinity.
Values widenFp8(KernelBuilder &b, ArrayRef<Value> words, Type element,
                Type into) {
  Values values, registers;
  if (into.isF16()) {
    for (size_t i = 0; i < words.size(); i += 2)
      for (int interleave : {0x5140, 0x7362}) {
        Int two =
            ptx::permuteBytes(b, b(words[i]), b(words[i + 1]), interleave);
        for (Int half : {two, two >> 16})
          registers.push_back(ptx::widenFp8Pair(b, half.toWidth(16), element));
      }
    return registers;
  }
  for (Value word : words)
    for (Int half : {b(word), b(word) >> 16})
      llvm::append_range(values, ptx::decodePair(b, half.toWidth(16), element));
  for (int i = 0; i < halfRegisters; ++i) {
    int first = i / 4 * 8 + i % 4;
    registers.push_back(packHighHalves(b, values[first], values[first + 4]));
  }
  return registers;
}

/// Visits the registers of the run's half that share each of `count` values,
/// with that value's index.
void forEachShare(const StoredRun &run, MutableArrayRef<Value> registers,
                  int count,
                  function_ref<void(int, MutableArrayRef<Value>)> visit) {
  int size = std::min(2 * halfRegisters / count, halfRegisters);
  for (int first = 0; first < halfRegisters; first += size)
    visit((run.half * halfRegisters + first) * count / (2 * halfRegisters),
          registers.slice(first, size));
}

void scale(KernelBuilder &b, const StoredRun &run,
           MutableArrayRef<Value> registers, Type type, int count,
           function_ref<Int(int)> pairAt) {
  forEachShare(run, registers, count, [&](int i, MutableArrayRef<Value> share) {
    Int pair = pairAt(i);
    for (Value &value : share)
      value = ptx::multiplyPairs(b, b(value), pair, type);
  });
}

/// `pairOf` makes a pair of bf16 from the code of an MX scale.
void scaleMx(KernelBuilder &b, const StoredRun &run,
             MutableArrayRef<Value> registers, function_ref<Int(Int)> pairOf) {
  scale(b, run, registers, b.getBF16Type(), run.scales.size(),
        [&](int i) { return pairOf(b(run.scales[i]).toWidth(32)); });
}

/// Two f32 for each register become one register in each term.
Values toTerms(KernelBuilder &b, Values values, Type into, int terms) {
  Values registers;
  for (int term = 0; term < terms; ++term)
    for (size_t i = 0; i < values.size(); i += 2) {
      if (term == terms - 1) {
        registers.push_back(ptx::encodePair(b, values[i], values[i + 1], into));
        continue;
      }
      Int pair = packHighHalves(b, values[i], values[i + 1]);
      registers.push_back(pair);
      for (auto [j, kept] : llvm::enumerate(ptx::decodePair(b, pair, into)))
        values[i + j] = ptx::subtract(b, values[i + j], kept);
    }
  return registers;
}

Values rearrangeWide(KernelBuilder &b, ArrayRef<Value> words, Type element,
                     Type into, int terms) {
  Values registers, values;
  for (int i = 0; i < halfRegisters; ++i) {
    int first = i / 4 * 4 + i % 4 / 2;
    registers.push_back(ptx::permuteBytes(
        b, b(words[first]), b(words[first + 2]), i % 2 ? 0x7632 : 0x5410));
  }
  if (terms == 1)
    return registers;
  for (Value pair : registers)
    llvm::append_range(values, ptx::decodePair(b, b(pair), element));
  return toTerms(b, values, into, terms);
}

/// Each nibble less its zero point.
Values spreadInt4(KernelBuilder &b, const StoredRun &run, ArrayRef<Value> words,
                  Type into) {
  // 1024 and 128, whose last place is worth one.
  Int base = b.i32(into.isF16() ? 0x64006400 : 0x43004300);
  Values registers;
  for (Value word : words)
    for (int shift : {0, 4, 8, 12})
      registers.push_back(
          ptx::selectBits(b, 0x000F000F, b(word) >> shift, base));
  forEachShare(run, registers, std::max<int>(run.zeros.size(), 1),
               [&](int i, MutableArrayRef<Value> share) {
                 Int zero = run.zeros.empty() ? b.i32(usualZeroPoint)
                                              : b(run.zeros[i]).toWidth(32);
                 Int pair = inBothHalves(zero) + base;
                 for (Value &value : share)
                   value = ptx::subtractPairs(b, b(value), pair, into);
               });
  return registers;
}

Values decodeInt4(KernelBuilder &b, const StoredRun &run, ArrayRef<Value> words,
                  Type into, int terms) {
  bool inPairs = !run.scale || (run.scale == into && terms == 1);
  Values registers =
      spreadInt4(b, run, words, inPairs ? into : b.getBF16Type());
  if (run.scale && inPairs)
    scale(b, run, registers, into, run.scales.size(),
          [&](int i) { return inBothHalves(b(run.scales[i]).toWidth(32)); });
  if (inPairs)
    return registers;
  // A scale of another type would be rounded before the product is.
  Values values;
  forEachShare(run, registers, run.scales.size(),
               [&](int i, MutableArrayRef<Value> share) {
                 Value factor = ptx::decode(b, b(run.scales[i]), run.scale);
                 for (Value pair : share)
                   for (Value x : ptx::decodePair(b, b(pair), b.getBF16Type()))
                     values.push_back(b.multiply(x, factor));
               });
  return toTerms(b, values, into, terms);
}

Values decodeNv(KernelBuilder &b, const StoredRun &run, ArrayRef<Value> words,
                Type into) {
  Values registers =
      into.isF16() ? spreadFp4AsF16(b, words) : spreadFp4(b, words);
  scale(b, run, registers, into, 2 * run.scales.size(), [&](int i) {
    Int codes = b(run.scales[i / 2]);
    if (into.isF16()) {
      // 2^14 over the shortfall.
      Int two = ptx::multiplyPairs(b, ptx::widenFp8Pair(b, codes, run.scale),
                                   b.i32(0x58005800), into);
      return ptx::permuteBytes(b, two, two, i % 2 ? 0x3232 : 0x1010);
    }
    Value lifted =
        b.multiply(ptx::decodePair(b, codes, run.scale)[i % 2],
                   b.f32(std::ldexp(1 / nvShortfall, deficitOf(run.element))));
    return packHighHalves(b, lifted, lifted);
  });
  return registers;
}

/// Looks each nibble up in a table of the run's eight magnitudes.
Values lookUpFp4(KernelBuilder &b, ArrayRef<Value> words, Int code) {
  // A step of the scale adds 4 to every entry but zero.
  auto half = [&](uint32_t plain, uint32_t step) {
    return code * step + uint32_t(plain - lookup::plainCode * step);
  };
  Int low = half(0x3E3C3800, 0x04040400), high = half(0x46444240, 0x04040404);
  Values registers;
  for (Value word : words) {
    Int sizes = b(word) & 0x77777777, evens = b(word) << 4;
    for (auto [indices, signs] :
         {std::pair{sizes, 0x5140}, {sizes >> 16, 0x7362}}) {
      Int found = ptx::permuteBytes(b, low, high, indices);
      Int tops = ptx::permuteBytes(b, evens, b(word), signs);
      registers.push_back(ptx::selectBits(b, 0x80808080, tops, found));
    }
  }
  return registers;
}

Values decodeRun(KernelBuilder &b, const StoredRun &run, Type into, int terms) {
  size_t count = run.words.size() / 2;
  ArrayRef<Value> words = ArrayRef(run.words).slice(run.half * count, count);
  int bits = run.element.getIntOrFloatBitWidth();
  if (run.element.isInteger())
    return decodeInt4(b, run, words, into, terms);
  if (isa<Float8E5M2Type>(into))
    return lookUpFp4(b, words, b(run.scales[0]).toWidth(32));
  if (bits == 16)
    return rearrangeWide(b, words, run.element, into, terms);
  if (bits == 8) {
    Values registers = widenFp8(b, words, run.element, into);
    if (run.scale)
      scaleMx(b, run, registers, [&](Int code) { return widenE8M0(b, code); });
    return registers;
  }
  if (!isa<Float8E8M0FNUType>(run.scale))
    return decodeNv(b, run, words, into);
  Values registers =
      bits == 4 ? spreadFp4(b, words) : spreadFp6(b, words, run.element);
  scaleMx(b, run, registers, [&](Int code) {
    Int lifted =
        code.min(largestLiftedScale(run.element)) + deficitOf(run.element);
    return inBothHalves(lifted << bf16MantissaBits);
  });
  return registers;
}

/// Applies what `decodeRun` left of scales above `largestLiftedScale`. Weights
/// have none, so a branch saves them a multiply for each register.
void finishLargeScales(KernelBuilder &b, ArrayRef<StoredRun> runs,
                       MutableArrayRef<Values> decoded) {
  int largest = largestLiftedScale(runs[0].element);
  Int anyLarge = b.boolean(false);
  SmallVector<ptx::Variable> variables;
  for (auto [run, registers] : llvm::zip(runs, decoded)) {
    forEachShare(run, registers, run.scales.size(), [&](int i, auto) {
      anyLarge = anyLarge | (b.i32(largest) < b(run.scales[i]).toWidth(32));
    });
    for (Value value : registers)
      variables.emplace_back(b, b.getI32Type()).set(b, value);
  }
  b.when(anyLarge, [&] {
    const ptx::Variable *variable = variables.begin();
    for (auto [run, registers] : llvm::zip(runs, decoded)) {
      scaleMx(b, run, registers, [&](Int code) {
        Int rest = code - code.min(largest) + 127;
        return widenE8M0(b, b.select(code.equals(e8m0Nan), code, rest));
      });
      for (Value value : registers)
        variable++->set(b, value);
    }
  });
  const ptx::Variable *variable = variables.begin();
  for (Values &registers : decoded)
    for (Value &value : registers)
      value = variable++->get(b);
}

} // namespace

SmallVector<Values, 2> decodeRuns(KernelBuilder &b, ArrayRef<StoredRun> runs,
                                  Type into, int terms) {
  SmallVector<Values, 2> decoded;
  for (const StoredRun &run : runs)
    decoded.push_back(decodeRun(b, run, into, terms));
  if (runs[0].element.getIntOrFloatBitWidth() < 8 &&
      isa_and_present<Float8E8M0FNUType>(runs[0].scale) && into.isBF16())
    finishLargeScales(b, runs, decoded);
  return decoded;
}

/// 0 is the subnormal 2^-127 and 255 is NaN: the same bit makes both.
Int widenE8M0(KernelBuilder &b, Int code) {
  Int special = ((code + 1) & 0xFF) < 2;
  Int bits = code << bf16MantissaBits;
  return inBothHalves(b.select(special, bits | bf16QuietBit, bits));
}

Int swizzled(Int offset, int width) {
  if (!llvm::isPowerOf2_32(width))
    return offset;
  return offset ^ (offset / 128 % (width / chunkBytes) * chunkBytes);
}

void writeChunks(KernelBuilder &b, Int panel, Int row, ArrayRef<Value> words) {
  constexpr int together = 4;
  Int chunk = ptx::lane(b) / matrixRows;
  Int offset =
      swizzled(row * operandRowBytes + chunk * chunkBytes, operandRowBytes);
  for (size_t i = 0; i < words.size(); i += together)
    ptx::storeMatrices(b, panel + (offset ^ (int64_t(i) * chunkBytes)),
                       words.slice(i, together), /*transpose=*/false);
}

} // namespace scalemm
