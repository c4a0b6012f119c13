#ifndef SCALEMM_TOOLS_SCALEMM_RUN_INPUTS_H
#define SCALEMM_TOOLS_SCALEMM_RUN_INPUTS_H

#include "dialects/smm/Argument.h"
#include "runtime/formats/Safetensors.h"

namespace scalemm::cli {

/// Checks a file's tensors, and completes the problem from them.
class Inputs {
public:
  Inputs(const StoredTensors &tensors, const Problem &stated,
         bool groupingIsNamed)
      : problem(stated), tensors(tensors), groupingIsNamed(groupingIsNamed) {}

  llvm::Error read(bool hasBeta);

  Problem problem;
  int64_t m = 0;
  /// What to upload.
  std::map<Argument, llvm::StringRef> bytes;

private:
  const StoredTensor *find(Argument argument) const;
  llvm::Expected<const StoredTensor *> require(Argument argument) const;
  /// The matrices that a tensor holds: G for a stack, and else 1.
  int64_t depthOf(Argument argument) const;
  /// Whether the tensor holds that many matrices, of this shape.
  bool fits(Argument argument, const StoredTensor &tensor, int64_t rows,
            int64_t columns) const;
  /// As in "[4, 2, 3]".
  std::string shapeText(Argument argument, int64_t rows, int64_t columns) const;
  llvm::Error readGrouping();
  llvm::Error readOffsets();
  llvm::Error readElements(Argument argument, const Operand &operand,
                           int64_t &rows, int64_t &k);
  llvm::Error readScales(Argument argument, Operand &operand, int64_t rows);
  llvm::Error readZeroPoints();
  llvm::Error readF32(Argument argument, const StoredTensor &tensor);
  llvm::Error readGlobalScale(Argument argument, Operand &operand,
                              int64_t rows);
  llvm::Error readScalar(Argument argument, bool &present);
  llvm::Error readAddend(Argument argument, int64_t rows,
                         std::optional<DataType> &type);

  const StoredTensors &tensors;
  bool groupingIsNamed;
  std::map<Argument, std::string> widened;
};

} // namespace scalemm::cli

#endif // SCALEMM_TOOLS_SCALEMM_RUN_INPUTS_H
