#include "compiler/Compiler.h"

#include "compiler/passes/Function.h"
#include "compiler/passes/Gemm.h"
#include "compiler/passes/Pipeline.h"
#include "compiler/problem/Error.h"
#include "compiler/problem/Function.h"
#include "compiler/problem/Guard.h"
#include "compiler/problem/Source.h"
#include "compiler/ptx/Backend.h"
#include "compiler/quantize/Ops.h"
#include "compiler/quantize/Passes.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/VirtualFileSystem.h"

using namespace mlir;

namespace scalemm {
namespace {

/// A context for one call. It frees all that the call interned, and keeps
/// diagnostics for the error that the call returns.
class Compilation {
public:
  Compilation()
      : context(MLIRContext::Threading::DISABLED), stream(messages),
        handler(sources, &context, stream) {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadDialect<smm::SmmDialect>();
    context.printOpOnDiagnostic(false);
  }

  llvm::Error error() const {
    StringRef text = StringRef(messages).trim();
    text.consume_front("<unknown>:0: error: ");
    return llvm::createStringError(text);
  }

  OwningOpRef<ModuleOp> parse(StringRef source, StringRef name) {
    // Windows editors add a byte order mark.
    source.consume_front("\xEF\xBB\xBF");
    if (llvm::Error error = checkSource(source, name)) {
      stream << llvm::toString(std::move(error));
      return nullptr;
    }
    sources.AddNewSourceBuffer(
        llvm::MemoryBuffer::getMemBufferCopy(source, name), SMLoc());
    return parseSourceFile<ModuleOp>(sources, &context);
  }

  MLIRContext context;

private:
  /// With no files, since a diagnostic would read any that a `loc` names.
  llvm::SourceMgr sources{
      llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>()};
  std::string messages;
  llvm::raw_string_ostream stream;
  SourceMgrDiagnosticHandler handler;
};

llvm::Expected<Compiled> compileGemm(const Problem &problem, Target target,
                                     const Schedule &schedule, Stage stage) {
  if (llvm::Error error = checkProblem(problem, target.arch).takeError())
    return error;
  Compilation compilation;
  OpBuilder builder(&compilation.context);
  OwningOpRef<ModuleOp> module =
      problem.function ? compilation.parse(problem.function->text, functionName)
                       : ModuleOp::create(builder.getUnknownLoc());
  if (!module)
    return compilation.error();
  builder.setInsertionPointToEnd(module->getBody());
  createGemm(builder, problem).setSchedule(toString(schedule));

  Compiled compiled;
  PassManager manager(&compilation.context);
  // The lit tests verify each pass's output; here it would only cost time.
  manager.enableVerifier(false);
  addPasses(manager, target, stage, &compiled.launch);
  if (failed(manager.run(*module)))
    return compilation.error();
  if (stage != Stage::Ptx) {
    llvm::raw_string_ostream(compiled.text) << *module << "\n";
    return compiled;
  }
  if (llvm::Error error = emitPtx(*module, target.arch).moveInto(compiled.text))
    return error;
  return compiled;
}

llvm::Expected<std::string> compileJob(const quant::Job &job, Arch arch) {
  using namespace quant;
  if (llvm::Error error = checkJob(job))
    return error;
  Compilation compilation;
  OwningOpRef module = ModuleOp::create(UnknownLoc::get(&compilation.context));
  OpBuilder builder = OpBuilder::atBlockBegin(module->getBody());
  createOp(builder, job);
  PassManager manager(&compilation.context);
  manager.enableVerifier(false);
  manager.addPass(createSplitPass());
  manager.addPass(createLowerPass(arch));
  manager.addPass(createConvertToNvvmPass());
  if (failed(manager.run(*module)))
    return compilation.error();
  return emitPtx(*module, arch);
}

llvm::Expected<SourceGemm> readGemm(StringRef source, StringRef name) {
  Compilation compilation;
  OwningOpRef<ModuleOp> module = compilation.parse(source, name);
  if (!module)
    return compilation.error();
  auto &ops = module->getBody()->getOperations();
  auto gemms = module->getOps<smm::GemmOp>();
  if (gemms.empty() || ops.size() != ((*gemms.begin()).getFunction() ? 2 : 1))
    return makeError(
        "{0} holds {1} smm.gemm among {2} op(s), but must hold "
        "one smm.gemm, any function that it applies, and nothing else",
        name, llvm::range_size(gemms), ops.size());
  smm::GemmOp gemm = *gemms.begin();
  FailureOr<Problem> problem = problemOf(gemm);
  if (failed(problem))
    return compilation.error();
  if (smm::FunctionOp function = functionOf(gemm))
    problem->function = intern(function);
  SourceGemm result = {*problem, gemm.getSchedule().value_or("").str(), {}};
  if (gemm.getArch()) {
    result.arch.emplace();
    if (llvm::Error error = parseArch(*gemm.getArch()).moveInto(*result.arch))
      return error;
  }
  return result;
}

llvm::Expected<const ElementFunction *> readFunction(StringRef source,
                                                     StringRef name) {
  Compilation compilation;
  OwningOpRef<ModuleOp> module = compilation.parse(source, name);
  if (!module)
    return compilation.error();
  auto &ops = module->getBody()->getOperations();
  if (ops.size() != 1 || !isa<smm::FunctionOp>(ops.front()))
    return makeError("{0} holds {1} op(s), but must hold one smm.function and "
                     "nothing else",
                     name, ops.size());
  return intern(cast<smm::FunctionOp>(ops.front()));
}

} // namespace

llvm::Expected<Compiled> compile(const Problem &problem, Target target,
                                 const Schedule &schedule, Stage stage) {
  return guarded([&] { return compileGemm(problem, target, schedule, stage); });
}

llvm::Expected<std::string> quant::compile(const Job &job, Arch arch) {
  return guarded([&] { return compileJob(job, arch); });
}

llvm::Expected<SourceGemm> parseGemm(StringRef source, StringRef name) {
  return guarded([&] { return readGemm(source, name); });
}

llvm::Expected<const ElementFunction *> parseFunction(StringRef source,
                                                      StringRef name) {
  return guarded([&] { return readFunction(source, name); });
}

} // namespace scalemm
