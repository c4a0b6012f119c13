#include "runtime/python/Signature.h"

#include "runtime/launch/TensorChecks.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <bit>

namespace nb = nanobind;

namespace scalemm::python {
namespace {

/// DLPack's table of functions, as far as we use it.
struct ExchangeApi {
  uint32_t major, minor;
  const ExchangeApi *older;
  void *unused[3];
  int (*describe)(void *, nb::dlpack::dltensor *);
};

} // namespace

SignatureReader::SignatureReader(nb::type_object type)
    : tensorType(std::move(type)) {
  constexpr const char *name = "dlpack_exchange_api";
  nb::object capsule =
      nb::getattr(tensorType, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), name))
    return;
  const auto *api =
      static_cast<ExchangeApi *>(PyCapsule_GetPointer(capsule.ptr(), name));
  while (api && api->major != 1)
    api = api->older;
  if (api)
    describe = api->describe;
}

nb::object SignatureReader::read(const nb::tuple &arguments) const {
  if (!describe)
    return nb::none();
  llvm::SmallVector<int64_t, 96> words;
  llvm::SmallVector<uint64_t, 12> addresses = {0};
  nb::list key, list;
  list.append(0);
  for (nb::handle argument : arguments) {
    if (!PyObject_TypeCheck(argument.ptr(), reinterpret_cast<PyTypeObject *>(
                                                tensorType.ptr()))) {
      key.append(argument);
      words.push_back(-1);
      continue;
    }
    nb::dlpack::dltensor tensor;
    if (describe(argument.ptr(), &tensor) || (tensor.ndim && !tensor.strides)) {
      PyErr_Clear();
      return nb::none();
    }
    uint64_t address =
        reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
    words.append({tensor.ndim, std::bit_cast<int64_t>(tensor.device),
                  std::bit_cast<int32_t>(tensor.dtype),
                  static_cast<int64_t>(address % paddedMapAlignment),
                  llvm::find(addresses, address) - addresses.begin()});
    words.append(tensor.shape, tensor.shape + tensor.ndim);
    words.append(tensor.strides, tensor.strides + tensor.ndim);
    addresses.push_back(address);
    list.append(address);
  }
  key.append(nb::bytes(words.data(), words.size_in_bytes()));
  return nb::make_tuple(nb::tuple(key), list);
}

} // namespace scalemm::python
