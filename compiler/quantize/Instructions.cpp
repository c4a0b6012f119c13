#include "compiler/quantize/Instructions.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace scalemm::quant {

static Int specialRegister(Function &b, llvm::StringRef name) {
  return b(
      ptx::pure(b, formatv("mov.u32 $0, %{0};", name).str(), b.getI32Type()));
}

Int threadIndex(Function &b) { return specialRegister(b, "tid.x"); }
Int threadCount(Function &b) { return specialRegister(b, "ntid.x"); }
Int ctaIndex(Function &b) { return specialRegister(b, "ctaid.x"); }

Int exchange(Function &b, Int value, int mask) {
  std::string text = formatv("shfl.sync.bfly.b32 $0, $1, {0}, 31, -1;", mask);
  return b(ptx::ordered(b, text, b.getI32Type(), {value}));
}

static std::string accessType(int bytes) {
  return bytes <= 4 ? formatv("u{0}", 8 * bytes).str()
                    : formatv("v{0}.u32", bytes / 4).str();
}

Ints loadIf(Function &b, Int condition, Int address, int bytes) {
  int words = std::max(bytes / 4, 1);
  std::string text =
      formatv("@${0} ld.global.{1} {2}, [${3}];", words, accessType(bytes),
              ptx::operandList(0, words), words + 1);
  Values zeros(words, b.i32(0));
  return llvm::map_to_vector(
      ptx::updateRegisters(b, text, zeros, {condition, address}),
      [&](Value word) { return b(word); });
}

void storeIf(Function &b, Int condition, Int address, llvm::ArrayRef<Int> words,
             int bytes) {
  Values operands = {condition, address};
  llvm::append_range(operands, words);
  std::string text = formatv("@$0 st.global.{0} [$1], {1};", accessType(bytes),
                             ptx::operandList(2, words.size()));
  ptx::ordered(b, text, {}, operands);
}

void storeSharedByteIf(Function &b, Int condition, Int address, Int value) {
  ptx::ordered(b, "@$0 st.shared.u8 [$1], $2;", {},
               {condition, address, value});
}

void raiseIf(Function &b, Int condition, Int address, Int value) {
  ptx::ordered(b, "@$0 red.global.max.u32 [$1], $2;", {},
               {condition, address, value});
}

void copyVectorAsync(Function &b, Int shared, Int global, Int bytes) {
  ptx::ordered(b, "cp.async.cg.shared.global [$0], [$1], 16, $2;", {},
               {shared, global, bytes});
}

void awaitVectorCopies(Function &b) {
  ptx::ordered(b, "cp.async.wait_all;", {});
}

Int bitsOf(Function &b, Value value) {
  return ptx::encode(b, value, b.getF32Type());
}

Value floatOf(Function &b, Int bits) {
  return ptx::decode(b, bits, b.getF32Type());
}

Value maximum(Function &b, Value x, Value y) {
  return ptx::pure(b, "max.NaN.f32 $0, $1, $2;", b.getF32Type(), {x, y});
}

Value divide(Function &b, Value x, Value y) {
  return ptx::pure(b, "div.rn.f32 $0, $1, $2;", b.getF32Type(), {x, y});
}

Int isNan(Function &b, Value x) {
  return b(ptx::pure(b, "setp.nan.f32 $0, $1, $1;", b.getI1Type(), {x}));
}

Value fmaSaturating(Function &b, Value x, Value y, float offset) {
  return ptx::pure(b, "fma.rn.sat.f32 $0, $1, $2, $3;", b.getF32Type(),
                   {x, y, b.f32(offset)});
}

Int shiftIn(Function &b, Int word, Int from, int count) {
  std::string text = formatv("shf.l.wrap.b32 $0, $1, $2, {0};", count);
  return b(ptx::pure(b, text, b.getI32Type(), {from, word}));
}

// LLVM has no constraint for the 8-bit register that the result needs.
Int encodeFp4Pair(Function &b, Value low, Value high) {
  return b(
      ptx::pure(b,
                "{ .reg .b8 pair; cvt.rn.satfinite.e2m1x2.f32 pair, $1, $2; "
                "cvt.u32.u8 $0, pair; }",
                b.getI32Type(), {high, low}));
}

// In this form ptxas merges the move into the second conversion.
Int joinHalves(Function &b, Int low, Int high) {
  return b(ptx::pure(b, "mov.b32 $0, {$1, $2};", b.getI32Type(), {low, high}));
}

} // namespace scalemm::quant
