#ifndef SCALEMM_TEST_UNIT_MOCK_CUDA_API_H
#define SCALEMM_TEST_UNIT_MOCK_CUDA_API_H

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

template <typename T, typename Value>
CUresult give(T *out, Value value) {
  *out = value;
  return CUDA_SUCCESS;
}

#endif // SCALEMM_TEST_UNIT_MOCK_CUDA_API_H
