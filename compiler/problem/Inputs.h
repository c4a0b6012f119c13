// The optional arguments that an epilogue reads from device memory. The plan,
// the kernel and the launcher's checks all follow this table.

#ifndef SCALEMM_COMPILER_PROBLEM_INPUTS_H
#define SCALEMM_COMPILER_PROBLEM_INPUTS_H

#include "dialects/smm/Argument.h"
#include "scalemm/Problem.h"

namespace scalemm {

struct EpilogueInput {
  /// In the order in which they apply. The activation follows the third.
  enum class Use { Scale, Factor, Addend, ResultFactor, OutputScale };

  Argument argument;
  Use use;
  /// What of D shares a value.
  enum class Sharing { All, Row, Column } sharing;
  /// The field of Problem that declares it, and its type if that is set.
  llvm::StringLiteral field;
  std::optional<DataType> (*typeIn)(const Problem &);

  Sharing sharingIn(const Problem &problem) const {
    const Operand &owner = sharing == Sharing::Row ? problem.a : problem.b;
    return use == Use::Scale && !owner.globalPerRow ? Sharing::All : sharing;
  }
};

constexpr std::optional<DataType> f32If(bool declared) {
  return declared ? std::optional(DataType::F32) : std::nullopt;
}

constexpr EpilogueInput epilogueInputs[] = {
    {Argument::AGlobalScale, EpilogueInput::Use::Scale,
     EpilogueInput::Sharing::Row, "a.globalScale",
     [](const Problem &problem) { return f32If(problem.a.globalScale); }},
    {Argument::BGlobalScale, EpilogueInput::Use::Scale,
     EpilogueInput::Sharing::Column, "b.globalScale",
     [](const Problem &problem) { return f32If(problem.b.globalScale); }},
    {Argument::DeviceAlpha, EpilogueInput::Use::Factor,
     EpilogueInput::Sharing::All, "deviceAlpha",
     [](const Problem &problem) { return f32If(problem.deviceAlpha); }},
    {Argument::Bias, EpilogueInput::Use::Addend, EpilogueInput::Sharing::Column,
     "bias", [](const Problem &problem) { return problem.bias; }},
    {Argument::ResultScale, EpilogueInput::Use::ResultFactor,
     EpilogueInput::Sharing::All, "resultScale",
     [](const Problem &problem) { return f32If(problem.resultScale); }},
    {Argument::DGlobalScale, EpilogueInput::Use::OutputScale,
     EpilogueInput::Sharing::All, "quantizedOutput->globalScale",
     [](const Problem &problem) {
       return f32If(problem.quantizedOutput &&
                    problem.quantizedOutput->globalScale);
     }}};

} // namespace scalemm

#endif // SCALEMM_COMPILER_PROBLEM_INPUTS_H
