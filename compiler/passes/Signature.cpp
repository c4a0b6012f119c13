// What the launcher must know about a kernel, read off its IR.

#include "compiler/passes/Gemm.h"
#include "compiler/passes/Passes.h"
#include "compiler/schedule/Workspace.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {
namespace {

using Kind = KernelParameter::Kind;

KernelParameter describe(ParameterOp op) {
  constexpr Kind kinds[] = {Kind::M,         Kind::Scalar,       Kind::Pointer,
                            Kind::RowStride, Kind::ColumnStride, Kind::Phase};
  return {kinds[unsigned(op.getKind())], *parseArgument(op.getArgument()), {}};
}

KernelParameter describe(TensorMapOp op) {
  TensorMapRule rule;
  rule.type = op.getBits() == 4    ? MapType::U4Padded
              : op.getBits() == 8  ? MapType::U8
              : op.getBits() == 16 ? MapType::U16
                                   : MapType::U32;
  for (int64_t extent : op.getExtents())
    rule.extents.push_back(extent < 0 ? Extent{.mDivisor = -extent}
                                      : Extent{.fixed = extent});
  rule.strides = op.getStrides();
  rule.box = op.getBox();
  rule.swizzleBytes = op.getSwizzle();
  return {Kind::TensorMap, *parseArgument(op.getArgument()), rule};
}

} // namespace

KernelSignature signatureOf(KernelOp kernel) {
  KernelSignature signature;
  auto add = [&](auto op) {
    KernelParameter parameter = describe(op);
    auto &known = signature.parameters;
    size_t index = llvm::find(known, parameter) - known.begin();
    if (index == known.size())
      known.push_back(std::move(parameter));
    signature.uses.emplace_back(op, index);
  };
  // Maps go first: they have the widest alignment.
  kernel.walk([&](TensorMapOp op) { add(op); });
  kernel.walk([&](ParameterOp op) { add(op); });
  return signature;
}

LaunchDescription describeLaunch(KernelOp kernel, const Plan &plan,
                                 const LaunchDescription &previous) {
  const Schedule &s = plan.schedule;
  int64_t alongM = s.rows * s.clusterRows,
          alongN = s.columns * s.clusterColumns;
  if (s.swap)
    std::swap(alongM, alongN);
  LaunchDescription launch = {
      .entry = kernel.getGemm().str(),
      .parameters = signatureOf(kernel).parameters,
      .threads = plan.threads(),
      .clusterSize = plan.clusterSize(),
      .sharedBytes = int(*kernel.getSharedBytes()),
      .mTiles = {.mDivisor = alongM},
      .nTiles = llvm::divideCeilSigned(plan.problem.n, alongN)};
  if (s.expand) {
    launch.workspaceRows = plan.columns.extent;
    launch.workspaceRowBytes = expandedRowBytes(plan.problem);
    launch.largestM = s.swap ? expandedRowLimit(plan.problem) : 0;
  }
  if (gemmOf(kernel).getStep() == foldedStep) {
    FoldLayout layout(plan.problem);
    for (auto [data, scale, offset] :
         {std::tuple{Argument::A, Argument::AScale, layout.startOfA},
          {Argument::B, Argument::BScale, FoldLayout::flagBytes}}) {
      launch.views.push_back({data, offset, layout.rowBytes});
      launch.views.push_back({scale, offset + plan.problem.k, layout.rowBytes});
    }
    launch.before = {previous};
    launch.workspaceFixedBytes = layout.startOfA;
    launch.workspaceRows = {.mDivisor = 1};
    launch.workspaceRowBytes = layout.rowBytes;
    launch.largestM = layout.rowLimit;
  }
  return launch;
}

} // namespace scalemm
