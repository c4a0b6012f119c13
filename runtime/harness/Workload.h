// A case's tensors on a device, and the means to judge a result.
//
//   Workload workload = *Workload::create(harness, test);
//   launcher.launch(workload.arguments());
//   workload.verify();

#ifndef SCALEMM_RUNTIME_HARNESS_WORKLOAD_H
#define SCALEMM_RUNTIME_HARNESS_WORKLOAD_H

#include "dialects/smm/Argument.h"
#include "runtime/harness/Case.h"
#include "runtime/harness/Harness.h"
#include "scalemm/scalemm.h"

namespace scalemm {

struct WorkloadOptions {
  /// Sets of equal tensors at different addresses, to defeat the L2 cache. Of
  /// a case's offsets, only the last set has the given ones and can be
  /// verified. The others are routed at random.
  int copies = 1;
  /// The reference's products. Past this, it computes a sample of the outputs.
  int64_t budget = int64_t{1} << 33;
  /// Launches get a workspace, and so never take one from the pool.
  bool withWorkspace = false;
};

class Workload {
public:
  /// Buffers end with their tensors' last bytes, and padding is poison. The
  /// harness must outlive the workload.
  static llvm::Expected<Workload> create(Harness &harness, const Case &test,
                                         WorkloadOptions options = {});

  Arguments arguments(int copy = 0) const;

  /// Adds A's and B's real values as dense bf16, without any global scale.
  llvm::Error expand();
  /// The same arguments, with those in place of A and B.
  Arguments expandedArguments(int copy = 0) const;

  /// Makes D poison again. Not for a case in which C is D.
  llvm::Error clearOutput() const;

  /// The largest error, in tolerances. Fails if that is above `slack`, if an
  /// output is not finite, or if D's padding or an output of no group is not
  /// what it must be.
  llvm::Expected<double> verify(int copy = 0, double slack = 1);

private:
  struct Tensor {
    JobBuffer memory;
    /// Of the first copy, for jobs.
    reference::View view = {};
    int64_t offsetBytes = 0;
    int64_t copyBytes = 0;
    /// Sets of tensors take these in turn.
    int copies = 1;
    bool stacked = false;

    void *pointer(int copy) const;
    reference::View viewOf(int copy) const;
    /// For `Arguments`, which leave it out if the stack is dense.
    std::optional<int64_t> groupStride() const;
  };
  struct Side {
    Tensor elements, scales, globalScale, zeroPoints, expanded;

    reference::ScaledOperand scaled(const Operand &operand,
                                    const Operand &other, int copy = 0) const;
  };

  Workload(Harness &harness, const Case &test, int copies)
      : harness(&harness), test(test), copies(copies) {}

  /// The tensor is a stack if the problem has `like` as one.
  llvm::Error allocate(Tensor &tensor, std::optional<Argument> like,
                       reference::Format format, int64_t rows, int64_t columns,
                       Storage storage = {}, bool swizzled = false);
  llvm::Error fill(Tensor &tensor, reference::Fill job);
  llvm::Error createOffsets();
  llvm::Error createSide(bool isA);
  llvm::Error createOutput();
  llvm::Error createEpilogue();
  llvm::Error expect(int64_t budget);
  llvm::Expected<reference::Tally> tallyOf(reference::Compare job);
  llvm::Expected<double> compare(reference::Compare job);

  Harness *harness;
  Case test;
  int copies;
  uint64_t fills = 0;
  Side a, b;
  Tensor c, d, dScales, dGlobalScale, bias, deviceAlpha, resultScale, offsets;
  /// Of `ownersOf`, and what it says of A, B and D.
  JobBuffer ownerTable;
  reference::Owners aOwners = {}, bOwners = {}, dOwners = {};
  reference::Sampling sampling = {};
  Buffer workspace;
  JobBuffer expectations;
  JobBuffer tallyMemory;
};

} // namespace scalemm

#endif // SCALEMM_RUNTIME_HARNESS_WORKLOAD_H
