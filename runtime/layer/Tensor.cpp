#include "scalemm/Tensor.h"

#include "compiler/problem/Formats.h"
#include "runtime/api/Contexts.h"
#include "runtime/formats/Layout.h"
#include "runtime/formats/Scheme.h"
#include "runtime/support/Throw.h"
#include "scalemm/Quantize.h"

namespace scalemm {

struct QuantizedTensor::Impl {
  Operand operand;
  int64_t rows;
  int64_t k;
  Bytes data;
  Bytes scales;
  Bytes globalScale;
  Bytes zeroPoints;
};

static size_t globalScaleBytes(const Operand &operand) {
  if (operand.globalPerRow)
    fail("the operand has a global scale for each row, which a "
         "QuantizedTensor does not hold; clear globalPerRow");
  return operand.globalScale ? sizeof(float) : 0;
}

static std::string describe(const QuantizedTensor &tensor) {
  const Operand &operand = tensor.operand();
  return llvm::formatv(
      "a {0} x {1} {2} tensor{3}{4}{5}", tensor.rows(), tensor.k(),
      toString(operand), operand.order == Order::MNMajor ? ", MN-major" : "",
      operand.scaleLayout == ScaleLayout::Swizzled ? ", swizzled" : "",
      operand.globalScale  ? ", with a global scale"
      : operand.zeroPoints ? ", with zero points"
                           : "");
}

/// A part that is absent is nowhere else.
static bool isIn(MemoryKind kind, const Bytes &part) {
  return part.size() == 0 || part.kind() == kind;
}

static bool isIn(MemoryKind kind, const QuantizedTensor &tensor) {
  return tensor.data().kind() == kind && isIn(kind, tensor.scales()) &&
         isIn(kind, tensor.globalScale()) && isIn(kind, tensor.zeroPoints());
}

static bool isIn(MemoryKind kind, const Layer &layer) {
  return isIn(kind, layer.weight) && isIn(kind, layer.bias) &&
         isIn(kind, layer.inputScale);
}

static QuantizedTensor copyTo(MemoryKind kind, const QuantizedTensor &tensor,
                              Stream stream) {
  return {tensor.operand(),
          tensor.rows(),
          tensor.k(),
          tensor.data().copyTo(kind, stream),
          tensor.scales().copyTo(kind, stream),
          tensor.globalScale().copyTo(kind, stream),
          tensor.zeroPoints().copyTo(kind, stream)};
}

/// As `operand`, if only the layout of its scales differs. The new scales are
/// in host memory, and the other parts are shared.
static QuantizedTensor laidOutAs(const Operand &operand,
                                 const QuantizedTensor &tensor, Stream stream) {
  Operand own = tensor.operand();
  if (std::exchange(own.scaleLayout, operand.scaleLayout) ==
          operand.scaleLayout ||
      own != operand)
    return tensor;
  Bytes given = tensor.scales().copyTo(MemoryKind::Host, stream);
  std::string other =
      quant::inOtherLayout(tensor.operand(), tensor.rows(), tensor.k(),
                           {static_cast<char *>(given.data()), given.size()});
  Bytes scales(other.size(), MemoryKind::Host);
  llvm::copy(other, static_cast<char *>(scales.data()));
  return {operand,       tensor.rows(), tensor.k(),
          tensor.data(), scales,        tensor.globalScale()};
}

static Layer copyTo(MemoryKind kind, const Layer &layer, Stream stream) {
  Operand operand = layer.weight.operand();
  // On a GPU that scalemm cannot use, `Linear` says so.
  if (std::optional<Arch> arch = llvm::expectedToOptional(currentArch()))
    operand = quant::suitedTo(*arch, operand);
  return {copyTo(kind, laidOutAs(operand, layer.weight, stream), stream),
          layer.bias.copyTo(kind, stream),
          layer.biasType,
          layer.inputScale.copyTo(kind, stream),
          layer.input,
          layer.inputOrder};
}

QuantizedTensor::QuantizedTensor(const Operand &operand, int64_t rows,
                                 int64_t k, MemoryKind kind)
    : QuantizedTensor(operand, rows, k,
                      Bytes(operandSize(operand, rows, k).data, kind),
                      Bytes(operandSize(operand, rows, k).scales, kind),
                      Bytes(globalScaleBytes(operand), kind),
                      Bytes(quant::zeroPointBytes(operand, rows, k), kind)) {}

QuantizedTensor::QuantizedTensor(const Operand &operand, int64_t rows,
                                 int64_t k, Bytes data, Bytes scales,
                                 Bytes globalScale)
    : QuantizedTensor(operand, rows, k, std::move(data), std::move(scales),
                      std::move(globalScale), {}) {}

QuantizedTensor::QuantizedTensor(const Operand &operand, int64_t rows,
                                 int64_t k, Bytes data, Bytes scales,
                                 Bytes globalScale, Bytes zeroPoints)
    : impl(std::make_shared<Impl>(
          Impl{operand, rows, k, std::move(data), std::move(scales),
               std::move(globalScale), std::move(zeroPoints)})) {
  auto check = [&](const char *name, const Bytes &part, size_t expected) {
    if (part.size() != expected)
      fail("{0} has {1} bytes, but needs {2} for {3}", name, part.size(),
           expected, describe(*this));
  };
  OperandSize size = operandSize(operand, rows, k);
  check("data", impl->data, size.data);
  check("scales", impl->scales, size.scales);
  check("globalScale", impl->globalScale, globalScaleBytes(operand));
  check("zeroPoints", impl->zeroPoints,
        quant::zeroPointBytes(operand, rows, k));
}

const Operand &QuantizedTensor::operand() const { return impl->operand; }
int64_t QuantizedTensor::rows() const { return impl->rows; }
int64_t QuantizedTensor::k() const { return impl->k; }
const Bytes &QuantizedTensor::data() const { return impl->data; }
const Bytes &QuantizedTensor::scales() const { return impl->scales; }
const Bytes &QuantizedTensor::globalScale() const { return impl->globalScale; }
const Bytes &QuantizedTensor::zeroPoints() const { return impl->zeroPoints; }

bool QuantizedTensor::isPinned() const {
  return isIn(MemoryKind::Pinned, *this);
}
bool QuantizedTensor::isOnDevice() const {
  return isIn(MemoryKind::Device, *this);
}
QuantizedTensor QuantizedTensor::pin(Stream stream) const {
  return copyTo(MemoryKind::Pinned, *this, stream);
}
QuantizedTensor QuantizedTensor::upload(Stream stream) const {
  return copyTo(MemoryKind::Device, *this, stream);
}
QuantizedTensor QuantizedTensor::download(Stream stream) const {
  return copyTo(MemoryKind::Host, *this, stream);
}

void QuantizedTensor::copyFrom(const QuantizedTensor &source,
                               Stream stream) const {
  QuantizedTensor alike = laidOutAs(operand(), source, stream);
  if (alike.operand() != operand() || source.rows() != rows() ||
      source.k() != k())
    fail("cannot copy {0} into {1}; they must be alike", describe(source),
         describe(*this));
  data().copyFrom(source.data(), stream);
  scales().copyFrom(alike.scales(), stream);
  globalScale().copyFrom(source.globalScale(), stream);
  zeroPoints().copyFrom(source.zeroPoints(), stream);
}

bool Layer::isPinned() const { return isIn(MemoryKind::Pinned, *this); }
bool Layer::isOnDevice() const { return isIn(MemoryKind::Device, *this); }
Layer Layer::pin(Stream stream) const {
  return copyTo(MemoryKind::Pinned, *this, stream);
}
Layer Layer::upload(Stream stream) const {
  return copyTo(MemoryKind::Device, *this, stream);
}

void Layer::copyFrom(const Layer &source, Stream stream) const {
  auto extras = [](const Layer &layer) {
    return llvm::formatv(
               "{0} bytes of {1}bias and {2} of input scale", layer.bias.size(),
               layer.bias.size() ? toString(layer.biasType).str() + " " : "",
               layer.inputScale.size())
        .str();
  };
  if (extras(source) != extras(*this))
    fail("cannot copy a layer with {0} into one with {1}; they must be alike",
         extras(source), extras(*this));
  auto scaled = [](const Layer &layer) {
    return toString(
        layer.input.value_or(quant::usualInput(layer.weight.operand(), true)));
  };
  if (inputScale.size() &&
      toString(source.weight.operand()) == toString(weight.operand()) &&
      scaled(source) != scaled(*this))
    fail("cannot copy an input scale for {0} into one for {1}", scaled(source),
         scaled(*this));
  if (source.inputOrder != inputOrder)
    fail("cannot copy a layer into one whose inputOrder differs");
  weight.copyFrom(source.weight, stream);
  bias.copyFrom(source.bias, stream);
  inputScale.copyFrom(source.inputScale, stream);
}

} // namespace scalemm
