// What the launcher must know about a kernel, read off its IR.

#include "compiler/emit/Cluster.h"
#include "compiler/passes/lower/Lowering.h"
#include "compiler/passes/lower/MapGeometry.h"
#include "compiler/problem/Hardware.h"

using namespace mlir;
using namespace scalemm::tile;

namespace scalemm {

static KernelParameter describe(Operation *op) {
  using Kind = KernelParameter::Kind;
  KernelBuilder b(op);
  auto parameter = dyn_cast<ParameterOp>(op);
  if (!parameter)
    return {.size = *b(op->getResult(0)).asExtent()};
  constexpr Kind kinds[] = {Kind::Scalar, Kind::Pointer, Kind::RowStride,
                            Kind::ColumnStride, Kind::GroupStride};
  return {.kind = kinds[unsigned(parameter.getKind())],
          .argument =
              *findName<Argument>(argumentNames, parameter.getArgument()),
          .offset = int64_t(parameter.getOffset())};
}

FailureOr<KernelSignature> signatureOf(KernelOp kernel) {
  KernelSignature signature;
  // Sizes of both widths are apart, since a parameter has one type.
  SmallVector<std::pair<KernelParameter, Type>, 0> known;
  auto add = [&](Operation *op, const KernelParameter &parameter) {
    std::pair key(parameter, op->getResult(0).getType());
    size_t index = llvm::find(known, key) - known.begin();
    if (index == known.size()) {
      known.push_back(key);
      signature.parameters.push_back(parameter);
    }
    signature.uses.emplace_back(op, index);
  };
  // Maps go first: they have the widest alignment.
  for (TensorMapOp map : kernel.getOps<TensorMapOp>()) {
    std::optional<KernelParameter> parameter = MapGeometry(map).parameter();
    if (!parameter)
      return map.emitOpError(
          "has a view that the launcher cannot work out; make it of a "
          "pointer, its own row stride, sizes and constants");
    add(map, *parameter);
  }
  // What only declarations use is the launcher's business.
  kernel.walk([&](Operation *op) {
    if (isa<ParameterOp, SizeOp>(op) &&
        !llvm::all_of(op->getUsers(),
                      llvm::IsaPred<ViewOp, WorkspaceOp, DenseWorkOp,
                                    GridWorkOp, CutsOp>))
      add(op, describe(op));
  });
  return signature;
}

LogicalResult addLaunch(KernelOp kernel, LaunchDescription &description) {
  FailureOr<KernelSignature> signature = signatureOf(kernel);
  if (failed(signature))
    return failure();
  KernelBuilder b(&kernel.getBody()->front());
  Cluster cluster(b);
  KernelLaunch launch = {.entry = kernel.getEntry().str(),
                         .parameters = signature->parameters,
                         .threads = kernel.getWarps() * hardware::warpThreads,
                         .clusterSize = cluster.size(),
                         .sharedBytes =
                             int(kernel.getSharedBytes().value_or(0))};
  if (kernel.getCtas())
    launch.rows = {*kernel.getCtas() / cluster.size()};

  bool known = true;
  auto count = [&](Value value, int64_t unit = 1) {
    std::optional<Extent> extent = b(value).asExtent();
    extent = extent ? extent->over(unit) : std::nullopt;
    known &= extent.has_value();
    return extent.value_or(Extent());
  };
  auto countTiles = [&](auto work) {
    launch.rows = count(work.getRows(), work.getTileRows() * cluster.rows);
    launch.columns =
        count(work.getColumns(), work.getTileColumns() * cluster.columns);
  };
  // A batch gets all the clusters that fit, since the device has its sizes.
  for (DenseWorkOp work : kernel.getOps<DenseWorkOp>())
    if (work.getBatch() == 1)
      countTiles(work);
  for (GridWorkOp work : kernel.getOps<GridWorkOp>()) {
    countTiles(work);
    launch.persistent = false;
    launch.leastClusters = work.getAlways();
    if (work.getWarps())
      launch.warps = count(work.getWarps());
  }
  for (WorkspaceOp op : kernel.getOps<WorkspaceOp>())
    description.workspace = {int64_t(op.getFixed()), count(op.getRows()),
                             count(op.getRowBytes()), int64_t(op.getLimit())};
  if (!known)
    return kernel.emitOpError(
        "has work or a workspace that the launcher cannot count; make "
        "them of sizes and constants");
  description.kernels.push_back(launch);
  return success();
}

} // namespace scalemm
