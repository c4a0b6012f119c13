#include "runtime/simulator/instructions/Decoder.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace llvm;

namespace scalemm::sim {

using Kind = Operand::Kind;

static std::optional<Type> parseType(StringRef name) {
  if (name == "pred")
    return Type{Type::Kind::Unsigned, 1};
  unsigned count = name.consume_back("x2") ? 2 : 1;
  std::optional<FloatFormat> format = formatNamed(name);
  Type type;
  if (format)
    type = {Type::Kind::Float, bit_ceil(format->bits()), count, *format};
  else if (name.size() > 1 && StringRef("bus").contains(name.front()) &&
           is_contained({"8", "16", "32", "64"}, name.drop_front()) &&
           to_integer(name.drop_front(), type.bits))
    type = {name.front() == 's' ? Type::Kind::Signed : Type::Kind::Unsigned,
            type.bits, count};
  else
    return std::nullopt;
  return type.bytes() <= 8 ? std::optional(type) : std::nullopt;
}

Decoder::Decoder(const Kernel &kernel, const Statement &statement,
                 StringRef opcode, const Chip &chip, bool strict,
                 Instruction &instruction)
    : kernel(kernel), statement(statement), opcode(opcode), chip(chip),
      strict(strict), instruction(instruction) {
  SplitString(StringRef(statement.mnemonic).drop_front(opcode.size()),
              modifiers, ".");
}

void Decoder::fail(const Twine &message) {
  if (error.empty())
    error = message.str();
}

void Decoder::require(bool Chip::*feature, const Twine &what) {
  if (!(chip.*feature))
    fail(chip.name + " has no " + what);
}

std::string Decoder::finish() {
  if (!modifiers.empty())
    fail("the modifier ." + modifiers.front() + " is not modelled");
  if (hasOperand())
    fail("expected " + Twine(position) + " operands, found " +
         Twine(statement.operands.size()));
  return error;
}

bool Decoder::take(StringRef modifier) { return !takeAny(modifier).empty(); }

StringRef Decoder::takeAny(ArrayRef<StringRef> choices) {
  auto *found = std::ranges::find_first_of(modifiers, choices);
  if (found == modifiers.end())
    return {};
  StringRef modifier = *found;
  modifiers.erase(found);
  return modifier;
}

StringRef Decoder::need(ArrayRef<StringRef> choices) {
  StringRef modifier = takeAny(choices);
  if (!modifier.empty())
    return modifier;
  fail("expected the modifier ." + join(choices, " or ."));
  return choices.front();
}

std::optional<StringRef> Decoder::takePrefixed(StringRef prefix) {
  for (StringRef modifier : modifiers)
    if (modifier.starts_with(prefix))
      return takeAny(modifier).drop_front(prefix.size());
  return std::nullopt;
}

std::optional<Type> Decoder::takeType() {
  for (StringRef modifier : modifiers) {
    if (std::optional<Type> type = parseType(modifier)) {
      if (modifier == "f32x2")
        require(&Chip::f32Pairs, modifier);
      if (is_contained({e2m1, e2m3, e3m2, ue8m0}, type->format))
        require(&Chip::narrowTypes, modifier);
      take(modifier);
      return type;
    }
  }
  return std::nullopt;
}

Type Decoder::type() {
  std::optional<Type> type = takeType();
  if (!type)
    fail("expected a type that is modelled");
  return type.value_or(Type());
}

Space Decoder::space() {
  return StringSwitch<Space>(
             takeAny({"global", "shared", "shared::cta", "shared::cluster",
                      "local", "param", "param::entry"}))
      .Case("global", Space::Global)
      .Case("shared::cluster", Space::SharedCluster)
      .StartsWith("shared", Space::Shared)
      .Case("local", Space::Local)
      .StartsWith("param", Space::Parameter)
      .Default(Space::Generic);
}

std::optional<Rounding> Decoder::rounding(StringRef suffix) {
  for (auto [name, mode] : {std::pair{"rn", Rounding::Nearest},
                            {"rz", Rounding::Zero},
                            {"rm", Rounding::Down},
                            {"rp", Rounding::Up}})
    if (take((name + suffix).str()))
      return mode;
  return std::nullopt;
}

unsigned Decoder::vectorLength() {
  StringRef length = takeAny({"v2", "v4", "v8"});
  return length.empty() ? 1 : length.back() - '0';
}

unsigned Decoder::ctaGroup() {
  StringRef group = takeAny({"cta_group::1", "cta_group::2"});
  if (group.empty())
    return 1;
  require(&Chip::tcgen05, "CTA groups");
  return group.back() - '0';
}

bool Decoder::ordering() {
  take("weak");
  takeAny({"cta", "cluster", "gpu", "sys"});
  return !takeAny({"volatile", "relaxed", "acquire", "release", "acq_rel"})
              .empty();
}

void Decoder::syncAligned() {
  need({"sync"});
  need({"aligned"});
  instruction.aligned = true;
}

void Decoder::checkLoadTarget(StringRef space) {
  bool multicast = is_contained(modifiers, "multicast::cluster");
  if (strict && (multicast || space == "shared::cluster"))
    require(&Chip::clusterLoads,
            "bulk loads to shared::cluster and no multicast: name shared::cta");
  if (multicast && space != "shared::cluster")
    fail("a multicast must name shared::cluster");
}

void Decoder::cacheHint() {
  if (take("L2::cache_hint"))
    value();
}

bool Decoder::nextIs(Kind kind) const {
  return hasOperand() && statement.operands[position].kind == kind;
}

size_t Decoder::nextLength() const {
  return hasOperand() ? statement.operands[position].regs.size() : 1;
}

const Operand *Decoder::next(ArrayRef<Kind> kinds, size_t count,
                             const Twine &description) {
  const Operand *operand =
      hasOperand() ? &statement.operands[position] : nullptr;
  ++position;
  if (operand && is_contained(kinds, operand->kind) &&
      operand->regs.size() == count && !operand->negated)
    return operand;
  fail("operand " + Twine(position) + " must be " + description);
  return nullptr;
}

void Decoder::noteResults(ArrayRef<Reg> regs) {
  for (Reg reg : regs)
    if (kernel.registers[reg].kind != Register::Kind::Variable)
      fail("operand " + Twine(position) + " cannot be written");
  append_range(instruction.results, regs);
}

Regs Decoder::values(size_t count) {
  const Operand *operand =
      count == 1 ? next({Kind::Value, Kind::Vector}, 1, "one value")
                 : next(Kind::Vector, count, Twine(count) + " values");
  if (!operand)
    return Regs(std::max<size_t>(count, 1));
  append_range(instruction.sources, operand->regs);
  return operand->regs;
}

Regs Decoder::results(size_t count) {
  size_t sources = instruction.sources.size();
  Regs regs = values(count);
  instruction.sources.truncate(sources);
  if (error.empty())
    noteResults(regs);
  return regs;
}

std::pair<Reg, std::optional<Reg>> Decoder::resultPair() {
  if (nextLength() != 2)
    return {result(), std::nullopt};
  const Operand *operand = next(Kind::Value, 2, "a pair of results");
  if (!operand)
    return {};
  noteResults(operand->regs);
  return {operand->regs[0], operand->regs[1]};
}

Reg Decoder::wideRegister(bool written) {
  Reg reg = written ? result() : value();
  if (error.empty() && kernel.registers[reg].bits != 128)
    fail("operand " + Twine(position) + " must have 128 bits");
  return reg;
}

Condition Decoder::condition() {
  if (nextIs(Kind::Value) && statement.operands[position].negated)
    return {statement.operands[position++].regs.front(), true};
  return {value(), false};
}

uint64_t Decoder::immediate() {
  Reg reg = value();
  if (!error.empty())
    return 0;
  if (kernel.registers[reg].kind != Register::Kind::Constant)
    fail("operand " + Twine(position) + " must be a literal");
  return kernel.registers[reg].value;
}

Address Decoder::address(Regs &coordinates, size_t rank) {
  const Operand *operand =
      next(Kind::Address, 1 + rank,
           rank ? "a tensor map and " + std::to_string(rank) + " coordinates"
                : "an address");
  if (!operand)
    return {};
  append_range(instruction.sources, operand->regs);
  coordinates.assign(operand->regs.begin() + 1, operand->regs.end());
  Reg base = operand->regs.front();
  return {
      base, operand->offset,
      maskTrailingOnes<uint64_t>(std::min(kernel.registers[base].bits, 64u))};
}

Address Decoder::address() {
  Regs none;
  return address(none, 0);
}

uint32_t Decoder::label() {
  const Operand *operand = next(Kind::Label, 0, "a label");
  return operand ? operand->offset : 0;
}

} // namespace scalemm::sim
