#include "compiler/passes/Function.h"

#include "compiler/emit/Instructions.h"
#include "compiler/problem/Function.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace scalemm {

const ElementFunction *intern(smm::FunctionOp function) {
  OwningOpRef<smm::FunctionOp> copy = function.clone();
  copy->setSymName(functionName);
  std::string text;
  llvm::raw_string_ostream out(text);
  copy->print(out, OpPrintingFlags().useLocalScope());
  return internFunction(text);
}

smm::FunctionOp functionOf(smm::GemmOp gemm) {
  if (!gemm.getFunction())
    return nullptr;
  return SymbolTable::lookupNearestSymbolFrom<smm::FunctionOp>(
      gemm, gemm.getFunctionAttr());
}

Value inlineFunction(KernelBuilder &b, smm::FunctionOp function, Value x) {
  OwningOpRef<smm::FunctionOp> copy = function.clone();
  // There is no library to call, so exp, tanh and the like become polynomials.
  RewritePatternSet patterns(b.getContext());
  populateMathPolynomialApproximationPatterns(patterns,
                                              [](StringRef) { return true; });
  // Whatever is left over fails later, with a diagnostic.
  (void)applyPatternsGreedily(*copy, std::move(patterns));

  Block *body = copy->getBody();
  IRMapping values;
  values.map(body->getArgument(0), x);
  for (Operation &op : body->without_terminator()) {
    if (auto assembly = dyn_cast<smm::AssemblyOp>(op))
      values.map(assembly.getResult(),
                 ptx::mapByAssembly(b, assembly.getText(),
                                    values.lookup(assembly.getInput())));
    else
      b.clone(op, values);
  }
  return values.lookup(body->getTerminator()->getOperand(0));
}

} // namespace scalemm
