#include "test/unit/mock_cuda/Machine.h"

#include "compiler/problem/Launch.h"
#include "runtime/harness/Compare.h"
#include "runtime/support/Try.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace scalemm::mock {

constexpr std::align_val_t alignment{512};

void *Machine::allocate(size_t bytes, const void *owner) {
  void *memory = operator new(bytes, alignment);
  twins[reinterpret_cast<uint64_t>(memory)] = {
      cantFail(simulator->allocate(bytes)), bytes, owner};
  return memory;
}

void Machine::release(void *memory) {
  auto twin = twins.extract(reinterpret_cast<uint64_t>(memory));
  simulator->release(twin.mapped().address);
  operator delete(memory, alignment);
}

const std::pair<const uint64_t, Machine::Twin> *
Machine::find(uint64_t address) const {
  auto after = twins.upper_bound(address);
  if (after == twins.begin())
    return nullptr;
  const auto &entry = *std::prev(after);
  return address - entry.first < entry.second.bytes ? &entry : nullptr;
}

size_t Machine::allocatedBytes() const {
  size_t bytes = 0;
  for (const auto &[start, twin] : twins)
    bytes += twin.bytes;
  return bytes;
}

uint64_t Machine::translate(uint64_t value) const {
  const auto *entry = find(value);
  return entry ? entry->second.address + (value - entry->first) : value;
}

Error Machine::encode(TensorMapSpec spec, TensorMap &map) {
  // A clipped map starts a whole dimension before its tensor.
  uint64_t ahead = 0;
  for (int i = 1; i < spec.rank; ++i)
    if (spec.extents[i] == TensorMapRule::unbounded.factor)
      ahead = spec.strides[i - 1] == spec.strides[0]
                  ? spec.extents[1] * spec.strides[0]
                  : spec.extents[0] << spec.dataType;
  spec.address = translate(spec.address + ahead) - ahead;
  return simulator->encode(spec, map);
}

template <typename Job>
static Work onHost(void **parameters) {
  return [job = *static_cast<Job *>(parameters[0])] {
    for (reference::Index index = 0; index < job.count(); ++index)
      job(index);
    return Error::success();
  };
}

/// The driver's interface leaves the parameters' sizes to the kernel.
static std::vector<std::string> copyParameters(const Function &function,
                                               void **values) {
  std::string entry = ".entry " + function.name + "(";
  StringRef list = StringRef(function.ptx).split(entry).second.split(')').first;
  std::vector<std::string> copies;
  for (StringRef declaration : split(list, ',')) {
    size_t bytes = declaration.contains("[128]") ? 128
                   : declaration.contains("64 ") ? 8
                                                 : 4;
    copies.emplace_back(static_cast<char *>(values[copies.size()]), bytes);
  }
  return copies;
}

/// 0 for a parameter that cannot be an address.
static uint64_t addressIn(const std::string &parameter) {
  uint64_t value = 0;
  if (parameter.size() == sizeof(value))
    std::memcpy(&value, parameter.data(), sizeof(value));
  return value;
}

Work Machine::prepare(const Function &function, const LaunchShape &shape,
                      void **parameters, const void *stream) {
  if (!function.ptx.empty()) {
    std::vector<std::string> copies = copyParameters(function, parameters);
    for (const std::string &bytes : copies)
      if (const auto *entry = find(addressIn(bytes));
          entry && entry->second.stream.value_or(stream) != stream)
        return [] { return makeError("a workspace serves two streams"); };
    return [this, &function, shape, copies] {
      return simulate(function, shape, copies);
    };
  }
  if (function.name == "fill")
    return onHost<reference::Fill>(parameters);
  if (function.name == "expect")
    return onHost<reference::Expect>(parameters);
  if (function.name == "compare")
    return onHost<reference::Compare>(parameters);
  return [] { return Error::success(); };
}

Error Machine::simulate(const Function &function, const LaunchShape &shape,
                        std::vector<std::string> parameters) {
  std::vector<void *> pointers;
  for (std::string &bytes : parameters) {
    if (uint64_t value = translate(addressIn(bytes)))
      std::memcpy(bytes.data(), &value, sizeof(value));
    pointers.push_back(bytes.data());
  }
  for (auto [start, twin] : twins)
    SCALEMM_TRY(simulator->upload(twin.address, reinterpret_cast<void *>(start),
                                  twin.bytes));
  SCALEMM_ASSIGN(
      std::unique_ptr<DeviceFunction> loaded,
      simulator->load({function.name, function.ptx, {}, function.sharedBytes}));
  SCALEMM_TRY(loaded->launch(shape, pointers, nullptr));
  for (auto [start, twin] : twins)
    SCALEMM_TRY(simulator->download(reinterpret_cast<void *>(start),
                                    twin.address, twin.bytes));
  return Error::success();
}

} // namespace scalemm::mock
