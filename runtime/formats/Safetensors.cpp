#include "runtime/formats/Safetensors.h"

#include "runtime/support/Text.h"
#include "runtime/support/Try.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace scalemm {

constexpr size_t lengthBytes = 8;
constexpr StringLiteral metadataKey = "__metadata__";

static std::string floatDtype(StringRef name, bool oneByte) {
  return (oneByte ? "F8_" : "") + name.upper();
}

std::string dtypeOf(Element element) {
  int bits = elementBits(element);
  return bits < 8 ? "U8" : floatDtype(toString(element), bits == 8);
}

std::string dtypeOf(ScaleType type) {
  return floatDtype(toString(type), byteSize(type) == 1);
}

std::string dtypeOf(DataType type) {
  return floatDtype(toString(type), isFp8(type));
}

int64_t StoredTensor::count() const {
  // Saturating, because a zero may follow huge extents.
  uint64_t product = 1;
  for (int64_t extent : shape)
    product = SaturatingMultiply<uint64_t>(product, extent);
  return std::min<uint64_t>(product, INT64_MAX);
}

std::string StoredTensor::describe() const {
  return formatv("{0} [{1}]", printable(StringRef(dtype).take_front(40)),
                 make_range(shape.begin(), shape.end()));
}

std::optional<DataType> StoredTensor::floatType() const {
  for (DataType type : {DataType::BF16, DataType::F16, DataType::F32})
    if (dtype == dtypeOf(type))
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

/// 0 for a dtype that is newer than this list, whose size then goes unchecked.
static int bitsOf(StringRef dtype) {
  return StringSwitch<int>(dtype)
      .Case("F4", 4)
      .Cases({"F6_E2M3", "F6_E3M2"}, 6)
      .Cases({"BOOL", "I8", "U8", "F8_E4M3", "F8_E5M2", "F8_E8M0"}, 8)
      .Cases({"I16", "U16", "BF16", "F16"}, 16)
      .Cases({"I32", "U32", "F32"}, 32)
      .Cases({"I64", "U64", "F64", "C64"}, 64)
      .Default(0);
}

/// Names the files that people mistake for safetensors.
static Error refuseForeignFile(StringRef file) {
  constexpr const char *pickle = "a pickle or a zip archive, as torch.save "
                                 "writes; use safetensors.torch.save_file";
  constexpr const char *packed = "compressed; unpack it first";
  StringRef kind = StringSwitch<StringRef>(file)
                       .StartsWith("PK\3\4", pickle)
                       .StartsWith("\x80", pickle)
                       .StartsWith("GGUF", "a GGUF file, not safetensors")
                       .StartsWith("\x93NUMPY", "a NumPy file, not safetensors")
                       .StartsWith("\x89HDF", "an HDF5 file, not safetensors")
                       .StartsWith("\x1F\x8B", packed)
                       .StartsWith("\x28\xB5\x2F\xFD", packed)
                       .StartsWith("\3757zXZ", packed)
                       .Default(describeForeignFile(file));
  if (!kind.empty())
    return makeError("it is {0}", kind);
  if (file.size() <= lengthBytes)
    return makeError("it has only {0} bytes; was its download cut off?",
                     file.size());
  if (file.starts_with("{"))
    return makeError("it is JSON, not safetensors; if it is an index, give one "
                     "of its shards");
  if (file.ltrim('\0').empty())
    return makeError("it starts with zeros; was its download cut off?");
  return makeError("it is not a safetensors file: no JSON header follows its "
                   "first 8 bytes");
}

Error safetensors::checkStart(StringRef start) {
  start = start.take_front(startBytes);
  if (!start.substr(lengthBytes).ltrim().starts_with("{"))
    return refuseForeignFile(start);
  uint64_t size = support::endian::read64le(start.data());
  if (size > headerLimit)
    return makeError("its header claims {0} bytes, but the limit is {1}", size,
                     headerLimit);
  return Error::success();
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

/// Tied weights may share all of their bytes. Sharing some is a wrong offset.
static Error checkOverlaps(const StoredTensors &tensors) {
  std::vector<std::tuple<const char *, const char *, StringRef>> spans;
  for (const auto &[name, tensor] : tensors)
    if (!tensor.bytes.empty())
      spans.emplace_back(tensor.bytes.begin(), tensor.bytes.end(), name);
  sort(spans);
  for (size_t i = 1; i < spans.size(); ++i) {
    auto [start, end, name] = spans[i - 1];
    auto [nextStart, nextEnd, next] = spans[i];
    if (nextStart < end && (nextStart != start || nextEnd != end))
      return makeError("the data_offsets of {0} and {1} overlap, so its header "
                       "is damaged",
                       inQuotes(name), inQuotes(next));
  }
  return Error::success();
}

Expected<StoredTensors> parseSafetensors(StringRef file,
                                         json::Value *metadata) {
  SCALEMM_TRY(safetensors::checkStart(file));
  uint64_t size = support::endian::read64le(file.data());
  if (size > file.size() - lengthBytes)
    return makeError("its header needs {0} bytes, but the file holds only {1}; "
                     "was its download cut off?",
                     size, file.size() - lengthBytes);
  StoredTensors tensors;
  auto add = [&](StringRef name, json::Value &value) -> Error {
    if (name == metadataKey) {
      if (metadata)
        *metadata = std::move(value);
      return Error::success();
    }
    auto [tensor, isNew] = tensors.try_emplace(name.str());
    if (!isNew)
      return makeError("it names {0} twice", inQuotes(name));
    if (Error error = parseTensor(value, file.drop_front(lengthBytes + size))
                          .moveInto(tensor->second))
      return makeError("tensor {0}: {1}", inQuotes(name),
                       toString(std::move(error)));
    return Error::success();
  };
  SCALEMM_TRY(withContext("in its header",
                          forEachMember(file.substr(lengthBytes, size),
                                        safetensors::entryLimit, add)));
  SCALEMM_TRY(checkOverlaps(tensors));
  return tensors;
}

std::string safetensorsHeader(ArrayRef<HeaderEntry> entries,
                              json::Object metadata) {
  // As text, since a json::Object for each tensor would take 4 KiB.
  std::map<StringRef, std::string> members;
  if (!metadata.empty())
    members[metadataKey] = formatv("{0}", json::Value(std::move(metadata)));
  int64_t offset = 0;
  for (const HeaderEntry &entry : entries) {
    members[entry.name] =
        formatv("{0}", json::Value(json::Object{
                           {"dtype", entry.dtype},
                           {"shape", entry.shape},
                           {"data_offsets", {offset, offset + entry.size}}}));
    offset += entry.size;
  }
  std::string text(lengthBytes, '\0');
  raw_string_ostream stream(text);
  json::OStream out(stream);
  out.object([&] {
    for (const auto &[name, value] : members) {
      out.attributeBegin(name);
      out.rawValue(value);
      out.attributeEnd();
    }
  });
  // Spaces align the data.
  text.resize(alignTo(text.size(), 8), ' ');
  support::endian::write64le(text.data(), text.size() - lengthBytes);
  return text;
}

} // namespace scalemm
