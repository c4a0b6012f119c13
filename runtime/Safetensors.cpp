#include "runtime/Safetensors.h"

#include "compiler/problem/Formats.h"
#include "runtime/Text.h"
#include "runtime/Try.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace scalemm {

constexpr size_t lengthBytes = 8;
constexpr StringLiteral metadataKey = "__metadata__";

int64_t StoredTensor::count() const {
  // Saturating, because a zero may follow huge extents.
  uint64_t product = 1;
  for (int64_t extent : shape)
    product = SaturatingMultiply<uint64_t>(product, extent);
  return std::min<uint64_t>(product, INT64_MAX);
}

std::string StoredTensor::describe() const {
  return formatv("{0} [{1}]", dtype, make_range(shape.begin(), shape.end()));
}

std::optional<DataType> StoredTensor::floatType() const {
  for (DataType type : {DataType::BF16, DataType::F16, DataType::F32})
    if (dtype == toString(type).upper())
      return type;
  return std::nullopt;
}

bool StoredTensor::hasShape(int64_t rows, int64_t columns) const {
  std::vector<int64_t> found = shape;
  std::vector<int64_t> expected = {rows, columns};
  std::erase(found, 1);
  std::erase(expected, 1);
  return found == expected;
}

std::string StoredTensor::widened() const {
  if (dtype == "F32")
    return bytes.str();
  const fltSemantics &format =
      dtype == "F16" ? APFloat::IEEEhalf() : APFloat::BFloat();
  std::string values(2 * bytes.size(), '\0');
  for (size_t at = 0; at < bytes.size(); at += 2) {
    APInt code(16, support::endian::read16le(bytes.data() + at));
    float value = APFloat(format, code).convertToFloat();
    std::memcpy(&values[2 * at], &value, sizeof(value));
  }
  return values;
}

HeaderEntry StoredTensor::entry(StringRef name) const {
  return {name.str(), dtype, shape, static_cast<int64_t>(bytes.size())};
}

/// 0 for a dtype that we never read, whose size then goes unchecked.
static int bitsOf(StringRef dtype) {
  return StringSwitch<int>(dtype)
      .Case("F4", 4)
      .Cases({"U8", "F8_E4M3", "F8_E5M2", "F8_E8M0"}, 8)
      .Cases({"BF16", "F16"}, 16)
      .Case("F32", 32)
      .Default(0);
}

/// Names the files that people mistake for safetensors.
static Error recogniseStranger(StringRef file) {
  if (file.starts_with("version https://git-lfs"))
    return makeError("it is a Git LFS pointer; fetch the data with `git lfs "
                     "pull`");
  if (file.starts_with("PK\3\4") || file.starts_with("\x80"))
    return makeError("it is a pickle or a zip archive, as torch.save writes; "
                     "use safetensors.torch.save_file");
  if (file.starts_with("GGUF") || file.starts_with("\x93NUMPY"))
    return makeError("it is a {0} file, not safetensors",
                     file[0] == 'G' ? "GGUF" : "NumPy");
  if (file.ltrim().starts_with("<"))
    return makeError("it is a web page, not safetensors; download it again");
  if (file.size() <= lengthBytes)
    return makeError("it has only {0} bytes; was its download cut off?",
                     file.size());
  return makeError("it is not a safetensors file: no JSON header follows its "
                   "first 8 bytes");
}

static Expected<StoredTensor> parseTensor(const json::Value &value,
                                          StringRef data) {
  StoredTensor tensor;
  std::vector<int64_t> offsets;
  json::Path::Root root("its entry");
  json::ObjectMapper object(value, root);
  if (!object || !object.map("dtype", tensor.dtype) ||
      !object.map("shape", tensor.shape) ||
      !object.map("data_offsets", offsets))
    return root.getError();
  if (tensor.shape.size() > safetensors::rankLimit)
    return makeError("it has {0} dimensions, but the limit is {1}",
                     tensor.shape.size(), safetensors::rankLimit);
  if (any_of(tensor.shape, [](int64_t extent) { return extent < 0; }))
    return makeError("{0} has a negative extent", tensor.describe());
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[1] < offsets[0])
    return makeError("its data_offsets are not a start and an end");
  if (static_cast<uint64_t>(offsets[1]) > data.size())
    return makeError("it ends at byte {0} of the data, but the file holds only "
                     "{1}; was its download cut off?",
                     offsets[1], data.size());
  tensor.bytes = data.slice(offsets[0], offsets[1]);
  int bits = bitsOf(tensor.dtype);
  if (bits && SaturatingMultiply<uint64_t>(tensor.count(), bits) !=
                  8 * tensor.bytes.size())
    return makeError("{0} does not fill its {1} bytes exactly",
                     tensor.describe(), tensor.bytes.size());
  return tensor;
}

Expected<StoredTensors> parseSafetensors(StringRef file,
                                         json::Value *metadata) {
  if (!file.substr(lengthBytes, 64).ltrim().starts_with("{"))
    return recogniseStranger(file);
  uint64_t size = support::endian::read64le(file.data());
  if (size > safetensors::headerLimit)
    return makeError("its header claims {0} bytes, but the limit is {1}", size,
                     safetensors::headerLimit);
  if (size > file.size() - lengthBytes)
    return makeError("its header needs {0} bytes, but the file holds only {1}; "
                     "was its download cut off?",
                     size, file.size() - lengthBytes);
  StringRef text = file.substr(lengthBytes, size);
  Expected<json::Value> header = parseJson(text);
  if (!header)
    return makeError("its header is not JSON: {0}",
                     llvm::toString(header.takeError()));

  StoredTensors tensors;
  for (const auto &[name, value] : *header->getAsObject()) {
    if (StringRef(name) == metadataKey) {
      if (metadata)
        *metadata = value;
      continue;
    }
    if (Error error = parseTensor(value, file.drop_front(lengthBytes + size))
                          .moveInto(tensors[name.str()]))
      return makeError("tensor {0}: {1}", json::Value(name.str()),
                       llvm::toString(std::move(error)));
  }
  return tensors;
}

std::string safetensorsHeader(ArrayRef<HeaderEntry> entries,
                              json::Object metadata) {
  json::Object header;
  if (!metadata.empty())
    header[metadataKey] = std::move(metadata);
  int64_t offset = 0;
  for (const HeaderEntry &entry : entries) {
    header[entry.name] =
        json::Object{{"dtype", entry.dtype},
                     {"shape", entry.shape},
                     {"data_offsets", {offset, offset + entry.size}}};
    offset += entry.size;
  }
  std::string text(lengthBytes, '\0');
  text += formatv("{0}", json::Value(std::move(header)));
  // Spaces align the data.
  text.resize(alignTo(text.size(), 8), ' ');
  support::endian::write64le(text.data(), text.size() - lengthBytes);
  return text;
}

} // namespace scalemm
