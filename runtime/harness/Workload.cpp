#include "runtime/harness/Workload.h"

#include "compiler/problem/Formats.h"
#include "compiler/problem/Groups.h"
#include "compiler/problem/Legality.h"
#include "runtime/formats/Scheme.h"
#include "runtime/harness/Routing.h"
#include "runtime/jit/Bucket.h"
#include "runtime/jit/Build.h"
#include "runtime/launch/Bindings.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using llvm::Expected;

namespace scalemm {

using number::formatOf;
using reference::Fill;
using reference::Format;
using reference::Owners;
using reference::perUnitOf;
using reference::View;

constexpr Format f32 = {8, 23};
/// Sets of tensors share stacks of weights beyond this size. Each set's routing
/// reads other parts of them.
constexpr int64_t expertBytesLimit = int64_t{8} << 30;

static Fill normal(double amplitude, float mean = 0, Owners owners = {}) {
  return {{}, 0, static_cast<float>(amplitude), /*scales=*/false, mean, owners};
}

static Fill positive(double amplitude, Owners owners = {}) {
  return {{}, 0, static_cast<float>(amplitude), /*scales=*/true, 0, owners};
}

static Format formatOf(DataType type) {
  if (isFp8(type))
    return formatOf(type == DataType::E4M3 ? Element::E4M3 : Element::E5M2);
  std::optional<Operand> wide = quant::asOperand(type);
  return wide ? formatOf(wide->element) : f32;
}

static Format formatOf(ScaleType type) {
  return type == ScaleType::E8M0   ? Format{8, 0}
         : type == ScaleType::E4M3 ? formatOf(Element::E4M3)
         : type == ScaleType::BF16 ? formatOf(Element::BF16)
         : type == ScaleType::F16  ? formatOf(Element::F16)
                                   : f32;
}

void *Workload::Tensor::pointer(int copy) const {
  DeviceAddress start = memory.onDevice().address();
  return reinterpret_cast<void *>(
      start ? start + offsetBytes + copy % copies * copyBytes : 0);
}

View Workload::Tensor::viewOf(int copy) const {
  View result = view;
  result.data += copy % copies * copyBytes;
  return result;
}

std::optional<int64_t> Workload::Tensor::groupStride() const {
  bool dense = view.rowStride == view.columns * view.grainsEach() &&
               view.matrixStride == view.rows * view.rowStride;
  if (!stacked || !view.data || view.swizzled || dense)
    return std::nullopt;
  return view.matrixStride / perUnitOf(view.format);
}

reference::ScaledOperand Workload::Side::scaled(const Operand &operand,
                                                const Operand &other,
                                                int copy) const {
  ScaleBlock block = scaleBlock(operand.scaling);
  return {elements.viewOf(copy),
          scales.viewOf(copy),
          globalScale.viewOf(copy),
          block.rows ? block.rows : extentLimit,
          block.k ? block.k : extentLimit,
          zeroPoints.viewOf(copy),
          isInteger(operand) && block.k && isWide(other)
              ? formatOf(other.element)
              : Format()};
}

llvm::Error Workload::allocate(Tensor &tensor, std::optional<Argument> like,
                               Format format, int64_t rows, int64_t columns,
                               Storage storage, bool swizzled) {
  int bits = reference::grainBits(format);
  int perUnit = perUnitOf(format);
  int64_t padding = storage.padding * perUnit;
  View &view = tensor.view;
  view = {nullptr, format, rows, columns, 0, 0, swizzled};
  view.rowStride = columns * view.grainsEach() + padding;
  view.columnStride = perUnit * view.grainsEach();
  if (storage.columnMajor) {
    view.rowStride = perUnit;
    view.columnStride = rows * perUnit + padding;
  }
  tensor.stacked = like && isStacked(test.problem, *like);
  if (rows == 0 || columns == 0)
    return llvm::Error::success();
  if (tensor.stacked && !storage.shared) {
    view.matrixStride =
        storage.gap * perUnit + (swizzled ? view.span()
                                 : storage.columnMajor
                                     ? columns / perUnit * view.columnStride
                                     : rows * view.rowStride);
    view.matrices = test.problem.groups;
  }

  int64_t bytes = view.span() * bits / 8;
  tensor.offsetBytes = storage.offset * perUnit * bits / 8;
  // Every copy is as well aligned as an allocation.
  tensor.copyBytes = llvm::alignTo(bytes, 1024);
  tensor.copies = copies;
  if (tensor.stacked && like == Argument::B)
    tensor.copies = std::clamp<int64_t>(expertBytesLimit / bytes, 1, copies);
  SCALEMM_ASSIGN(tensor.memory, JobBuffer::allocate(harness->device(),
                                                    tensor.offsetBytes + bytes +
                                                        (tensor.copies - 1) *
                                                            tensor.copyBytes));
  view.data = tensor.memory.forJobs() + tensor.offsetBytes;
  return llvm::Error::success();
}

llvm::Error Workload::fill(Tensor &tensor, Fill job) {
  job.seed = reference::mix(reference::mix(test.seed) + ++fills);
  Owners owners = job.owners;
  for (int copy = 0; copy < tensor.copies && tensor.view.data; ++copy) {
    job.view = tensor.viewOf(copy);
    // The other sets have offsets of their own.
    job.owners = copy == copies - 1 ? owners : Owners();
    SCALEMM_TRY(harness->run(job));
  }
  return tensor.memory.publish();
}

/// Puts `values` where both the device and jobs see them.
static llvm::Error upload(Device &device, JobBuffer &memory, int64_t offset,
                          llvm::ArrayRef<int32_t> values) {
  if (values.empty())
    return llvm::Error::success();
  SCALEMM_TRY(device.upload(memory.onDevice().address() + offset, values.data(),
                            values.size() * sizeof(int32_t)));
  return memory.fetch();
}

llvm::Error Workload::createOffsets() {
  if (test.offsets.empty())
    return llvm::Error::success();
  Device &device = harness->device();
  SCALEMM_TRY(allocate(offsets, {}, f32, 1, std::ssize(test.offsets)));
  int64_t inUse = extentInUse(test);
  for (int copy = 0; copy < copies; ++copy)
    SCALEMM_TRY(upload(
        device, offsets.memory, copy * offsets.copyBytes,
        copy == copies - 1
            ? test.offsets
            : routeAtRandom(test, inUse, reference::mix(test.seed + copy))));

  std::vector<int32_t> owners = ownersOf(test);
  int64_t length = std::ssize(owners);
  Cut cut = cutOf(test.problem);
  // A cut K is followed by the owners of D's matrices. An empty group has none.
  for (int32_t group = 0; cut == Cut::K && group < test.problem.groups; ++group)
    owners.push_back(test.offsets[group] > (group ? test.offsets[group - 1] : 0)
                         ? group
                         : -1);
  SCALEMM_ASSIGN(ownerTable,
                 JobBuffer::allocate(device, owners.size() * sizeof(int32_t)));
  SCALEMM_TRY(upload(device, ownerTable, 0, owners));
  const auto *table = reinterpret_cast<const int *>(ownerTable.forJobs());
  if (cut == Cut::K) {
    aOwners = bOwners = {table, 0, 0, 1};
    dOwners = {table + length, 1, 0, 0};
  } else if (cut == Cut::N) {
    bOwners = {table, 0, 1, 0};
    dOwners = {table, 0, 0, 1};
  } else {
    aOwners = dOwners = {table, test.m, 1, 0};
  }
  return llvm::Error::success();
}

/// Those of the scales that each cover such a block of `elements`.
static Owners scaleOwners(Owners elements, int64_t rows, int64_t k) {
  // A scale that spans the cut serves several groups.
  if (elements.columnStride ? k == 0 : rows != 1)
    return {};
  elements.columnStride *= k;
  return elements;
}

/// The data is what a quantiser makes of normal values, because a GPU's power
/// draw, and so its speed, depends on the bits. Magnitudes differ from block to
/// block, so that a misplaced scale shows. What no group reads stays poison.
llvm::Error Workload::createSide(bool isA) {
  Side &side = isA ? a : b;
  const Operand &operand = isA ? test.problem.a : test.problem.b;
  int64_t rows = isA ? test.m : test.problem.n;
  Owners owners = isA ? aOwners : bOwners;
  int64_t k = test.problem.k;
  ScaleBlock block = scaleBlock(operand);
  ScaleShape shape = scaleShape(operand.scaling, rows, k);
  Format format = formatOf(operand.element);
  double blockSize =
      static_cast<double>(block.rows ? block.rows : rows + 1) *
      static_cast<double>(block.k ? block.k : std::max<int64_t>(k, 2));
  // About the largest of that many normal values maps to the format's largest.
  float middle = isInteger(operand) ? usualZeroPoint : 0;
  double gain = (format.decode(format.largestCode()) - middle) /
                std::sqrt(2 * std::log(blockSize));
  if (isWide(operand))
    gain = 1;
  // Beside a global scale, block scales use the top of their range.
  double lift = operand.globalScale ? 200 * gain : 1;

  Storage elements = isA ? test.a : test.b;
  if (operand.order == Order::MNMajor) {
    elements.columnMajor = true;
    elements.padding += llvm::alignTo(rows, tensorMapAlignment) - rows;
  }
  SCALEMM_TRY(allocate(side.elements, isA ? Argument::A : Argument::B, format,
                       rows, k, elements));
  SCALEMM_TRY(fill(side.elements, normal(gain, middle, owners)));
  if (operand.zeroPoints) {
    SCALEMM_TRY(allocate(side.zeroPoints, Argument::BZero, Format{0, 8},
                         shape.rows, shape.columns, test.bZero));
    SCALEMM_TRY(fill(side.zeroPoints, normal(2, middle)));
  }
  SCALEMM_TRY(allocate(side.scales, isA ? Argument::AScale : Argument::BScale,
                       formatOf(block.type), shape.rows, shape.columns,
                       isA ? test.aScale : test.bScale,
                       operand.scaleLayout == ScaleLayout::Swizzled));
  // A shared matrix has the rows of every group.
  bool shared = side.scales.stacked && !side.scales.view.matrixStride;
  SCALEMM_TRY(fill(
      side.scales,
      positive(lift / gain,
               shared ? Owners() : scaleOwners(owners, block.rows, block.k))));
  SCALEMM_TRY(allocate(
      side.globalScale, isA ? Argument::AGlobalScale : Argument::BGlobalScale,
      f32, operand.globalPerRow ? rows : operand.globalScale, 1));
  return fill(side.globalScale,
              positive(1 / lift, scaleOwners(owners, operand.globalPerRow, 0)));
}

llvm::Error Workload::createOutput() {
  const Problem &problem = test.problem;
  const std::optional<Operand> &operand = problem.quantizedOutput;
  int64_t columns = outputColumns(problem);
  SCALEMM_TRY(
      allocate(d, Argument::D,
               operand ? formatOf(operand->element) : formatOf(problem.output),
               test.m, columns, test.d));
  if (!operand)
    return llvm::Error::success();
  ScaleShape shape = scaleShape(operand->scaling, test.m, columns);
  SCALEMM_TRY(allocate(dScales, Argument::DScale,
                       formatOf(scaleBlock(*operand).type), shape.rows,
                       shape.columns, test.dScale,
                       operand->scaleLayout == ScaleLayout::Swizzled));
  SCALEMM_TRY(allocate(dGlobalScale, {}, f32, operand->globalScale, 1));
  // Most block scales are then within their range, and a few reach its top.
  double usual =
      std::abs(test.alpha) * std::sqrt(std::max<double>(problem.k, 1));
  return fill(dGlobalScale,
              positive(std::pow(usual, problem.n / columns) / 200));
}

llvm::Error Workload::createEpilogue() {
  const Problem &problem = test.problem;
  // As large as the product, so that neither hides the other.
  double amplitude = std::sqrt(std::max<double>(problem.k, 1));
  // A gate squares it, which f16 must hold.
  if (isGated(problem))
    amplitude *= std::abs(test.alpha);
  if (test.beta != 0) {
    if (!test.inPlace)
      SCALEMM_TRY(allocate(c, Argument::C, formatOf(*problem.c), test.m,
                           problem.n, test.c));
    SCALEMM_TRY(fill(test.inPlace ? d : c, normal(amplitude, 0, dOwners)));
  }
  if (problem.bias) {
    SCALEMM_TRY(allocate(bias, Argument::Bias, formatOf(*problem.bias), 1,
                         problem.n, test.bias));
    SCALEMM_TRY(fill(bias, normal(amplitude)));
  }
  SCALEMM_TRY(allocate(resultScale, {}, f32, problem.resultScale, 1));
  SCALEMM_TRY(fill(resultScale, positive(4)));
  SCALEMM_TRY(allocate(deviceAlpha, {}, f32, problem.deviceAlpha, 1));
  return fill(deviceAlpha, positive(1));
}

Expected<Workload> Workload::create(Harness &harness, const Case &test,
                                    WorkloadOptions options) {
  const Problem &problem = test.problem;
  if (problem.function)
    return makeError("the reference cannot run a user's function");
  Workload workload(harness, test, options.copies);
  SCALEMM_TRY(workload.createOffsets());
  SCALEMM_TRY(workload.createSide(/*isA=*/true));
  SCALEMM_TRY(workload.createSide(/*isA=*/false));
  SCALEMM_TRY(workload.createOutput());
  SCALEMM_TRY(workload.createEpilogue());
  if (options.withWorkspace) {
    // Enough for either operand, as a schedule that is asked for may choose.
    SCALEMM_ASSIGN(size_t bytes, workspaceFor(withRoundedM(problem),
                                              harness.device().info().arch,
                                              std::max(test.m, problem.n)));
    SCALEMM_ASSIGN(workload.workspace,
                   Buffer::allocate(harness.device(), bytes));
    SCALEMM_TRY(workload.workspace.fill(reference::poison));
  }
  SCALEMM_TRY(workload.expect(options.budget));
  return workload;
}

Arguments Workload::arguments(int copy) const {
  auto matrix = [&](const Tensor &tensor,
                    Order order = Order::KMajor) -> Matrix<const void *> {
    const View &view = tensor.view;
    int64_t stride =
        order == Order::KMajor ? view.rowStride : view.columnStride;
    return {tensor.pointer(copy), stride / perUnitOf(view.format),
            tensor.groupStride()};
  };
  auto scales = [&](const Side &side) {
    const View &view = side.scales.view;
    Scales result = {
        .data = side.scales.pointer(copy),
        .global = static_cast<const float *>(side.globalScale.pointer(copy))};
    result.zeroPoints = matrix(side.zeroPoints);
    if (!view.swizzled && view.columns) {
      result.rowStride = view.rowStride;
      result.kStride = view.columnStride;
    }
    result.groupStride = side.scales.groupStride();
    return result;
  };
  ScaleBuffer written = {.data = dScales.pointer(copy),
                         .global =
                             static_cast<float *>(dGlobalScale.pointer(copy))};
  if (written.data && !dScales.view.swizzled && !dScales.stacked) {
    written.rowStride = dScales.view.rowStride;
    written.kStride = dScales.view.columnStride;
  }
  return {.m = test.m,
          .a = matrix(a.elements, test.problem.a.order),
          .aScales = scales(a),
          .b = matrix(b.elements, test.problem.b.order),
          .bScales = scales(b),
          .d = {d.pointer(copy), matrix(d).rowStride, d.groupStride()},
          .c = test.beta != 0 ? matrix(test.inPlace ? d : c)
                              : Matrix<const void *>(),
          .bias = bias.pointer(copy),
          .alpha = test.alpha,
          .deviceAlpha = static_cast<const float *>(deviceAlpha.pointer(copy)),
          .beta = test.beta,
          .resultScale = static_cast<const float *>(resultScale.pointer(copy)),
          .workspace = {workspace.pointer(), workspace.size()},
          .offsets = static_cast<const int32_t *>(offsets.pointer(copy)),
          .dScales = written};
}

llvm::Error Workload::expand() {
  for (auto [side, operand] :
       {std::pair{&a, test.problem.a}, {&b, test.problem.b}}) {
    Tensor &to = side->expanded;
    SCALEMM_TRY(allocate(to, {}, formatOf(DataType::BF16),
                         side->elements.view.rows, test.problem.k));
    for (int copy = 0; copy < copies; ++copy)
      SCALEMM_TRY(harness->run(
          reference::Expand{side->scaled(operand, operand), to.viewOf(copy)}));
    SCALEMM_TRY(to.memory.publish());
  }
  return harness->device().synchronize();
}

Arguments Workload::expandedArguments(int copy) const {
  Arguments result = arguments(copy);
  result.a = {a.expanded.pointer(copy)};
  result.b = {b.expanded.pointer(copy)};
  result.aScales = result.bScales = {};
  return result;
}

llvm::Error Workload::clearOutput() const {
  SCALEMM_TRY(dScales.memory.onDevice().fill(reference::poison));
  return d.memory.onDevice().fill(reference::poison);
}

} // namespace scalemm
