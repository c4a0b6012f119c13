// The harness's own kernels. NVRTC compiles this text after Compare.h's.

using namespace scalemm::reference;

#define KERNEL extern "C" __global__ void __launch_bounds__(blockThreads)

template <typename Job>
void forEachIndex(const Job &job) {
  Index count = job.count();
  Index threads = static_cast<Index>(gridDim.x) * blockDim.x;
  for (Index i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += threads)
    job(i);
}

KERNEL fill(const Fill job) { forEachIndex(job); }
KERNEL expand(const Expand job) { forEachIndex(job); }
KERNEL expect(const Expect job) { forEachIndex(job); }
KERNEL compare(const Compare job) { forEachIndex(job); }

/// Only reads `count` vectors: the floor for a GEMM that is bound by memory.
KERNEL readAll(const uint4 *__restrict__ data, Index count, unsigned *sink) {
  constexpr int inFlight = 4;
  Index threads = static_cast<Index>(gridDim.x) * blockDim.x;
  unsigned folded = 0;
  for (Index i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
       i += inFlight * threads) {
    uint4 vectors[inFlight] = {};
#pragma unroll
    for (int j = 0; j < inFlight; ++j)
      if (i + j * threads < count)
        vectors[j] = data[i + j * threads];
#pragma unroll
    for (uint4 vector : vectors)
      folded ^= vector.x ^ vector.y ^ vector.z ^ vector.w;
  }
  // Almost never true, but it keeps the loads alive.
  if (folded == 0x5ca1e5)
    *sink = folded;
}
