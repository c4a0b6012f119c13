#include "runtime/layer/Steps.h"

#include "compiler/problem/Legality.h"
#include "runtime/Bindings.h"
#include "runtime/Contexts.h"
#include "runtime/cuda/Memory.h"
#include "llvm/Support/MathExtras.h"

namespace scalemm::layer {

Placed placeOf(const QuantizedTensor &tensor) {
  return {tensor.data().data(),
          {.data = tensor.scales().data(),
           .global = static_cast<float *>(tensor.globalScale().data())}};
}

Scratch::Scratch(const Workspace &given, size_t needed, Stream stream)
    : start(reinterpret_cast<uintptr_t>(given.data)) {
  orThrow(checkWorkspaceSize(given, needed));
  if (!given.data) {
    owned = orThrow(allocateOnStream(needed, stream));
    start = reinterpret_cast<uintptr_t>(owned.get());
  } else if (start % workspaceAlignment) {
    fail("the workspace is at {0:x}, but must be aligned to {1} bytes", start,
         workspaceAlignment);
  }
}

void *Scratch::take(size_t bytes) {
  size_t end = offset + llvm::alignTo(bytes, workspaceAlignment);
  return reinterpret_cast<void *>(start + std::exchange(offset, end));
}

Placed Scratch::take(const Operand &operand, int64_t rows, int64_t k) {
  OperandSize size = operandSize(operand, rows, k);
  Placed placed = {take(size.data), {take(size.scales)}};
  // A tile's scales for one K block are then neighbours.
  if (operand.scaling == Scaling::Block1x128) {
    placed.scales.rowStride = 1;
    placed.scales.kStride = rows;
  }
  if (operand.globalScale)
    placed.scales.global = static_cast<float *>(take(sizeof(float)));
  return placed;
}

Workspace Scratch::takeForGemm(size_t bytes) {
  return {bytes ? take(bytes) : nullptr, bytes};
}

void checkFloatType(DataType type, const char *name) {
  if (type != DataType::BF16 && type != DataType::F16 && type != DataType::F32)
    fail("{0} is an FP8 type, but must be BF16, F16 or F32", name);
}

void checkOnGpu(const Problem &problem, const char *step) {
  Arch arch = orThrow(currentArch());
  inStep(step, [&] { orThrow(checkProblem(problem, arch).takeError()); });
}

} // namespace scalemm::layer
