#include "tools/scalemm/check/QuantizerCase.h"

#include "compiler/problem/Hardware.h"
#include "compiler/problem/Legality.h"
#include "runtime/device/Buffer.h"
#include "runtime/harness/Timer.h"
#include "runtime/quantize/Host.h"
#include "runtime/quantize/Kernels.h"
#include "tools/scalemm/common/Samples.h"
#include "llvm/ADT/APFloat.h"

#include <list>
#include <map>
#include <numeric>

using llvm::APFloat;
using llvm::Expected;
using llvm::StringRef;
using namespace scalemm::quant;

namespace scalemm::cli {
namespace {

constexpr DataType wideTypes[] = {DataType::BF16, DataType::F16, DataType::F32};
constexpr char poison = 0x5A;

/// Device memory, and what parts of it must hold in the end.
struct Watched {
  std::string name;
  Buffer buffer;
  std::vector<std::pair<int64_t, std::string>> parts;
};

float valueOf(const llvm::fltSemantics &format, uint32_t code) {
  APFloat value(format, llvm::APInt(APFloat::getSizeInBits(format), code));
  // Having no mantissa, e8m0's NaN would be converted to Inf.
  return value.isNaN() ? NAN : value.convertToFloat();
}

/// An oracle that shares no arithmetic with the kernels.
std::string dequantized(const Dequantization &job, const Quantized &operand,
                        int64_t rows, int64_t k) {
  const std::map<Element, const llvm::fltSemantics *> elements = {
      {Element::E4M3, &APFloat::Float8E4M3FN()},
      {Element::E5M2, &APFloat::Float8E5M2()},
      {Element::E2M3, &APFloat::Float6E2M3FN()},
      {Element::E3M2, &APFloat::Float6E3M2FN()},
      {Element::E2M1, &APFloat::Float4E2M1FN()}};
  const llvm::fltSemantics *scales[] = {&APFloat::IEEEsingle(),
                                        &APFloat::Float8E8M0FNU(),
                                        &APFloat::Float8E4M3FN()};
  const llvm::fltSemantics *outputs[] = {&APFloat::BFloat(),
                                         &APFloat::IEEEhalf(), scales[0]};
  auto field = [](StringRef bytes, int64_t index, int bits) {
    uint32_t word = 0;
    int shift = index * bits % 8;
    std::memcpy(&word, bytes.data() + index * bits / 8, (shift + bits + 7) / 8);
    return word >> shift & ~0U >> (32 - bits);
  };
  ScaleBlock block = scaleBlock(job.operand.scaling);
  ScaleShape shape = scaleShape(job.operand.scaling, rows, k);
  int size = byteSize(job.output);
  std::string result(rows * k * size, 0);
  for (int64_t at = 0; at < rows * k; ++at) {
    int64_t down = block.rows ? at / k / block.rows : 0;
    int64_t across = block.k ? at % k / block.k : 0;
    int64_t index = job.operand.scaleLayout == ScaleLayout::Swizzled
                        ? swizzledOffset(shape, down, across)
                        : down * shape.columns + across;
    float value =
        valueOf(*elements.at(job.operand.element),
                field(operand.data, at, elementBits(job.operand.element))) *
        valueOf(*scales[static_cast<int>(block.type)],
                field(operand.scales, index, 8 * byteSize(block.type)));
    if (job.operand.globalScale)
      value *= std::bit_cast<float>(field(operand.globalScale, 0, 32));
    APFloat rounded(value);
    bool lossy = false;
    rounded.convert(*outputs[static_cast<int>(job.output)],
                    APFloat::rmNearestTiesToEven, &lossy);
    uint32_t bits = rounded.isNaN() ? ~0U >> (33 - 8 * size)
                                    : rounded.bitcastToAPInt().getZExtValue();
    std::memcpy(&result[at * size], &bits, size);
  }
  return result;
}

class Runner {
public:
  Runner(QuantizerCase &test, Device &device, const Kernels &kernels)
      : test(test), device(device), kernels(kernels), random(test.seed) {}

  llvm::Error operator()(const Quantization &job);
  llvm::Error operator()(const Dequantization &job);
  llvm::Error operator()(Swizzle job);
  /// An expert layer's steps, which have no reference here.
  llvm::Error operator()(const auto &) {
    return makeError("the job is no quantiser");
  }

private:
  /// Around the edges of tiles, and now and then a long row.
  void chooseExtents(int64_t columnMultiple);
  Expected<void *> place(Watched watched, int64_t bytes, bool written);
  Expected<void *> placeDense(StringRef name, StringRef bytes, bool written);
  /// Pads the rows of `dense` at random. The stride counts `unit` bytes.
  Expected<Matrix<void *>> placeMatrix(StringRef name, StringRef dense,
                                       int64_t rows, int64_t alignment,
                                       bool written, int64_t unit = 1);
  llvm::Error placeOperand(const std::string &name, const Operand &operand,
                           const Quantized &bytes, int64_t rows, bool written,
                           Matrix<void *> *data, ScaleBuffer &scales);
  llvm::Error compare();

  QuantizerCase &test;
  Device &device;
  const Kernels &kernels;
  Samples random;
  std::list<Watched> memory;
};

void Runner::chooseExtents(int64_t columnMultiple) {
  int64_t most = device.info().simulated ? 280 : 700;
  auto extent = [&] {
    return random.oneIn(4) ? tileSide * random.between(1, 2)
                           : random.between(test.large ? 2 : 1, most);
  };
  test.rows = extent();
  test.columns = extent();
  const auto *job = std::get_if<Quantization>(&test.job);
  if (job && stepsOf(*job).front() == Step::CastRows && random.oneIn(2)) {
    test.rows = random.between(2, 5);
    test.columns = random.between(1, 70000);
  }
  test.columns = llvm::alignTo(test.columns, columnMultiple);
}

Expected<void *> Runner::place(Watched watched, int64_t bytes, bool written) {
  // The simulator catches an access past the end by itself.
  if (!device.info().simulated) {
    constexpr int64_t guard = 512;
    watched.parts.emplace_back(bytes, std::string(guard, poison));
    bytes += guard;
  }
  SCALEMM_ASSIGN(watched.buffer, Buffer::allocate(device, bytes));
  for (const auto &[offset, part] : watched.parts) {
    DeviceAddress to = watched.buffer.address() + offset;
    SCALEMM_TRY(written ? device.fill(to, poison, part.size())
                        : device.upload(to, part.data(), part.size()));
  }
  return memory.emplace_back(std::move(watched)).buffer.pointer();
}

Expected<void *> Runner::placeDense(StringRef name, StringRef bytes,
                                    bool written) {
  if (bytes.empty())
    return nullptr;
  return place({name.str(), {}, {{0, bytes.str()}}}, std::ssize(bytes),
               written);
}

Expected<Matrix<void *>> Runner::placeMatrix(StringRef name, StringRef dense,
                                             int64_t rows, int64_t alignment,
                                             bool written, int64_t unit) {
  int64_t rowBytes = std::ssize(dense) / rows;
  bool spread = test.large && rows > 1;
  int64_t least = spread ? (int64_t{9} << 29) / (rows - 1) : rowBytes;
  int64_t stride = llvm::alignTo(least, alignment);
  if (random.oneIn(2))
    stride += alignment * random.between(1, 3);

  Watched watched = {name.str(), {}, {{0, ""}}};
  for (int64_t row = 0; row < rows; ++row) {
    if (spread && row)
      watched.parts.emplace_back(row * stride, "");
    else
      watched.parts.back().second.resize(row * stride, poison);
    watched.parts.back().second += dense.substr(row * rowBytes, rowBytes);
  }
  SCALEMM_ASSIGN(void *data, place(std::move(watched),
                                   (rows - 1) * stride + rowBytes, written));
  if (stride == rowBytes)
    return Matrix<void *>{data};
  return Matrix<void *>{data, stride / unit};
}

llvm::Error Runner::placeOperand(const std::string &name,
                                 const Operand &operand, const Quantized &bytes,
                                 int64_t rows, bool written,
                                 Matrix<void *> *data, ScaleBuffer &scales) {
  if (data) {
    SCALEMM_ASSIGN(*data,
                   placeMatrix(name + "data", bytes.data, rows,
                               std::gcd(dataBytes(operand, 1, runLength), 16),
                               written));
  }
  SCALEMM_ASSIGN(void *global,
                 placeDense(name + "global scale", bytes.globalScale, written));
  scales.global = static_cast<float *>(global);
  if (operand.scaleLayout == ScaleLayout::Swizzled)
    return placeDense(name + "scales", bytes.scales, written)
        .moveInto(scales.data);

  int64_t unit = byteSize(scaleBlock(operand.scaling).type);
  int64_t down = scaleShape(operand.scaling, rows, 1).rows;
  int64_t across = std::ssize(bytes.scales) / unit / down;
  bool byColumn = across > 1 && random.oneIn(3);
  std::string stored = bytes.scales;
  for (int64_t at = 0; byColumn && at < down * across; ++at)
    std::copy_n(&bytes.scales[at * unit], unit,
                &stored[(at % across * down + at / across) * unit]);
  SCALEMM_ASSIGN(Matrix<void *> matrix,
                 placeMatrix(name + "scales", stored, byColumn ? across : down,
                             unit, written, unit));
  scales.data = matrix.data;
  scales.rowStride = byColumn ? 1 : matrix.rowStride;
  if (byColumn)
    scales.kStride = matrix.rowStride.value_or(down);
  return llvm::Error::success();
}

llvm::Error Runner::compare() {
  if (!device.info().simulated)
    SCALEMM_TRY(awaitStream(nullptr, test.timeout));
  for (const Watched &watched : memory) {
    for (const auto &[offset, part] : watched.parts) {
      std::string found(part.size(), 0);
      SCALEMM_TRY(device.download(
          found.data(), watched.buffer.address() + offset, part.size()));
      size_t at = std::ranges::mismatch(found, part).in1 - found.begin();
      if (at < part.size())
        return makeError("byte {0} of the {1} is {2:x}, but should be {3:x}",
                         offset + at, watched.name, +uint8_t(found[at]),
                         +uint8_t(part[at]));
    }
  }
  return llvm::Error::success();
}

llvm::Error Runner::operator()(const Quantization &job) {
  int64_t multiple = kMultiple(job.operand), size = byteSize(job.source);
  chooseExtents(job.axes == Axes::Columns ? 1 : multiple);
  int64_t rows = test.rows, columns = test.columns;
  std::string source = random.matrix(job.source, rows, columns);
  SCALEMM_ASSIGN(
      Matrix<void *> input,
      placeMatrix("source", source, rows, hardware::vectorBytes, false, size));
  QuantizeArguments arguments = {rows, columns, {input.data, input.rowStride}};
  Scheme scheme = {job.operand, job.rounding, false, job.squareBlocks,
                   job.powerOfTwo};
  if (job.staticScale) {
    std::string bytes = random.scaleBytes();
    std::memcpy(&scheme.staticScale.emplace(), bytes.data(), bytes.size());
    SCALEMM_ASSIGN(void *scale, placeDense("static scale", bytes, false));
    arguments.staticScale = static_cast<float *>(scale);
  }

  if (job.axes != Axes::Columns)
    SCALEMM_TRY(placeOperand(
        "", job.operand,
        quantizeOnHost({source, job.source, rows, columns}, scheme), rows, true,
        &arguments.data, arguments.scales));
  if (job.axes != Axes::Rows) {
    if (random.oneIn(2))
      arguments.paddedRows =
          llvm::alignTo(rows + random.between(0, 1) * tileSide, multiple);
    int64_t k = arguments.paddedRows.value_or(llvm::alignTo(rows, 32));
    source.resize(k * columns * size);
    scheme.transpose = true;
    bool noData = job.squareBlocks && job.axes == Axes::Both && random.oneIn(2);
    SCALEMM_TRY(placeOperand(
        "transposed ", job.operand,
        quantizeOnHost({source, job.source, columns, k}, scheme), columns, true,
        noData ? nullptr : &arguments.transposedData,
        arguments.transposedScales));
  }
  SCALEMM_TRY(kernels.launch<Quantization>(arguments));
  return compare();
}

llvm::Error Runner::operator()(const Dequantization &job) {
  chooseExtents(kMultiple(job.operand));
  int64_t rows = test.rows, k = test.columns;
  Quantized operand;
  operand.data = random.bytes(dataBytes(job.operand, rows, k));
  operand.scales = random.bytes(scaleBytes(job.operand, rows, k));
  if (job.operand.scaling == Scaling::Tensor)
    operand.scales = random.scaleBytes();
  if (job.operand.globalScale)
    operand.globalScale = random.scaleBytes();
  Matrix<void *> data;
  ScaleBuffer scales;
  SCALEMM_TRY(
      placeOperand("", job.operand, operand, rows, false, &data, scales));
  SCALEMM_ASSIGN(Matrix<void *> result,
                 placeMatrix("result", dequantized(job, operand, rows, k), rows,
                             hardware::vectorBytes, true,
                             byteSize(job.output)));
  SCALEMM_TRY(kernels.launch<Dequantization>(DequantizeArguments{
      rows, k, {data.data, data.rowStride}, scales, result}));
  return compare();
}

llvm::Error Runner::operator()(Swizzle job) {
  chooseExtents(1);
  ScaleShape shape = {test.rows, test.columns};
  std::string plain = random.bytes(shape.rows * shape.columns);
  std::string swizzled(swizzledBytes(shape), job.inverse ? poison : '\0');
  for (int64_t at = 0; at < std::ssize(plain); ++at)
    swizzled[swizzledOffset(shape, at / shape.columns, at % shape.columns)] =
        plain[at];
  SCALEMM_ASSIGN(
      Matrix<void *> matrix,
      placeMatrix("plain scales", plain, shape.rows, 1, job.inverse));
  SCALEMM_ASSIGN(void *chunks,
                 placeDense("swizzled scales", swizzled, !job.inverse));
  SCALEMM_TRY(kernels.launch<Swizzle>(SwizzleArguments{
      shape.rows, shape.columns, {matrix.data, matrix.rowStride}, chunks}));
  return compare();
}

} // namespace

std::vector<Job> allJobs() {
  std::vector<Job> jobs = {Swizzle{false}, Swizzle{true}};
  auto offer = [&](const Job &job) {
    if (!llvm::errorToBool(checkJob(job)))
      jobs.push_back(job);
  };
  constexpr int operandOptions = 1 << 2, castOptions = 1 << 5;
  for (DataType type : wideTypes) {
    for (Operand operand : operandKinds()) {
      for (int i = 0; i < operandOptions; ++i) {
        operand.scaleLayout = static_cast<ScaleLayout>(i & 1);
        operand.globalScale = i & 2;
        offer(Dequantization{operand, type});
        for (Axes axes : {Axes::Rows, Axes::Columns, Axes::Both})
          for (int j = 0; j < castOptions; ++j)
            offer(Quantization{type, operand, axes, ScaleRounding(j & 3),
                               (j & 4) != 0, (j & 8) != 0, (j & 16) != 0});
      }
    }
  }
  return jobs;
}

llvm::Error QuantizerCase::run(Device &device) {
  SCALEMM_ASSIGN(Kernels kernels, Kernels::load(device, job));
  if (seed % 2)
    kernels.band = 1 << seed / 2 % 3;
  return std::visit(Runner(*this, device, kernels), job);
}

} // namespace scalemm::cli
