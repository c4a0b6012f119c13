// What the verifiers share. They say what makes tile IR valid on any target.
// What one target lacks is reported when the IR is lowered for it.

#ifndef SCALEMM_DIALECTS_TILE_RULES_H
#define SCALEMM_DIALECTS_TILE_RULES_H

#include "dialects/tile/Tile.h"
#include "llvm/ADT/StringExtras.h"

namespace scalemm::tile {

using namespace mlir;
using enum Layout;
using llvm::is_contained;

/// Reports the first of an op's rules that does not hold.
class Rules {
public:
  explicit Rules(Operation *op) : op(op) {}
  operator LogicalResult() const { return success(held); }

  template <typename Found>
  Rules &need(bool holds, StringRef name, const Found &found,
              const Twine &expected) {
    if (held && !holds)
      op->emitOpError() << name << " is " << found << ", but must be "
                        << expected;
    held &= holds;
    return *this;
  }

  Rules &arguments(TypeRange expected, StringRef meaning) {
    TypeRange found = op->getRegion(0).getArgumentTypes();
    if (held && found != expected) {
      op->emitOpError() << "region takes (" << found << "), but must take ("
                        << expected << "): " << meaning;
      held = false;
    }
    return *this;
  }

  Rules &takesElement() {
    for (Operation &step : op->getRegion(0).getOps())
      need(!step.getNumRegions() || isa<ApplyOp>(step), "an op in its region",
           step.getName(), "one with no region; use arith.select");
    return arguments(Builder(op).getF32Type(), "one element");
  }

  /// The op's threads are a role with this many warps.
  Rules &warps(int expected) {
    auto role = op->getParentOfType<RoleOp>();
    int found = role.getWarps() / role.getTeams();
    return need(found == expected, "the number of warps", found,
                Twine(expected));
  }

  Rules &vector(BufferType type) {
    return need(type.getLayout() == Plain && type.getElement().isF32() &&
                    type.getColumns() == 1,
                "the buffer", type, "one plain column of f32");
  }

  Rules &wordPerWarp(BufferType type) {
    int warps = op->getParentOfType<KernelOp>().getWarps();
    return need(type.getLayout() == Plain && type.getRowBytes() == 4 &&
                    type.getRows() >= warps,
                "the scratch buffer", type, "a plain word for each warp");
  }

  Rules &rowMajor(StringRef name, ViewType type, bool fits,
                  const Twine &expected) {
    return need(fits && type.getStorage() == Storage::RowMajor &&
                    !type.hasBlocks(),
                name, type, "row_major " + expected);
  }

  Rules &words(StringRef name, ViewType type) {
    return rowMajor(name, type, type.getElement().isInteger(32), "i32");
  }

  Rules &name(StringRef found, ArrayRef<StringLiteral> names) {
    return need(is_contained(names, found), "the name", found,
                "one of " + llvm::join(names, ", "));
  }

  Rules &square(BufferType type) {
    return warps(4).need(type.getLayout() == Square && type.getRows() == 128 &&
                             type.getColumns() == 128 && type.getBits() >= 16,
                         "the buffer", type,
                         "a square of 128x128 elements of 16 or 32 bits");
  }

  /// `staging` holds part of `view`, and `map` joins the two if there is one.
  Rules &staged(TypedValue<ViewType> view, TypedValue<BufferType> staging,
                Value map) {
    BufferType buffer = staging.getType();
    bool swizzled = view.getType().getStorage() == Storage::Swizzled;
    auto joins = map ? declarationOf<TensorMapOp>(map) : nullptr;
    return need(buffer.getLayout() == (swizzled ? Chunks : Boxes) &&
                    buffer.getBits() >= 8 &&
                    buffer.getElement() == view.getType().getElement(),
                "the buffer", buffer,
                "boxes of the view's elements, or chunks of its scales")
        .need(!joins ||
                  (joins.getView() == declarationOf<ViewOp>(view).getResult() &&
                   joins.getBuffer() == staging && !swizzled),
              "the map", "another's", "that of this view and these boxes");
  }

  Rules &code(Value value, ViewType view, bool max) {
    return need(view.getBits() == 32 ||
                    (!max && view.getBits() >= 8 && !value.getType().isF32()),
                "the view", view, "of 32 bits for an f32 or a max");
  }

private:
  Operation *op;
  bool held = true;
};

/// MX or NV scales of `element`s. Others have no exact bf16 product.
inline bool areNarrowScales(Type element, Type scale, int block) {
  if (isa<Float8E8M0FNUType>(scale))
    return block == 32;
  return isa<Float8E4M3FNType>(scale) && block == 16 &&
         isa<Float4E2M1FNType>(element);
}

} // namespace scalemm::tile

#endif // SCALEMM_DIALECTS_TILE_RULES_H
