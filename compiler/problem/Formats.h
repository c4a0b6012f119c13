// Names, sizes and shapes of the formats in a problem.

#ifndef SCALEMM_COMPILER_PROBLEM_FORMATS_H
#define SCALEMM_COMPILER_PROBLEM_FORMATS_H

#include "scalemm/Problem.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace scalemm {

enum class ScaleType { F32, E8M0, E4M3, BF16, F16 };

/// The block of elements that one scale covers. 0 means the whole axis.
struct ScaleBlock {
  int64_t rows;
  int64_t k;
  ScaleType type;

  bool operator==(const ScaleBlock &) const = default;
};

llvm::ArrayRef<Element> allElements();
llvm::ArrayRef<DataType> allDataTypes();
llvm::ArrayRef<Arch> allArchs();
/// Their names, as "sm_90a, sm_100a or sm_103a".
std::string listArchs();

ScaleBlock scaleBlock(Scaling scaling);
/// With the type that this operand's scales have.
ScaleBlock scaleBlock(const Operand &operand);
llvm::ArrayRef<Scaling> allScalings();
/// Its scales are one byte each: MX or NV.
bool hasNarrowScales(const Operand &operand);

int elementBits(Element element);
/// It is bf16 or f16, which the tensor core reads with no scale.
inline bool isWide(const Operand &operand) {
  return elementBits(operand.element) == 16;
}
inline bool isInteger(const Operand &operand) {
  return operand.element == Element::Int4;
}
/// The zero point of Int4 where none is stored.
constexpr int usualZeroPoint = 8;
/// Its number in the instruction descriptor of an 8-bit or 16-bit tcgen05 MMA.
int mmaCodeOf(Element element);
bool isFp8(DataType type);
int byteSize(DataType type);
int byteSize(ScaleType type);

inline bool isGated(const Problem &problem) {
  return problem.gate.layout != GateLayout::None;
}
/// Of D.
inline int64_t outputColumns(const Problem &problem) {
  return isGated(problem) ? problem.n / 2 : problem.n;
}
int outputBits(const Problem &problem);

llvm::StringRef mlirNameOf(Element element);
llvm::StringRef mlirNameOf(DataType type);
llvm::StringRef mlirNameOf(ScaleType type);

/// The plain scale matrix of an operand with `rows` rows.
struct ScaleShape {
  int64_t rows;
  int64_t columns;
};
ScaleShape scaleShape(Scaling scaling, int64_t rows, int64_t k);

/// The swizzled layout is made of chunks of 128 rows by 4 scales.
namespace chunk {
constexpr int64_t rows = 128;
constexpr int64_t scales = 4;
constexpr int64_t bytes = rows * scales;

/// Where a row's scales start. `Int` may also be a value in a kernel.
template <typename Int>
Int rowOffset(Int row) {
  return row % 32 * 16 + row / 32 * scales;
}
} // namespace chunk

/// The size of `shape` in the swizzled layout, padding included.
int64_t swizzledBytes(ScaleShape shape);
/// Where the swizzled layout keeps entry (row, column) of `shape`.
int64_t swizzledOffset(ScaleShape shape, int64_t row, int64_t column);

llvm::StringRef toString(Arch arch);
llvm::StringRef toString(Element element);
llvm::StringRef toString(Scaling scaling);
llvm::StringRef toString(ScaleType type);
llvm::StringRef toString(DataType type);
llvm::StringRef toString(Activation activation);
llvm::StringRef toString(Grouping grouping);
llvm::StringRef toString(GateLayout layout);
/// ELEMENT:SCALING, or bf16 or f16 alone, as `parseOperand` reads it.
std::string toString(const Operand &operand);
/// The same, with its layout, its order and the rest of its fields.
std::string inFull(const Operand &operand);
/// One line with every field that changes a kernel, so without `expectedM`.
std::string toString(const Problem &problem);

// These ignore letter case and also take PyTorch's names.
llvm::Expected<Arch> parseArch(llvm::StringRef text);
llvm::Expected<DataType> parseDataType(llvm::StringRef text);
llvm::Expected<Activation> parseActivation(llvm::StringRef text);
llvm::Expected<Grouping> parseGrouping(llvm::StringRef text);
llvm::Expected<GateLayout> parseGateLayout(llvm::StringRef text);
llvm::Expected<ScaleLayout> parseScaleLayout(llvm::StringRef text);
/// ELEMENT:SCALING, or bf16, f16, mxfp8, mxfp6, mxfp4 or nvfp4.
llvm::Expected<Operand> parseOperand(llvm::StringRef text);

} // namespace scalemm

#endif // SCALEMM_COMPILER_PROBLEM_FORMATS_H
