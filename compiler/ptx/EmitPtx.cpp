#include "compiler/ptx/Backend.h"

#include "compiler/problem/Error.h"
#include "compiler/problem/Formats.h"
#include "compiler/problem/Targets.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Pass.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar.h"
#include "llvm/Transforms/Utils.h"

#include <mutex>

using namespace llvm;

namespace scalemm {
namespace {

void initialiseTarget() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  // 32-bit shared pointers have no switch but this one. Our LLVM is linked
  // privately, so no other user sees it.
  if (cl::Option *option = cl::getRegisteredOptions().lookup("nvptx-short-ptr"))
    option->addOccurrence(0, option->ArgStr, "true");
}

/// LLVM's own handler ends the process on an error.
void keepError(const DiagnosticInfo *diagnostic, void *errors) {
  if (diagnostic->getSeverity() != DS_Error)
    return;
  raw_string_ostream out(*static_cast<std::string *>(errors));
  DiagnosticPrinterRawOStream printer(out << "\n");
  diagnostic->print(printer);
}

} // namespace

Expected<std::string> emitPtx(mlir::Operation *source, Arch arch) {
  static std::once_flag initialised;
  std::call_once(initialised, initialiseTarget);

  Triple triple("nvptx64-nvidia-cuda");
  std::string problem;
  const llvm::Target *target = TargetRegistry::lookupTarget(triple, problem);
  if (!target)
    return makeError("LLVM has no NVPTX back end: {0}", problem);
  std::unique_ptr<TargetMachine> machine(
      target->createTargetMachine(triple, toString(siliconOf(arch)), "+ptx90",
                                  TargetOptions(), std::nullopt));

  std::string errors;
  LLVMContext context;
  context.setDiagnosticHandlerCallBack(keepError, &errors);
  context.setDiscardValueNames(true);
  std::unique_ptr<Module> module =
      mlir::translateModuleToLLVMIR(source, context, "scalemm");
  if (!module)
    return makeError("the module could not be translated to LLVM IR");
  module->setTargetTriple(triple);
  module->setDataLayout(machine->createDataLayout());

  // The passes emit the code that they want, and ptxas optimises again, so a
  // full -O3 pipeline would cost time and gain nothing.
  legacy::PassManager passes;
  passes.add(createPromoteMemoryToRegisterPass());
  passes.add(createEarlyCSEPass());
  passes.add(createLICMPass());
  SmallString<0> text;
  raw_svector_ostream out(text);
  if (machine->addPassesToEmitFile(passes, out, nullptr,
                                   CodeGenFileType::AssemblyFile))
    return makeError("LLVM's NVPTX back end cannot write PTX");
  passes.run(*module);
  if (!errors.empty())
    return makeError("LLVM could not write PTX:{0}", errors);
  return std::string(text);
}

} // namespace scalemm
