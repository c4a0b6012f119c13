#include "runtime/cuda/Context.h"

using namespace llvm;

namespace scalemm {

Error CudaContext::enterPrimary(const Driver &cuda, int ordinal) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  SCALEMM_CUDA(cuda, cuDeviceGet, &device, ordinal);
  SCALEMM_CUDA(cuda, cuDevicePrimaryCtxRetain, &context, device);
  SCALEMM_CUDA(cuda, cuCtxSetCurrent, context);
  return Error::success();
}

Expected<CudaContext> CudaContext::current() {
  SCALEMM_ASSIGN(const Driver *cuda, loadDriver());
  CudaContext context = {*cuda};
  SCALEMM_CUDA(*cuda, cuCtxGetCurrent, &context.handle);
  if (!context.handle) {
    SCALEMM_TRY(enterPrimary(*cuda, 0));
    SCALEMM_CUDA(*cuda, cuCtxGetCurrent, &context.handle);
  }
  SCALEMM_CUDA(*cuda, cuCtxGetId, context.handle, &context.id);
  return context;
}

bool CudaContext::isAlive() const {
  unsigned long long found = 0;
  return cuda.cuCtxGetId(handle, &found) == CUDA_SUCCESS && found == id;
}

Error CudaContext::enter() const {
  CUcontext current = nullptr;
  SCALEMM_CUDA(cuda, cuCtxGetCurrent, &current);
  if (current && current != handle)
    return makeError("the kernel was made in another CUDA context than the "
                     "current one; make a kernel for each context or device");
  if (!isAlive())
    return makeError("the kernel's CUDA context has been destroyed or reset; "
                     "make the kernel again");
  if (!current)
    SCALEMM_CUDA(cuda, cuCtxSetCurrent, handle);
  return Error::success();
}

} // namespace scalemm
