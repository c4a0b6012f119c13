#include "compiler/emit/Descriptor.h"
#include "compiler/emit/Instructions.h"
#include "compiler/emit/Types.h"
#include "compiler/target/Steps.h"
#include "compiler/target/sm120/Operands.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace scalemm::tile;
using namespace scalemm::mmasync;

namespace scalemm {
namespace {

using namespace hardware;

constexpr int sumRegisters = 4;
/// The MX scale that is 1.
constexpr int unitScale = 127;

using Scales = DenseMap<Value, ScaleRegisters>;

bool isPacked(BufferType type) {
  return type.getBits() < 8 && type.getLayout() != Layout::Padded;
}

int stepsOf(MmaOp op) {
  Type type = op.getLhs().getType();
  auto buffer = dyn_cast<BufferType>(type);
  return buffer ? buffer.getRowBytes() / mmaRowBytes
                : cast<FragmentType>(type).getRegisters() / stripRegisters;
}

LogicalResult checkForm(MmaOp op, const Capabilities &target) {
  auto sums = dyn_cast<FragmentType>(op.getInto().getType());
  bool scaled = !op.getScales().empty();
  if (!sums || sums.getStripRows() != stripRows || op.getShift() ||
      op.getIsShort() ||
      llvm::any_of(op.getScales().getTypes(), llvm::IsaPred<BufferType>))
    return op.emitOpError(
        "is no mma.sync, which sums into a fragment with strips of 16 rows, "
        "and takes scales from tile.load, neither shifted nor short");
  BufferType rhs = op.getRhs().getType();
  for (Type element : {lhsElementOf(op), rhs.getElement()}) {
    unsigned bits = element.getIntOrFloatBitWidth();
    if (!elementOf(element) || element.isInteger() ||
        ((scaled || bits < 8) && !target.blockScales) ||
        (scaled ? bits == 16 : isPacked(rhs)))
      return op.emitOpError()
             << "multiplies " << element
             << (target.blockScales
                     ? ", but mma.sync takes bf16 or f16 only without scales, "
                       "packed FP4 only with them, and FP8"
                     : ", but this target takes bf16, f16 or FP8, and no "
                       "scales");
  }
  return checkOperands(op);
}

/// GeForce runs FP8 at half its rate unless the MMA has block scales, so it
/// gets scales of 1.
bool takesScales(MmaOp op, const Capabilities &target) {
  return target.blockScales && op.getRhs().getType().getBits() < 16;
}

/// Its operands are the sums, both sides' registers, and then any scales.
std::string instruction(MmaOp op, bool scaled) {
  BufferType rhs = op.getRhs().getType();
  int depth = mmaRowBytes * rhs.getColumns() / rhs.getRowBytes();
  int next = 0;
  auto take = [&](int count) {
    return ptx::operandList(std::exchange(next, next + count), count);
  };
  std::string sums = take(sumRegisters), rows = take(stripRegisters),
              columns = take(unitRegisters);
  StringRef kind, scaleType, noSelectors = "{0, 0}";
  std::string scales;
  if (scaled) {
    auto load = op.getScales().empty()
                    ? nullptr
                    : op.getScales()[0].getDefiningOp<LoadOp>();
    bool nv =
        load && isa<Float8E4M3FNType>(load.getBuffer().getType().getElement());
    kind = !isPacked(rhs) ? ".kind::mxf8f6f4.block_scale.scale_vec::1X"
           : nv           ? ".kind::mxf4nvf4.block_scale.scale_vec::4X"
                          : ".kind::mxf4nvf4.block_scale.scale_vec::2X";
    scaleType = nv ? ".ue4m3" : ".ue8m0";
    scales = llvm::formatv(", {{${0}}, {1}, {{${2}}, {1}", next, noSelectors,
                           next + 1);
  }
  return llvm::formatv("mma.sync.aligned.m16n8k{0}.row.col{1}.f32.{2}.{3}.f32"
                       "{4} {5}, {6}, {7}, {5}{8};",
                       depth, kind, toString(*elementOf(lhsElementOf(op))),
                       toString(*elementOf(rhs.getElement())), scaleType, sums,
                       rows, columns, scales);
}

void lower(KernelBuilder &b, MmaOp op, const Scales &scales) {
  FragmentLayout layout(op.getInto());
  ptx::Values decoded;
  std::optional<MatrixReader> lhs;
  if (isa<BufferType>(op.getLhs().getType()))
    lhs.emplace(b, op.getLhs(), op.getLhsSlot(),
                layout.warpStart(b, Axis::Rows) + op.getRow());
  else
    decoded = b.read(op.getLhs());
  MatrixReader rhs(b, op.getRhs(), op.getRhsSlot(),
                   layout.warpStart(b, Axis::Columns) + op.getColumn());
  BufferType type = op.getRhs().getType();
  int skipped = op.getK() * type.getRowBytes() / type.getColumns();

  bool scaled = takesScales(op, targetOf(b.kernel()));
  auto scaleOf = [&](int side, int step, int index) -> Value {
    if (op.getScales().empty())
      return b.i32(unitScale);
    return scales.at(op.getScales()[side])[step][index];
  };
  std::string text = instruction(op, scaled);
  ptx::Values sums = b.read(op.getInto());
  if (b(op.getAccumulate()).asConstant() != 1)
    for (Value &sum : sums)
      sum = b.choose(b(op.getAccumulate()), sum, b.f32(0));

  for (int step = 0; step < stepsOf(op); ++step) {
    ptx::Values rows = lhs ? lhs->strips(layout.warpHeight(), step)
                           : ptx::Values(ArrayRef(decoded).slice(
                                 step * stripRegisters, stripRegisters));
    ptx::Values columns =
        rhs.units(layout.warpWidth(), skipped / mmaRowBytes + step);
    for (int unit = 0; unit < layout.warpWidth() / unitColumns; ++unit)
      for (int strip = 0; strip < layout.strips(); ++strip) {
        ptx::Values inputs(
            ArrayRef(rows).slice(strip * stripRegisters, stripRegisters));
        llvm::append_range(inputs, ArrayRef(columns).slice(unit * unitRegisters,
                                                           unitRegisters));
        if (scaled)
          inputs.append({scaleOf(0, step, strip), scaleOf(1, step, unit)});
        MutableArrayRef<Value> own = MutableArrayRef(sums).slice(
            layout.firstRegister(strip, unit * unitColumns), sumRegisters);
        llvm::copy(ptx::updateRegisters(b, text, own, inputs), own.begin());
      }
  }
  b.write(op.getInto(), sums);
}

/// ptxas may signal before the MMAs that use a stage's loads, and a signal can
/// overtake loads. The fence orders them before the copy engine's next write.
void fenceReads(KernelOp kernel) {
  llvm::SetVector<Operation *> firsts;
  for (ReleaseOp release : findAll<ReleaseOp>(kernel)) {
    if (release.getSignal() == Signal::Mma)
      release.setSignal(Signal::Warp);
    if (llvm::none_of(release.getSlot().getUsers(),
                      llvm::IsaPred<MmaOp, ReadRowsOp, LoadOp>))
      continue;
    // Releases in a row share one.
    Operation *first = release;
    while (isa_and_nonnull<ReleaseOp>(first->getPrevNode()))
      first = first->getPrevNode();
    firsts.insert(first);
  }
  for (Operation *first : firsts) {
    KernelBuilder b(first);
    ptx::fenceAsyncProxy(b);
  }
}

} // namespace

LogicalResult lowerToMmaSync(KernelOp kernel) {
  Scales scales;
  for (MmaOp op : findAll<MmaOp>(kernel)) {
    if (failed(checkForm(op, targetOf(kernel))))
      return failure();
    for (Value vector : op.getScales())
      if (!scales.contains(vector)) {
        auto load = vector.getDefiningOp<LoadOp>();
        KernelBuilder b(load);
        scales[vector] = loadScales(b, load, stepsOf(op));
      }
  }
  fenceReads(kernel);
  lowerEach<MmaOp>(kernel,
                   [&](KernelBuilder &b, MmaOp op) { lower(b, op, scales); });
  for (Value vector : llvm::make_first_range(scales))
    vector.getDefiningOp()->erase();
  lowerAll<AwaitOp, AwaitEarlierOp>(kernel,
                                    [](KernelBuilder &, Operation *) {});
  return success();
}

} // namespace scalemm
