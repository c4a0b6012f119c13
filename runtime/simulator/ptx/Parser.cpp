#include "compiler/problem/Error.h"
#include "runtime/simulator/ptx/Kernel.h"
#include "runtime/simulator/ptx/Lexer.h"
#include "runtime/simulator/ptx/Names.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace scalemm::sim {
namespace {

/// Bounds every declared size, so that sums of them cannot overflow.
constexpr uint64_t largestVariable = 1 << 20;

struct Variable {
  StringRef name;
  uint64_t bytes = 0;
  uint64_t alignment = 1;
};

struct LabelUse {
  StringRef name;
  size_t scope, statement, operand;
};

/// Keeps the first error and then reads no further.
class Parser {
public:
  explicit Parser(StringRef text) : lexer(text) {}
  Expected<Kernel> parse(StringRef entry);

private:
  bool reading() const { return error.empty() && !lexer.atEnd(); }
  void fail(const Twine &message);
  void expected(const Twine &what);
  void expect(StringRef token);
  uint64_t parseNumber();
  uint64_t parseSize();
  Dim3 parseDim3();
  unsigned parseType();
  Variable parseVariable();
  uint64_t place(const Variable &variable, uint64_t &end);

  void parseShared();
  void parseRegisters();
  void parseParameters();
  void parseAttributes();
  void parseBody();
  void parseStatement();
  Reg parseValue();
  void parseList(Operand &operand);
  void parseAddress(Operand &operand);
  Operand parseOperand(size_t index);
  Error resolveLabels();

  Lexer lexer;
  Kernel kernel;
  Names names{kernel.registers};
  std::vector<LabelUse> labelUses;
  uint64_t dynamicAlignment = 16;
  std::string error;
};

} // namespace

void Parser::fail(const Twine &message) {
  if (error.empty())
    error = ("PTX line " + Twine(lexer.line()) + ": " + message).str();
}

void Parser::expected(const Twine &what) {
  if (lexer.atEnd())
    fail("expected " + what + ", found the end of the text");
  else
    fail("expected " + what + ", found '" + lexer.peek() + "'");
}

void Parser::expect(StringRef token) {
  if (!lexer.take(token))
    expected("'" + token + "'");
}

uint64_t Parser::parseNumber() {
  bool negative = lexer.take("-");
  std::optional<uint64_t> value = parseLiteral(lexer.peek());
  if (!value) {
    expected("a number");
    return 0;
  }
  lexer.next();
  return negative ? -*value : *value;
}

uint64_t Parser::parseSize() {
  uint64_t size = parseNumber();
  if (size <= largestVariable)
    return size;
  fail("the size " + Twine(size) + " is too large");
  return 0;
}

Dim3 Parser::parseDim3() {
  Dim3 dims = {1, 1, 1};
  for (unsigned &dim : dims) {
    dim = parseSize();
    if (!lexer.take(","))
      break;
  }
  return dims;
}

unsigned Parser::parseType() {
  if (lexer.take(".pred"))
    return 1;
  if (lexer.take(".f16x2") || lexer.take(".bf16x2"))
    return 32;
  unsigned bits = 0;
  if (!lexer.peek().starts_with(".") ||
      lexer.peek().ltrim(".bfsu").getAsInteger(10, bits) ||
      !is_contained({8u, 16u, 32u, 64u, 128u}, bits)) {
    expected("a type");
    return 8;
  }
  lexer.next();
  return bits;
}

Variable Parser::parseVariable() {
  Variable variable;
  if (lexer.take(".align"))
    variable.alignment = parseSize();
  variable.bytes = divideCeil(parseType(), 8);
  variable.alignment = std::max(variable.alignment, variable.bytes);
  // These describe what a pointer points to, not the pointer.
  if (lexer.take(".ptr")) {
    lexer.take(".global");
    if (lexer.take(".align"))
      parseSize();
  }
  variable.name = lexer.next();
  if (lexer.take("[")) {
    variable.bytes *= lexer.peek() == "]" ? 0 : parseSize();
    expect("]");
  }
  return variable;
}

uint64_t Parser::place(const Variable &variable, uint64_t &end) {
  uint64_t offset = alignTo(end, variable.alignment);
  end = offset + variable.bytes;
  if (end > largestVariable)
    fail("'" + variable.name + "' does not fit in its state space");
  return offset;
}

void Parser::parseShared() {
  Variable variable = parseVariable();
  expect(";");
  if (variable.bytes == 0) {
    dynamicAlignment = std::max(dynamicAlignment, variable.alignment);
    names.declare(variable.name, {Register::Kind::DynamicShared});
    return;
  }
  names.declare(variable.name, {Register::Kind::StaticShared, 64,
                                place(variable, kernel.dynamicSharedStart)});
}

void Parser::parseRegisters() {
  unsigned bits = parseType();
  do {
    StringRef name = lexer.next();
    if (lexer.take("<")) {
      names.declareRange(name, parseNumber(), bits);
      expect(">");
    } else {
      names.declare(name, {Register::Kind::Variable, bits});
    }
  } while (lexer.take(","));
  expect(";");
}

void Parser::parseParameters() {
  if (!lexer.take("(") || lexer.take(")"))
    return;
  do {
    expect(".param");
    Variable variable = parseVariable();
    uint64_t offset = place(variable, kernel.parameterBytes);
    kernel.parameters.push_back({offset, variable.bytes});
    names.declare(variable.name, {Register::Kind::Constant, 64, offset});
  } while (reading() && lexer.take(","));
  expect(")");
}

void Parser::parseAttributes() {
  while (reading() && lexer.peek() != "{") {
    if (lexer.take(".reqntid"))
      kernel.requiredBlock = parseDim3();
    else if (lexer.take(".maxntid"))
      kernel.largestBlock = parseDim3();
    else if (lexer.take(".reqnctapercluster"))
      kernel.requiredCluster = parseDim3();
    else if (lexer.take(".minnctapersm"))
      kernel.ctasPerMultiprocessor = std::max<uint64_t>(parseSize(), 1);
    else if (lexer.take(".maxnreg") || lexer.take(".maxclusterrank"))
      parseSize();
    else if (!lexer.take(".explicitcluster"))
      expected("a kernel attribute");
  }
}

Reg Parser::parseValue() {
  StringRef token = lexer.peek();
  if (token.empty() || token == "-" || isDigit(token.front()))
    return names.constant(parseNumber());
  std::optional<Reg> reg = names.find(token);
  if (!reg) {
    fail("unknown name '" + token + "'");
    return names.constant(0);
  }
  lexer.next();
  return *reg;
}

void Parser::parseList(Operand &operand) {
  do
    operand.regs.push_back(parseValue());
  while (reading() && lexer.take(","));
  expect("}");
}

void Parser::parseAddress(Operand &operand) {
  operand.regs.push_back(parseValue());
  if (lexer.take("+") || lexer.peek() == "-")
    operand.offset = parseNumber();
  if (lexer.take(",")) {
    expect("{");
    parseList(operand);
  }
  expect("]");
}

Operand Parser::parseOperand(size_t index) {
  Operand operand;
  StringRef mnemonic = kernel.statements.back().mnemonic;
  if (lexer.take("{")) {
    operand.kind = Operand::Kind::Vector;
    parseList(operand);
  } else if (lexer.take("[")) {
    operand.kind = Operand::Kind::Address;
    parseAddress(operand);
  } else if (mnemonic.starts_with("bra") || mnemonic == ".branchtargets" ||
             (mnemonic.starts_with("brx") && index == 1)) {
    operand.kind = Operand::Kind::Label;
    labelUses.push_back(
        {lexer.next(), names.scope(), kernel.statements.size() - 1, index});
  } else {
    operand.negated = lexer.take("!");
    operand.regs.push_back(parseValue());
    if (lexer.take("|"))
      operand.regs.push_back(parseValue());
  }
  return operand;
}

void Parser::parseStatement() {
  Statement statement;
  statement.line = lexer.line();
  if (lexer.take("@")) {
    statement.guardNegated = lexer.take("!");
    statement.guard = parseValue();
  }
  StringRef word = lexer.next();
  if (!statement.guard && lexer.take(":")) {
    if (!names.declareLabel(word, kernel.statements.size()))
      fail("the label '" + word + "' is defined twice");
    return;
  }
  statement.mnemonic = word.str();
  // Modifiers may stand apart from their opcode.
  while (lexer.peek().starts_with("."))
    statement.mnemonic += lexer.next();
  std::vector<Operand> &operands =
      kernel.statements.emplace_back(std::move(statement)).operands;
  if (lexer.take(";"))
    return;
  do
    operands.push_back(parseOperand(operands.size()));
  while (reading() && lexer.take(","));
  expect(";");
}

void Parser::parseBody() {
  expect("{");
  names.enter();
  while (reading() && names.scope() != 0) {
    if (lexer.take("{")) {
      names.enter();
    } else if (lexer.take("}")) {
      names.leave();
    } else if (lexer.take(".reg")) {
      parseRegisters();
    } else if (lexer.take(".shared")) {
      parseShared();
    } else if (lexer.take(".local")) {
      Variable variable = parseVariable();
      names.declare(variable.name, {Register::Kind::Constant, 64,
                                    place(variable, kernel.localBytes)});
      expect(";");
    } else if (lexer.peek() == ".loc") {
      lexer.skipLine();
    } else if (lexer.peek() == ".pragma") {
      lexer.skipItem();
    } else if (lexer.peek().starts_with(".") &&
               lexer.peek() != ".branchtargets") {
      fail("the directive '" + lexer.peek() + "' is not modelled");
    } else if (!lexer.take(";")) {
      parseStatement();
    }
  }
  if (names.scope() != 0)
    expected("'}'");
}

Error Parser::resolveLabels() {
  for (const LabelUse &use : labelUses) {
    Statement &statement = kernel.statements[use.statement];
    std::optional<size_t> target = names.findLabel(use.name, use.scope);
    if (!target)
      return makeError("PTX line {0}: unknown label '{1}'", statement.line,
                       use.name);
    statement.operands[use.operand].offset = *target;
  }
  return Error::success();
}

Expected<Kernel> Parser::parse(StringRef entry) {
  while (reading() && kernel.name.empty()) {
    StringRef token = lexer.peek();
    if (is_contained({".version", ".address_size", ".file"}, token)) {
      lexer.skipLine();
    } else if (lexer.take(".target")) {
      kernel.target = lexer.peek().str();
      lexer.skipLine();
    } else if (is_contained({".visible", ".extern", ".weak", ";"}, token)) {
      lexer.next();
    } else if (lexer.take(".shared")) {
      parseShared();
    } else if (lexer.take(".entry") && lexer.take(entry)) {
      kernel.name = entry.str();
      parseParameters();
      parseAttributes();
      parseBody();
    } else {
      lexer.skipItem();
    }
  }
  if (!error.empty())
    return createStringError(error);
  if (kernel.name.empty())
    return makeError("the PTX has no kernel named '{0}'", entry);
  if (Error unresolved = resolveLabels())
    return unresolved;
  kernel.dynamicSharedStart =
      alignTo(kernel.dynamicSharedStart, dynamicAlignment);
  return std::move(kernel);
}

Expected<Kernel> parseKernel(StringRef ptx, StringRef entry) {
  return Parser(ptx).parse(entry);
}

} // namespace scalemm::sim
