// What the definitions of instructions are written with. Each is a function
// that consumes a statement's modifiers and operands and returns its action.

#ifndef SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_DECODER_H
#define SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_DECODER_H

#include "runtime/simulator/instructions/FloatFormat.h"
#include "runtime/simulator/machine/Step.h"
#include "llvm/ADT/Twine.h"
#include "llvm/Support/MathExtras.h"

namespace scalemm::sim {

using Regs = llvm::SmallVector<Reg, 4>;

struct Type {
  enum class Kind { Unsigned, Signed, Float };
  Kind kind = Kind::Unsigned;
  /// Of one element. FP6 is padded to a byte.
  unsigned bits = 32;
  /// 2 for a packed pair.
  unsigned count = 1;
  FloatFormat format = f32;

  bool isSigned() const { return kind == Kind::Signed; }
  bool isFloat() const { return kind == Kind::Float; }
  unsigned bytes() const { return llvm::divideCeil(bits * count, 8); }
  uint64_t mask() const { return ~uint64_t(0) >> (64 - bits); }
  /// The low element of a register, extended to 64 bits.
  uint64_t extend(uint64_t value) const {
    return isSigned() ? llvm::SignExtend64(value, bits) : value & mask();
  }
  bool less(uint64_t a, uint64_t b) const {
    return isSigned() ? int64_t(extend(a)) < int64_t(extend(b))
                      : extend(a) < extend(b);
  }
};

/// A predicate operand, which may be written `!p`.
struct Condition {
  Reg reg = 0;
  bool negated = false;

  bool at(Step &step, unsigned lane) const {
    return (step[reg][lane] & 1) != negated;
  }
};

/// Modifiers may be taken in any order, and operands from left to right. After
/// a failure every member returns some harmless value.
class Decoder {
public:
  Decoder(const Kernel &kernel, const Statement &statement,
          llvm::StringRef opcode, const Chip &chip, bool strict,
          Instruction &instruction);

  void fail(const llvm::Twine &message);
  /// Fails unless the chip has `feature`, which the message calls `what`.
  void require(bool Chip::*feature, const llvm::Twine &what);
  /// The failure, if any. Whatever was not consumed is one.
  std::string finish();

  bool take(llvm::StringRef modifier);
  /// The first modifier that is one of `choices`, or empty.
  llvm::StringRef takeAny(llvm::ArrayRef<llvm::StringRef> choices);
  /// Like `takeAny`, but fails if there is none.
  llvm::StringRef need(llvm::ArrayRef<llvm::StringRef> choices);
  /// The rest of the first modifier that starts with `prefix`.
  std::optional<llvm::StringRef> takePrefixed(llvm::StringRef prefix);
  std::optional<Type> takeType();
  /// A type of at most 64 bits.
  Type type();
  Space space();
  std::optional<Rounding> rounding(llvm::StringRef suffix = "");
  /// 1, or N for `.vN`.
  unsigned vectorLength();
  /// 1, or N for `.cta_group::N`.
  unsigned ctaGroup();
  /// Takes a memory order and a scope. Returns whether the access is strong.
  bool ordering();
  /// Takes `.sync.aligned`, which the instruction must have.
  void syncAligned();
  /// Checks the state space that a bulk load writes to.
  void checkLoadTarget(llvm::StringRef space);
  /// Takes `.L2::cache_hint` with its operand, which must come next.
  void cacheHint();

  bool hasOperand() const { return position < statement.operands.size(); }
  bool nextIs(Operand::Kind kind) const;
  size_t nextLength() const;
  Reg result() { return results(1).front(); }
  Reg value() { return values(1).front(); }
  Regs results(size_t count);
  Regs values(size_t count);
  /// `a` or `a|b`.
  std::pair<Reg, std::optional<Reg>> resultPair();
  /// The low half of a 128-bit register.
  Reg wideRegister(bool written);
  Condition condition();
  uint64_t immediate();
  Address address();
  Address address(Regs &coordinates, size_t rank);
  uint32_t label();

  const Kernel &kernel;
  const Statement &statement;
  const llvm::StringRef opcode;
  const Chip &chip;
  const bool strict;
  Instruction &instruction;

private:
  const Operand *next(llvm::ArrayRef<Operand::Kind> kinds, size_t count,
                      const llvm::Twine &description);
  void noteResults(llvm::ArrayRef<Reg> regs);

  llvm::SmallVector<llvm::StringRef> modifiers;
  size_t position = 0;
  std::string error;
};

/// An instruction that sets one result to `function` of its `Arity` operands.
template <size_t Arity, typename Function>
Action lanewise(Decoder &decoder, Function function) {
  Reg result = decoder.result();
  std::array<Reg, Arity> sources;
  for (Reg &source : sources)
    source = decoder.value();
  return [=](Step &step) {
    LaneValues &out = step[result];
    std::apply(
        [&](auto... regs) {
          LaneValues *registers = step.warp.registers.data();
          for (unsigned lane : step.lanes())
            out[lane] = function(registers[regs][lane]...);
        },
        sources);
  };
}

/// For instructions that only affect speed.
inline void doNothing(Step &) {}

struct Opcode {
  llvm::StringLiteral name;
  Action (*decode)(Decoder &);
};

std::vector<Opcode> integerOpcodes();
/// These take precedence where an instruction has a float type.
std::vector<Opcode> floatOpcodes();
std::vector<Opcode> conversionOpcodes();
std::vector<Opcode> memoryOpcodes();
std::vector<Opcode> matrixMoveOpcodes();
std::vector<Opcode> warpOpcodes();
std::vector<Opcode> barrierOpcodes();
std::vector<Opcode> asyncOpcodes();
std::vector<Opcode> tensorCopyOpcodes();
std::vector<Opcode> warpMmaOpcodes();
std::vector<Opcode> wgmmaOpcodes();
std::vector<Opcode> tensorMemoryOpcodes();
std::vector<Opcode> tensorCoreOpcodes();

} // namespace scalemm::sim

#endif // SCALEMM_RUNTIME_SIMULATOR_INSTRUCTIONS_DECODER_H
