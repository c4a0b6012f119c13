// The smm dialect: what to compute.

#ifndef SCALEMM_DIALECTS_SMM_SMM_H
#define SCALEMM_DIALECTS_SMM_SMM_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"

#include "dialects/smm/SmmDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/smm/SmmAttrs.h.inc"

#define GET_OP_CLASSES
#include "dialects/smm/SmmOps.h.inc"

#endif // SCALEMM_DIALECTS_SMM_SMM_H
