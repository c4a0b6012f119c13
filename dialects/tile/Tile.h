// The tile dialect: how a kernel is put together.

#ifndef SCALEMM_DIALECTS_TILE_TILE_H
#define SCALEMM_DIALECTS_TILE_TILE_H

#include "dialects/tile/Layout.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/tile/TileDialect.h.inc"
#include "dialects/tile/TileEnums.h.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/tile/TileTypes.h.inc"

#define GET_OP_CLASSES
#include "dialects/tile/TileOps.h.inc"

namespace scalemm::tile {

/// The view or the map that a value is, or is a window of.
template <typename Op>
Op declarationOf(mlir::Value value) {
  auto window = value.getDefiningOp<WindowOp>();
  return (window ? window.getWhole() : value).getDefiningOp<Op>();
}

} // namespace scalemm::tile

#endif // SCALEMM_DIALECTS_TILE_TILE_H
