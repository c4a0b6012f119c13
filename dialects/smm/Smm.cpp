#include "dialects/smm/Smm.h"

#include "dialects/smm/Quantize.h"
#include "dialects/smm/Site.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "dialects/smm/SmmDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/smm/SmmAttrs.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/smm/SmmOps.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/smm/QuantizeOps.cpp.inc"

namespace scalemm::smm {

void SmmDialect::initialize() {
  addOperations<QuantizeOp, DequantizeOp, SwizzleOp, DispatchOp, CombineOp>();
  addAttributes<ScalingAttr>();
  addOperations<AssemblyOp, FunctionOp, YieldOp, GemmOp>();
}

static ParseResult parseBlock(AsmParser &parser, int64_t &rows, int64_t &k) {
  rows = k = 0;
  if (succeeded(parser.parseOptionalKeyword("tensor")))
    return success();
  if (succeeded(parser.parseOptionalKeyword("row"))) {
    rows = 1;
    return success();
  }
  SMLoc where = parser.getCurrentLocation();
  SmallVector<int64_t, 2> extents;
  if (parser.parseDimensionList(extents, /*allowDynamic=*/false,
                                /*withTrailingX=*/false))
    return failure();
  if (extents.size() != 2 || is_contained(extents, 0))
    return parser.emitError(where)
           << "expected 'tensor', 'row' or a block ROWSxK of two positive "
              "extents, as in 1x128";
  rows = extents[0];
  k = extents[1];
  return success();
}

Attribute ScalingAttr::parse(AsmParser &parser, Type) {
  SMLoc start = parser.getCurrentLocation();
  int64_t rows = 0, k = 0;
  Type scaleType = NoneType::get(parser.getContext());
  if (parser.parseLess())
    return {};
  if (failed(parser.parseOptionalKeyword("none")) &&
      (parseBlock(parser, rows, k) || parser.parseComma() ||
       parser.parseType(scaleType)))
    return {};

  bool swizzled = false, global = false, zeros = false, perRow = false;
  while (succeeded(parser.parseOptionalComma())) {
    SMLoc where = parser.getCurrentLocation();
    StringRef option;
    if (parser.parseKeyword(&option))
      return {};
    bool *flag = option == "swizzled"  ? &swizzled
                 : option == "global"  ? &global
                 : option == "zeros"   ? &zeros
                 : option == "per_row" ? &perRow
                                       : nullptr;
    if (!flag) {
      parser.emitError(where)
          << "unknown scaling option '" << option
          << "'; expected 'swizzled', 'global', 'per_row' or 'zeros'";
      return {};
    }
    *flag = true;
  }
  if (parser.parseGreater())
    return {};
  return parser.getChecked<ScalingAttr>(start, parser.getContext(), rows, k,
                                        scaleType, swizzled, global, zeros,
                                        perRow);
}

void ScalingAttr::print(AsmPrinter &printer) const {
  printer << '<';
  if (isa<NoneType>(getScaleType())) {
    printer << "none>";
    return;
  }
  if (getBlockK())
    printer << getBlockRows() << 'x' << getBlockK();
  else
    printer << (getBlockRows() ? "row" : "tensor");
  printer << ", " << getScaleType() << (getSwizzled() ? ", swizzled" : "")
          << (getGlobal() ? ", global" : "") << (getPerRow() ? ", per_row" : "")
          << (getZeros() ? ", zeros" : "") << '>';
}

LogicalResult ScalingAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  int64_t rows, int64_t k, Type scaleType,
                                  bool swizzled, bool global, bool zeros,
                                  bool perRow) {
  if (isa<NoneType>(scaleType))
    return rows || k || swizzled || global || zeros || perRow
               ? emitError() << "with no scales there are no blocks or "
                                "options; write #smm.scaling<none>"
               : success();
  if (!isa<Float32Type, BFloat16Type, Float16Type, Float8E8M0FNUType,
           Float8E4M3FNType>(scaleType))
    return emitError() << "scale type is " << scaleType
                       << ", but must be f32, bf16, f16, f8E8M0FNU or f8E4M3FN";
  if (swizzled && scaleType.getIntOrFloatBitWidth() > 8)
    return emitError() << scaleType
                       << " scales cannot be swizzled, because that layout "
                          "is made of one-byte scales";
  return success();
}

LogicalResult GemmOp::verify() {
  for (auto [side, element, site] :
       {std::tuple{"lhs", getLhsElement(), getLhsSite()},
        {"rhs", getRhsElement(), getRhsSite()}}) {
    if (!element.isSignlessInteger(4) &&
        (!isa<FloatType>(element) || element.getIntOrFloatBitWidth() > 16))
      return emitOpError() << side << " element type is " << element
                           << ", but must be i4 or a float of at most 16 bits, "
                              "such as f8E4M3FN";
    if (site && !parseSite(*site))
      return emitOpError()
             << side << "_site is '" << *site
             << "', but must be epilogue, promote, native, operand or none";
  }
  if (!getOutputScaling() &&
      !isa<BFloat16Type, Float16Type, Float32Type, Float8E4M3FNType,
           Float8E5M2Type>(getOutput()))
    return emitOpError() << "output type is " << getOutput()
                         << ", but must be bf16, f16, f32, f8E4M3FN or f8E5M2";
  for (auto [name, type] : {std::pair{"bias", getBias()}, {"c", getC()}})
    if (type && !isa<BFloat16Type, Float16Type, Float32Type>(*type))
      return emitOpError() << name << " type is " << *type
                           << ", but must be bf16, f16 or f32, because it has "
                              "no scale";
  for (auto [name, value] : {std::pair{"n", getNAttr()},
                             {"k", getKAttr()},
                             {"expected_m", getExpectedMAttr()}})
    if (value && value.getInt() < 1)
      return emitOpError() << name << " is " << value.getInt()
                           << ", but must be positive: an empty product needs "
                              "no kernel";
  if (getStep() && getStep() != "fallback" && getStep() != "folded")
    return emitOpError() << "step is '" << *getStep()
                         << "', but must be fallback or folded";
  // A misspelt option would otherwise be dropped without a word.
  for (NamedAttribute attribute : (*this)->getDiscardableAttrs())
    if (!attribute.getName().strref().contains('.'))
      return emitOpError()
             << "has unknown attribute " << attribute.getName()
             << "; expected device_alpha, expected_m, fast_accum, "
                "gate_limit, gate_offset, gate_slope, result_scale, schedule "
                "or varying_k";
  return success();
}

} // namespace scalemm::smm
