#include "dialects/tile/Tile.h"

#include "dialects/smm/Argument.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using scalemm::tile::FragmentType;

// The fragment's type gives the number of results, so they are not spelt out.
static ParseResult parseRegisters(OpAsmParser &parser, Type fragment,
                                  SmallVectorImpl<Type> &types) {
  if (auto type = dyn_cast<FragmentType>(fragment))
    types.assign(type.getRegisters(), parser.getBuilder().getF32Type());
  return success();
}
static void printRegisters(OpAsmPrinter &, Operation *, Type, TypeRange) {}

static ParseResult parseDecoded(OpAsmParser &parser,
                                SmallVectorImpl<Type> &types) {
  types.assign(scalemm::tile::DecodeOp::registerCount,
               parser.getBuilder().getI32Type());
  return success();
}
static void printDecoded(OpAsmPrinter &, Operation *, TypeRange) {}

#include "dialects/tile/TileDialect.cpp.inc"
#include "dialects/tile/TileEnums.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/tile/TileTypes.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/tile/TileOps.cpp.inc"

namespace scalemm::tile {

void TileDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/tile/TileTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/tile/TileOps.cpp.inc"
      >();
}

LogicalResult FragmentType::verify(function_ref<InFlightDiagnostic()> emitError,
                                   int rows, int columns, int warpRows,
                                   int warpColumns) {
  if (std::min({rows, columns, warpRows, warpColumns}) < 1 ||
      rows % (16 * int64_t{warpRows}) || columns % (8 * int64_t{warpColumns}))
    return emitError() << warpRows << "x" << warpColumns
                       << " warps cannot hold " << rows << "x" << columns
                       << " values: each holds a multiple of 16x8";
  return success();
}

static LogicalResult verifyArguments(Operation *op, TypeRange expected,
                                     StringRef meaning) {
  TypeRange found = op->getRegion(0).getArgumentTypes();
  if (found == expected)
    return success();
  return op->emitOpError() << "region takes (" << found << "), but must take ("
                           << expected << "): " << meaning;
}

LogicalResult ForEachTileOp::verify() {
  Type i32 = Builder(*this).getI32Type();
  return verifyArguments(*this, {i32, i32}, "the first row and column");
}

LogicalResult ForEachKOp::verify() {
  Builder builder(*this);
  return verifyArguments(*this, {builder.getI32Type(), builder.getI1Type()},
                         "the block, and whether one came before it");
}

static LogicalResult verifyInTileLoop(Operation *op) {
  if (op->getParentOfType<ForEachTileOp>())
    return success();
  return op->emitOpError(
      "stands outside any tile.for_each_tile, but asks about the current tile");
}

LogicalResult TurnOp::verify() { return verifyInTileLoop(*this); }
LogicalResult MoreTilesOp::verify() { return verifyInTileLoop(*this); }

LogicalResult TakeTurnOp::verify() { return verifyInTileLoop(*this); }
LogicalResult PassTurnOp::verify() { return verifyInTileLoop(*this); }

LogicalResult RoleOp::verify() {
  if (!getTeams() || getWarps() % getTeams())
    return emitOpError() << "has " << getWarps() << " warps, which do not make "
                         << getTeams() << " equal teams";
  return success();
}

LogicalResult StoreOp::verify() {
  if (getMap() && !getStaging())
    return emitOpError("has a map but no staging buffer to copy from");
  return verifyArguments(*this, {Builder(*this).getF32Type()}, "one sum");
}

static LogicalResult verifyArgumentName(Operation *op, StringRef name) {
  if (parseArgument(name))
    return success();
  InFlightDiagnostic error = op->emitOpError() << "argument is '" << name
                                               << "', but must be one of ";
  interleaveComma(argumentNames, error);
  return error;
}

LogicalResult ParameterOp::verify() {
  return verifyArgumentName(*this, getArgument());
}

LogicalResult TensorMapOp::verify() {
  size_t rank = getExtents().size();
  if (getBox().size() != rank || getStrides().size() + 1 != rank)
    return emitOpError() << "has " << rank << " extents, " << getBox().size()
                         << " box extents and " << getStrides().size()
                         << " strides, but needs a box extent for each "
                            "dimension and a stride for all but the first";
  return verifyArgumentName(*this, getArgument());
}

LogicalResult BufferOp::verify() {
  if (!llvm::isPowerOf2_32(getAlign()) || getAlign() > 1024)
    return emitOpError() << "alignment is " << getAlign()
                         << ", but must be a power of two up to 1024, which is "
                            "that of shared memory itself";
  if (getOverlap() && getOverlap() >= getSize())
    return emitOpError() << "overlap is " << getOverlap()
                         << ", but must be less than the size, " << getSize()
                         << ", or its slots would be one";
  return success();
}

template <typename TakeOp, typename GiveOp>
static LogicalResult verifySlot(GiveOp op) {
  auto take = op.getSlot().template getDefiningOp<TakeOp>();
  if (take && take.getChannel() == op.getChannel())
    return success();
  return op.emitOpError() << "slot must come from a "
                          << TakeOp::getOperationName()
                          << " on the same channel";
}

LogicalResult CommitOp::verify() { return verifySlot<AcquireOp>(*this); }
LogicalResult ReleaseOp::verify() { return verifySlot<WaitOp>(*this); }

template <typename Op>
static LogicalResult verifyCoordinates(Op op) {
  auto map = op.getMap().template getDefiningOp<TensorMapOp>();
  if (map && map.getBox().size() == op.getCoordinates().size())
    return success();
  return op.emitOpError() << "has " << op.getCoordinates().size()
                          << " coordinates, and needs a tile.tensor_map of "
                             "that rank";
}

LogicalResult CopyOp::verify() { return verifyCoordinates(*this); }
LogicalResult PrefetchOp::verify() { return verifyCoordinates(*this); }

LogicalResult WriteOp::verify() {
  size_t registers = getFragment().getType().getRegisters();
  if (getValues().size() != registers)
    return emitOpError() << "writes " << getValues().size()
                         << " values, but each thread holds " << registers;
  return success();
}

LogicalResult DecodeOp::verify() {
  if (getHalf() > 1 || !getRows().getDefiningOp<ReadRowsOp>())
    return emitOpError("must take half 0 or 1 of a tile.read_rows");
  return success();
}

LogicalResult MmaOp::verify() {
  size_t scales = getScales().size(), position = getPosition().size();
  if ((scales != 0 && scales != 2) || position != scales)
    return emitOpError() << "has " << scales << " scale buffers and "
                         << position
                         << " position values, but needs two of each or none: "
                            "the tensor core scales both operands or neither";
  if (size_t count = getRegisters().size();
      count && (count != DecodeOp::registerCount ||
                !getRegisters().front().getDefiningOp<DecodeOp>()))
    return emitOpError() << "has " << count << " registers, but needs the "
                         << DecodeOp::registerCount << " of a tile.decode";
  return success();
}

} // namespace scalemm::tile
