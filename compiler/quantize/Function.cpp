#include "compiler/quantize/Function.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace scalemm::quant {

static Value inlineAssembly(Function &b, Type result, StringRef text,
                            ArrayRef<std::string> constraints,
                            ValueRange operands, bool hasEffects) {
  return LLVM::InlineAsmOp::create(
             b, result, operands, text, llvm::join(constraints, ","),
             hasEffects, false, LLVM::TailCallKind::None, nullptr, nullptr)
      .getRes();
}

Function::Function(Operation *op, StringRef name, int mostThreads,
                   int residentCtas)
    : KernelBuilder(op) {
  constexpr unsigned sharedSpace = 3, sharedAlignment = 128;
  auto memory = LLVM::GlobalOp::create(
      *this, LLVM::LLVMArrayType::get(getI8Type(), 0), /*isConstant=*/false,
      LLVM::Linkage::External, (name + "_shared").str(), Attribute(),
      sharedAlignment, sharedSpace);
  SmallVector<Type> parameters(parameterCount, getI64Type());
  auto function = LLVM::LLVMFuncOp::create(
      *this, name,
      LLVM::LLVMFunctionType::get(getType<LLVM::LLVMVoidType>(), parameters));
  function->setAttr("nvvm.kernel", getUnitAttr());
  function->setAttr("nvvm.maxntid", getDenseI32ArrayAttr(mostThreads));
  function->setAttr("nvvm.minctasm", getI32IntegerAttr(residentCtas));
  entry = function.addEntryBlock(*this);
  setInsertionPointToStart(entry);
  setInsertionPoint(LLVM::ReturnOp::create(*this, ValueRange()));
  sharedStart = LLVM::PtrToIntOp::create(
      *this, getI32Type(), LLVM::AddressOfOp::create(*this, memory));
  // Every thread waits, so a kernel's end implies that of all before it.
  ptx::launchDependents(*this);
  ptx::awaitPredecessor(*this);
}

Int Function::get(Parameter parameter, bool transposed) {
  return (*this)(entry->getArgument(indexOf(parameter, transposed)));
}

Value Function::pure(StringRef text, Type result, ValueRange operands) {
  SmallVector<std::string> constraints = {std::string("=") +
                                          ptx::constraintOf(result)};
  for (Type type : operands.getTypes())
    constraints.emplace_back(ptx::constraintOf(type));
  return inlineAssembly(*this, result, text, constraints, operands, false);
}

Ints Function::ordered(StringRef text, int results, ValueRange operands) {
  SmallVector<std::string> constraints(results, "=r");
  for (Type type : operands.getTypes())
    constraints.emplace_back(ptx::constraintOf(type));
  Values inputs(operands);
  for (int i = 0; i < results; ++i) {
    constraints.push_back(std::to_string(i));
    inputs.push_back(i32(0));
  }
  constraints.emplace_back("~{memory}");
  Type type = results ? getI32Type() : Type();
  if (results > 1)
    type = LLVM::LLVMStructType::getLiteral(getContext(),
                                            SmallVector<Type>(results, type));
  Value all = inlineAssembly(*this, type, text, constraints, inputs, true);
  Ints words;
  for (int i = 0; i < results; ++i)
    words.emplace_back(
        *this, results > 1 ? LLVM::ExtractValueOp::create(*this, all, i) : all);
  return words;
}

} // namespace scalemm::quant
