// Which problems run on which target, and how.

#ifndef SCALEMM_COMPILER_PROBLEM_LEGALITY_H
#define SCALEMM_COMPILER_PROBLEM_LEGALITY_H

#include "dialects/smm/Site.h"
#include "scalemm/Problem.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <utility>

namespace scalemm {

/// Where each operand's scale is applied.
struct Placement {
  Site a;
  Site b;
  /// Only a 16-bit MMA can take one of the operands' elements.
  bool widens = false;

  /// The MMA multiplies 16-bit values, to which the operands are decoded.
  bool decodes() const {
    return widens || a == Site::Operand || b == Site::Operand;
  }
};

/// The one decision on which pairs run where. A refusal names the nearest pair
/// that works.
llvm::Expected<Placement> placeScales(const Operand &a, const Operand &b,
                                      Arch arch);

/// `placeScales`, plus the rules on sizes and options.
llvm::Expected<Placement> checkProblem(const Problem &problem, Arch arch);

/// The eight pairs that PyTorch knows. The first five have f32 scales.
llvm::ArrayRef<std::pair<Operand, Operand>> standardPairs();

/// Every element and scaling that either operand may have, with plain scales.
llvm::ArrayRef<Operand> operandKinds();
/// What A may be besides: bf16 and f16.
llvm::ArrayRef<Operand> wideKinds();
/// What B may be besides: int4.
llvm::ArrayRef<Operand> integerKinds();
/// `operandKinds` and the one, or the other.
llvm::ArrayRef<Operand> activationKinds();
llvm::ArrayRef<Operand> weightKinds();

/// Whether the operand's fields go together. `name` labels the error.
llvm::Error checkOptions(const Operand &operand, llvm::StringRef name);

/// M, N and K are below this, so that tile coordinates fit in 32 bits.
constexpr int64_t extentLimit = (int64_t{1} << 31) - 4096;

constexpr int64_t workspaceLimit = 128 << 20;

/// The values of K that share a problem's kernel.
struct KRange {
  /// Where K varies and is not cut, it is a multiple of this.
  static constexpr int64_t step = 128;

  int64_t least;
  /// The one that the schedule is chosen for.
  int64_t planned;
  int64_t most;

  bool varies() const { return least != most; }
};
KRange rangeOfK(const Problem &problem);

/// For an extent that is given at launch, and may be 0.
llvm::Error checkExtent(llvm::StringRef name, int64_t value);

} // namespace scalemm

#endif // SCALEMM_COMPILER_PROBLEM_LEGALITY_H
