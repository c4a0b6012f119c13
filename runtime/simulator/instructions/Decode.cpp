#include "runtime/simulator/instructions/Decode.h"

#include "compiler/problem/Error.h"
#include "runtime/simulator/instructions/Decoder.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;

namespace scalemm::sim {

using OpcodeTable = StringMap<Opcode>;

static OpcodeTable makeTable(ArrayRef<std::vector<Opcode>> families) {
  OpcodeTable table;
  for (ArrayRef<Opcode> family : families)
    for (const Opcode &opcode : family)
      table.try_emplace(opcode.name, opcode);
  return table;
}

/// The opcode with the longest name that the mnemonic starts with.
static const Opcode *findOpcode(StringRef mnemonic) {
  static const OpcodeTable floats = makeTable(floatOpcodes());
  static const OpcodeTable others =
      makeTable({integerOpcodes(), conversionOpcodes(), memoryOpcodes(),
                 warpOpcodes(), barrierOpcodes(), asyncOpcodes(),
                 tensorCopyOpcodes(), wgmmaOpcodes(), tensorMemoryOpcodes(),
                 tensorCoreOpcodes(), matrixMoveOpcodes(), warpMmaOpcodes()});
  bool isFloat =
      any_of(std::array{".f16", ".bf16", ".f32", ".f64"},
             [&](StringRef type) { return mnemonic.contains(type); });
  for (StringRef name = mnemonic;; name = name.rsplit('.').first) {
    if (auto found = floats.find(name); isFloat && found != floats.end())
      return &found->second;
    if (auto found = others.find(name); found != others.end())
      return &found->second;
    if (!name.contains('.'))
      return nullptr;
  }
}

/// Returns what is wrong with the statement, if anything.
static std::string decodeStatement(const Kernel &kernel,
                                   const Statement &statement, const Chip &chip,
                                   bool strict, Instruction &instruction) {
  const Opcode *opcode = findOpcode(statement.mnemonic);
  if (!opcode)
    return "unknown instruction";
  Decoder decoder(kernel, statement, opcode->name, chip, strict, instruction);
  if (opcode->name.starts_with("tcgen05"))
    decoder.require(&Chip::tcgen05, "tcgen05");
  if (opcode->name.starts_with("wgmma"))
    decoder.require(&Chip::wgmma, "wgmma");
  instruction.action = opcode->decode(decoder);
  return decoder.finish();
}

Expected<Program> decodeKernel(Kernel kernel, const Chip &chip, bool strict) {
  // Running off the end of a kernel returns from it.
  Statement end;
  end.line = kernel.statements.empty() ? 1 : kernel.statements.back().line;
  end.mnemonic = "ret";
  kernel.statements.push_back(std::move(end));

  Program program;
  StringRef ctaGroup;
  for (const Statement &statement : kernel.statements) {
    Instruction &instruction = program.instructions.emplace_back();
    std::string error =
        decodeStatement(kernel, statement, chip, strict, instruction);
    StringRef mnemonic = statement.mnemonic;
    StringRef group = mnemonic.split("cta_group::").second.take_front();
    if (mnemonic.starts_with("tcgen05") && !group.empty()) {
      if (!ctaGroup.empty() && group != ctaGroup)
        error = "a kernel's tcgen05 instructions must agree on the CTA group";
      ctaGroup = group;
    }
    if (!error.empty())
      return makeError("PTX line {0} ({1}): {2}", statement.line, mnemonic,
                       error);
    program.usesWgmma |= instruction.role == Instruction::Role::Wgmma;
  }
  program.kernel = std::move(kernel);
  return program;
}

} // namespace scalemm::sim
