// Compares a GEMM on random data with float64.
//
//   consumer blockwise|nvfp4 [EXPORTED-KERNEL]

#include <scalemm/Checkpoint.h>
#include <scalemm/Linear.h>
#include <scalemm/Quantize.h>
#include <scalemm/scalemm.h>

#include <cmath>
#include <cstring>
#include <iostream>
#include <random>

using namespace scalemm;

namespace {

constexpr int n = 136, k = 256;

// NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must repeat.
std::mt19937 generator(1);

template <typename T>
Bytes upload(const std::vector<T> &values) {
  Bytes host(values.size() * sizeof(T), MemoryKind::Pinned);
  std::memcpy(host.data(), values.data(), host.size());
  return host.copyTo(MemoryKind::Device);
}

std::vector<float> randomFloats(size_t count) {
  std::vector<float> values(count);
  for (float &value : values)
    value = std::uniform_real_distribution(0.5F, 2.0F)(generator);
  return values;
}

double decode(unsigned code, int exponentBits, int mantissaBits) {
  int one = 1 << mantissaBits, sign = one << exponentBits;
  int exponent = code % sign / one, bias = (1 << (exponentBits - 1)) - 1;
  double magnitude = std::ldexp((exponent ? one : 0) + code % one,
                                std::max(exponent, 1) - bias - mantissaBits);
  return code & sign ? -magnitude : magnitude;
}

struct Tensor {
  Bytes elements, scales, global;
  std::vector<double> real;

  Scales allScales() const {
    return {.data = scales.data(),
            .global = static_cast<const float *>(global.data())};
  }
};

Tensor randomFp8(int rows, int blockRows) {
  std::vector<unsigned char> codes(rows * k);
  std::vector<float> scales =
      randomFloats((rows + blockRows - 1) / blockRows * (k / 128));
  std::vector<double> real(codes.size());
  for (int i = 0; i < rows * k; ++i) {
    codes[i] = generator() & 0xBF;
    real[i] = decode(codes[i], 4, 3) *
              scales[i / k / blockRows * (k / 128) + i % k / 128];
  }
  return {upload(codes), upload(scales), {}, real};
}

Tensor randomNvfp4(int rows) {
  std::vector<unsigned char> codes(rows * k / 2), scales(rows * k / 16);
  for (unsigned char &code : codes)
    code = generator();
  for (unsigned char &scale : scales)
    scale = 0x30 + generator() % 16;
  std::vector<float> global = randomFloats(1);
  std::vector<double> real(rows * k);
  for (int i = 0; i < rows * k; ++i)
    real[i] = decode((codes[i / 2] >> (i % 2 * 4)) & 15, 2, 1) *
              decode(scales[i / 16], 4, 3) * global[0];
  return {upload(codes), upload(scales), upload(global), real};
}

void compare(const Kernel &kernel, bool fp4, int m, bool ownWorkspace) {
  Tensor a = fp4 ? randomNvfp4(m) : randomFp8(m, 1);
  Tensor b = fp4 ? randomNvfp4(n) : randomFp8(n, 128);
  std::vector<float> bias = randomFloats(n);
  Bytes deviceBias = upload(bias), d = upload(std::vector<float>(m * n, NAN));
  Bytes workspace(ownWorkspace ? kernel.workspaceBytes(m) : 0,
                  MemoryKind::Device);
  kernel.launch({.m = m,
                 .a = {a.elements.data()},
                 .aScales = a.allScales(),
                 .b = {b.elements.data()},
                 .bScales = b.allScales(),
                 .d = {d.data()},
                 .bias = deviceBias.data(),
                 .alpha = 0.75F,
                 .workspace = {workspace.data(), workspace.size()}});
  Bytes result = d.copyTo(MemoryKind::Host);
  for (int i = 0; i < m * n; ++i) {
    double expected = bias[i % n], size = expected;
    for (int at = 0; at < k; ++at) {
      double term = 0.75 * a.real[i / n * k + at] * b.real[i % n * k + at];
      expected += term;
      size += std::abs(term);
    }
    // SM90 sums FP8 products with 13 fraction bits.
    float found = static_cast<const float *>(result.data())[i];
    if (!(std::abs(found - expected) <= std::ldexp(size, fp4 ? -18 : -11)))
      throw Error("output " + std::to_string(i) + " is " +
                  std::to_string(found) + ", not " + std::to_string(expected));
  }
  std::cout << "m = " << m << " is right, with " << kernel.workspaceBytes(m)
            << " bytes of workspace\n";
}

} // namespace

int main(int argc, char **argv) try {
  if (argc != 2 && argc != 3)
    throw Error("usage: consumer blockwise|nvfp4 [EXPORTED-KERNEL]");
  bool fp4 = argv[1] == std::string("nvfp4");
  Operand nvfp4 = {Element::E2M1, Scaling::NV, ScaleLayout::Plain, true};
  Problem problem = {
      .a = fp4 ? nvfp4 : Operand{Element::E4M3, Scaling::Block1x128},
      .b = fp4 ? nvfp4 : Operand{Element::E4M3, Scaling::Block128x128},
      .n = n,
      .k = k,
      .expectedM = 128,
      .output = DataType::F32,
      .bias = DataType::F32};
  Kernel kernel = argc == 3 ? Kernel(problem, argv[2]) : Kernel(problem);
  compare(kernel, fp4, 1, false);
  compare(kernel, fp4, 200, true);
} catch (const Error &error) {
  std::cerr << "scalemm::Error: " << error.what() << "\n";
  return 1;
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 2;
}
