#include "compiler/quantize/Function.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace scalemm::quant {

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
  ptx::awaitPredecessor(*this);
  ptx::launchDependents(*this);
}

Int Function::get(Parameter parameter, bool transposed) {
  return (*this)(entry->getArgument(indexOf(parameter, transposed)));
}

} // namespace scalemm::quant
