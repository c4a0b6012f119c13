// The simulator as C functions, for the calibration tests' ctypes. Those that
// can fail return a message, which is empty on success.

#include "runtime/simulator/Simulator.h"
#include "llvm/ADT/StringExtras.h"

#include <cstring>
#include <set>

using namespace llvm;
using namespace scalemm;

namespace {

struct Bridge {
  std::unique_ptr<Device> device;
  std::set<std::string> forms;
  std::string text;

  const char *report(Error error) {
    text = toString(std::move(error));
    return text.c_str();
  }
};

} // namespace

#pragma GCC visibility push(default)
extern "C" {

void *simCreate(int arch, int multiprocessors, uint64_t seed) {
  auto *bridge = new Bridge;
  bridge->device = createSimulator(
      {Arch(arch), multiprocessors, seed, /*strict=*/false,
       [bridge](StringRef form) { bridge->forms.insert(form.str()); }});
  return bridge;
}

void simDestroy(Bridge *bridge) { delete bridge; }

const char *simAllocate(Bridge *bridge, uint64_t bytes,
                        DeviceAddress *address) {
  return bridge->report(bridge->device->allocate(bytes).moveInto(*address));
}

const char *simUpload(Bridge *bridge, DeviceAddress to, const void *from,
                      uint64_t bytes) {
  return bridge->report(bridge->device->upload(to, from, bytes));
}

const char *simDownload(Bridge *bridge, void *to, DeviceAddress from,
                        uint64_t bytes) {
  return bridge->report(bridge->device->download(to, from, bytes));
}

const char *simEncode(Bridge *bridge, void *result, int dataType, int rank,
                      DeviceAddress address, const uint64_t *extents,
                      const uint64_t *strides, const uint32_t *box,
                      int swizzleBytes) {
  TensorMapSpec spec = {dataType, rank, address, {}, {}, {}, swizzleBytes};
  std::copy_n(extents, rank, spec.extents.begin());
  std::copy_n(strides, rank - 1, spec.strides.begin());
  std::copy_n(box, rank, spec.box.begin());
  TensorMap map = {};
  Error error = bridge->device->encode(spec, map);
  std::memcpy(result, &map, sizeof(map));
  return bridge->report(std::move(error));
}

/// `dims` holds the grid, the block and the cluster.
const char *simLaunch(Bridge *bridge, const char *entry, const char *ptx,
                      const unsigned *dims, int sharedBytes, void **parameters,
                      int parameterCount) {
  auto function = bridge->device->load({entry, ptx, {}, sharedBytes});
  if (!function)
    return bridge->report(function.takeError());
  LaunchShape shape = {{dims[0], dims[1], dims[2]},
                       {dims[3], dims[4], dims[5]},
                       {dims[6], dims[7], dims[8]},
                       sharedBytes};
  return bridge->report((*function)->launch(
      shape, ArrayRef(parameters, parameterCount), nullptr));
}

/// The tensor-core forms executed so far, one to a line.
const char *simForms(Bridge *bridge) {
  bridge->text = join(bridge->forms, "\n");
  return bridge->text.c_str();
}
}
#pragma GCC visibility pop
