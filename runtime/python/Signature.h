#ifndef SCALEMM_RUNTIME_PYTHON_SIGNATURE_H
#define SCALEMM_RUNTIME_PYTHON_SIGNATURE_H

#include <nanobind/ndarray.h>

namespace scalemm::python {

/// Tells calls apart by everything but where their tensors are. It reads them
/// through DLPack's C exchange API, many times faster than Python can.
class SignatureReader {
public:
  explicit SignatureReader(nanobind::type_object tensorType);

  /// A key, and a list of 0 and each tensor's address. Keys are equal if the
  /// other arguments are, and the tensors have the same devices, types, shapes,
  /// strides, alignments and coinciding addresses. None if DLPack cannot
  /// describe a tensor.
  nanobind::object read(const nanobind::tuple &arguments) const;

private:
  nanobind::type_object tensorType;
  int (*describe)(void *tensor, nanobind::dlpack::dltensor *) = nullptr;
};

} // namespace scalemm::python

#endif // SCALEMM_RUNTIME_PYTHON_SIGNATURE_H
