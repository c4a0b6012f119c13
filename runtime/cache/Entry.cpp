#include "runtime/cache/Entry.h"

#include "runtime/Try.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;

namespace scalemm {

constexpr StringLiteral magic = "SCALEMMK";
constexpr size_t versionAt = 8;
constexpr size_t checksumAt = 12;
/// The checksum covers everything from here on.
constexpr size_t headerSizeAt = 20;
constexpr size_t headerAt = 24;

constexpr std::array<StringLiteral, 7> kindNames = {
    "m",          "scalar", "pointer", "row_stride", "column_stride",
    "tensor_map", "phase"};

// llvm::json finds these by argument-dependent lookup.

static json::Value toJSON(const Extent &extent) {
  return json::Object{{"fixed", extent.fixed}, {"m_divisor", extent.mDivisor}};
}

static bool fromJSON(const json::Value &value, Extent &extent,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("fixed", extent.fixed) &&
         object.map("m_divisor", extent.mDivisor);
}

static json::Value toJSON(const KernelParameter &parameter) {
  const TensorMapRule &map = parameter.map;
  return json::Object{{"kind", kindNames[static_cast<size_t>(parameter.kind)]},
                      {"argument", toString(parameter.argument)},
                      {"type", static_cast<int>(map.type)},
                      {"extents", map.extents},
                      {"strides", map.strides},
                      {"box", map.box},
                      {"swizzle", map.swizzleBytes}};
}

static bool fromJSON(const json::Value &value, KernelParameter &parameter,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  TensorMapRule &map = parameter.map;
  std::string kindName;
  std::string argumentName;
  int type = 0;
  if (!object || !object.map("kind", kindName) ||
      !object.map("argument", argumentName) || !object.map("type", type) ||
      !object.map("extents", map.extents) ||
      !object.map("strides", map.strides) || !object.map("box", map.box) ||
      !object.map("swizzle", map.swizzleBytes))
    return false;
  const auto *kind = find(kindNames, kindName);
  std::optional<Argument> argument = parseArgument(argumentName);
  if (kind == kindNames.end() || !argument)
    return false;
  parameter.kind = static_cast<KernelParameter::Kind>(kind - kindNames.begin());
  parameter.argument = *argument;
  map.type = static_cast<MapType>(type);
  return true;
}

static bool fromJSON(const json::Value &value, CacheEntry &entry,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  CacheKey &key = entry.key;
  LaunchDescription &launch = entry.binary.launch;
  return object && object.map("problem", key.problem) &&
         object.map("schedule", key.schedule) && object.map("arch", key.arch) &&
         object.map("compiler", key.compiler) &&
         object.map("assembler", key.assembler) &&
         object.map("log", entry.binary.assembly.log) &&
         object.map("entry", launch.entry) &&
         object.map("parameters", launch.parameters) &&
         object.map("threads", launch.threads) &&
         object.map("cluster_size", launch.clusterSize) &&
         object.map("shared_bytes", launch.sharedBytes) &&
         object.map("m_tiles", launch.mTiles) &&
         object.map("n_tiles", launch.nTiles) &&
         object.map("workspace_rows", launch.workspaceRows) &&
         object.map("workspace_row_bytes", launch.workspaceRowBytes) &&
         object.map("largest_m", launch.largestM);
}

static uint64_t checksum(StringRef bytes) {
  return xxh3_64bits(bytes.drop_front(headerSizeAt));
}

std::string encodeEntry(const CacheKey &key, const KernelBinary &binary) {
  const LaunchDescription &launch = binary.launch;
  json::Value header =
      json::Object{{"problem", key.problem},
                   {"schedule", key.schedule},
                   {"arch", key.arch},
                   {"compiler", key.compiler},
                   {"assembler", key.assembler},
                   {"log", binary.assembly.log},
                   {"entry", launch.entry},
                   {"parameters", launch.parameters},
                   {"threads", launch.threads},
                   {"cluster_size", launch.clusterSize},
                   {"shared_bytes", launch.sharedBytes},
                   {"m_tiles", launch.mTiles},
                   {"n_tiles", launch.nTiles},
                   {"workspace_rows", launch.workspaceRows},
                   {"workspace_row_bytes", launch.workspaceRowBytes},
                   {"largest_m", launch.largestM}};
  std::string text = formatv("{0}", header);
  std::string bytes = magic.str();
  bytes.resize(headerAt);
  bytes += text;
  bytes += binary.assembly.cubin;
  support::endian::write32le(&bytes[versionAt], entryVersion);
  support::endian::write32le(&bytes[headerSizeAt], text.size());
  support::endian::write64le(&bytes[checksumAt], checksum(bytes));
  return bytes;
}

Expected<CacheEntry> decodeEntry(StringRef bytes) {
  if (bytes.size() < headerAt || !bytes.starts_with(magic))
    return makeError("not a cache entry");
  uint32_t version = support::endian::read32le(bytes.data() + versionAt);
  if (version != entryVersion)
    return makeError("format version {0}, expected {1}", version, entryVersion);
  size_t headerSize = support::endian::read32le(bytes.data() + headerSizeAt);
  if (support::endian::read64le(bytes.data() + checksumAt) != checksum(bytes) ||
      headerSize > bytes.size() - headerAt)
    return makeError("wrong checksum");
  SCALEMM_ASSIGN(CacheEntry entry,
                 json::parse<CacheEntry>(bytes.substr(headerAt, headerSize)));
  entry.binary.assembly.cubin = bytes.drop_front(headerAt + headerSize).str();
  return entry;
}

} // namespace scalemm
