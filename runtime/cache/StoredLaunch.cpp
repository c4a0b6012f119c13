// The launch description in JSON. Exported kernels last for ever: read a new
// field with mapOptional, and give the files that cannot be launched without it
// a new version.

#include "runtime/cache/KernelFile.h"

using namespace llvm;

namespace scalemm {

using Kind = KernelParameter::Kind;

constexpr StringLiteral kindNames[] = {
    "scalar",     "pointer", "row_stride",  "column_stride",
    "tensor_map", "size",    "group_stride"};

template <typename Enum>
static bool readName(const json::Value &value, ArrayRef<StringLiteral> names,
                     Enum &into, json::Path path) {
  std::optional<Enum> found =
      findName<Enum>(names, value.getAsString().value_or(""));
  if (!found)
    path.report("unknown name");
  into = found.value_or(into);
  return found.has_value();
}

// llvm::json finds these by argument-dependent lookup.

static bool fromJSON(const json::Value &value, Argument &argument,
                     json::Path path) {
  return readName(value, argumentNames, argument, path);
}

static bool fromJSON(const json::Value &value, Size &size, json::Path path) {
  return readName(value, sizeNames, size, path);
}

static bool fromJSON(const json::Value &value, Kind &kind, json::Path path) {
  kind = Kind::Size;
  // Version 1 has these two sizes as kinds.
  return value == "m" || value == "phase" ||
         readName(value, kindNames, kind, path);
}

static json::Value toJSON(const Extent &extent) {
  if (extent.isConstant())
    return extent.factor;
  return json::Object{{"factor", extent.factor},
                      {"size", toString(extent.size)},
                      {"divisor", extent.divisor}};
}

static bool fromJSON(const json::Value &value, Extent &extent,
                     json::Path path) {
  extent = {};
  const json::Object *fields = value.getAsObject();
  if (!fields)
    return json::fromJSON(value, extent.factor, path);
  json::ObjectMapper object(value, path);
  if (fields->get("size"))
    return object.map("factor", extent.factor) &&
           object.map("size", extent.size) &&
           object.map("divisor", extent.divisor);
  // Version 1.
  int64_t divisor = 0;
  bool read =
      object.map("fixed", extent.factor) && object.map("m_divisor", divisor);
  if (divisor)
    extent = {1, Size::M, divisor};
  return read;
}

static json::Value toJSON(const KernelParameter &parameter) {
  const TensorMapRule &map = parameter.map;
  return json::Object{{"kind", kindNames[static_cast<size_t>(parameter.kind)]},
                      {"argument", toString(parameter.argument)},
                      {"size", parameter.size},
                      {"offset", parameter.offset},
                      {"type", static_cast<int>(map.type)},
                      {"extents", map.extents},
                      {"strides", map.strides},
                      {"box", map.box},
                      {"swizzle", map.swizzleBytes},
                      {"clipped", map.clipped}};
}

static bool fromJSON(const json::Value &value, KernelParameter &parameter,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  TensorMapRule &map = parameter.map;
  int type = 0;
  // Version 1 gives no size: its M is all of M.
  parameter.size = Extent::of(Size::M);
  bool read = object && object.map("kind", parameter.kind) &&
              object.map("argument", parameter.argument) &&
              object.mapOptional("size", parameter.size) &&
              object.mapOptional("offset", parameter.offset) &&
              object.map("type", type) && object.map("extents", map.extents) &&
              object.map("strides", map.strides) &&
              object.map("box", map.box) &&
              object.map("swizzle", map.swizzleBytes) &&
              object.map("clipped", map.clipped);
  map.type = static_cast<MapType>(type);
  return read;
}

static json::Value toJSON(const KernelLaunch &launch) {
  return json::Object{{"entry", launch.entry},
                      {"parameters", launch.parameters},
                      {"threads", launch.threads},
                      {"cluster_size", launch.clusterSize},
                      {"shared_bytes", launch.sharedBytes},
                      {"rows", launch.rows},
                      {"columns", launch.columns},
                      {"least_clusters", launch.leastClusters},
                      {"persistent", launch.persistent},
                      {"warps", launch.warps}};
}

/// The fields that every version has.
static bool mapKernel(json::ObjectMapper &object, KernelLaunch &launch) {
  return object && object.map("entry", launch.entry) &&
         object.map("parameters", launch.parameters) &&
         object.map("threads", launch.threads) &&
         object.map("cluster_size", launch.clusterSize) &&
         object.map("shared_bytes", launch.sharedBytes);
}

static bool fromJSON(const json::Value &value, KernelLaunch &launch,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return mapKernel(object, launch) && object.map("rows", launch.rows) &&
         object.map("columns", launch.columns) &&
         object.map("least_clusters", launch.leastClusters) &&
         object.map("persistent", launch.persistent) &&
         object.map("warps", launch.warps);
}

namespace {

/// In version 1, a matrix in the workspace that stands in for an argument.
struct View {
  Argument argument = Argument::A;
  int64_t offset = 0, rowStride = 0;

  void apply(KernelParameter &parameter) const {
    if (parameter.argument != argument || parameter.kind == Kind::Size)
      return;
    if (parameter.kind == Kind::RowStride ||
        parameter.kind == Kind::ColumnStride) {
      parameter = {.size = {parameter.kind == Kind::RowStride ? rowStride : 0}};
      return;
    }
    parameter.argument = Argument::Workspace;
    parameter.offset = offset;
    llvm::replace(parameter.map.strides, Extent(), Extent{rowStride});
  }
};

bool fromJSON(const json::Value &value, View &view, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("argument", view.argument) &&
         object.map("offset", view.offset) &&
         object.map("row_stride", view.rowStride);
}

/// One kernel of version 1, with those before it.
struct Version1 {
  std::vector<KernelLaunch> kernels;
};

bool fromJSON(const json::Value &value, Version1 &into, json::Path path) {
  json::ObjectMapper object(value, path);
  KernelLaunch launch;
  std::vector<View> views;
  std::vector<Version1> before;
  if (!mapKernel(object, launch) || !object.map("m_tiles", launch.rows) ||
      !object.map("n_tiles", launch.columns) ||
      !object.mapOptional("views", views) ||
      !object.mapOptional("before", before))
    return false;
  for (const Version1 &earlier : before)
    append_range(into.kernels, earlier.kernels);
  // A size that names the workspace is a phase: 0 in a first launch of as many
  // clusters as fit, which fills it, and then 1.
  for (KernelParameter &parameter : launch.parameters)
    if (parameter.kind == Kind::Size &&
        parameter.argument == Argument::Workspace) {
      parameter.size = {0};
      into.kernels.emplace_back(launch).rows = KernelLaunch::endless;
      parameter.size = {1};
    }
  for (KernelParameter &parameter : launch.parameters)
    for (const View &view : views)
      view.apply(parameter);
  into.kernels.push_back(launch);
  return true;
}

} // namespace

void addLaunch(json::Object &header, const LaunchDescription &launch) {
  header["kernels"] = launch.kernels;
  header["workspace_fixed_bytes"] = launch.workspace.fixedBytes;
  header["workspace_rows"] = launch.workspace.rows;
  header["workspace_row_bytes"] = launch.workspace.rowBytes;
  header["workspace_limit"] = launch.workspace.limit;
}

bool mapLaunch(const Frame &frame, LaunchDescription &launch, json::Path path) {
  json::ObjectMapper header(frame.header, path);
  WorkspaceRule &workspace = launch.workspace;
  if (!header.mapOptional("workspace_fixed_bytes", workspace.fixedBytes) ||
      !header.map("workspace_rows", workspace.rows) ||
      !header.map("workspace_row_bytes", workspace.rowBytes))
    return false;
  if (frame.version > 1)
    return header.map("kernels", launch.kernels) &&
           header.map("workspace_limit", workspace.limit);
  Version1 old;
  uint64_t largestM = 0;
  if (!fromJSON(frame.header, old, path) || !header.map("largest_m", largestM))
    return false;
  launch.kernels = std::move(old.kernels);
  if (largestM)
    workspace.limit = SaturatingMultiplyAdd<uint64_t>(
        largestM, workspace.rowBytes.factor, workspace.fixedBytes);
  return true;
}

} // namespace scalemm
