// cuBLASLt is column-major, so it computes D's transpose as B * A^T: our B is
// its A, transposed, and our A is its B.

#include "tools/scalemm/bench/CublasLt.h"

#include "compiler/problem/Formats.h"
#include "compiler/problem/Legality.h"
#include "runtime/cuda/Toolkit.h"
#include "llvm/Support/MathExtras.h"

#include <cublasLt.h>

#define SCALEMM_CUBLAS_FUNCTIONS(X)                                            \
  X(cublasLtCreate)                                                            \
  X(cublasLtDestroy)                                                           \
  X(cublasLtGetStatusName)                                                     \
  X(cublasLtGetVersion)                                                        \
  X(cublasLtMatmul)                                                            \
  X(cublasLtMatmulAlgoGetHeuristic)                                            \
  X(cublasLtMatmulDescCreate)                                                  \
  X(cublasLtMatmulDescDestroy)                                                 \
  X(cublasLtMatmulDescSetAttribute)                                            \
  X(cublasLtMatmulPreferenceCreate)                                            \
  X(cublasLtMatmulPreferenceDestroy)                                           \
  X(cublasLtMatmulPreferenceSetAttribute)                                      \
  X(cublasLtMatrixLayoutCreate)                                                \
  X(cublasLtMatrixLayoutDestroy)

#define SCALEMM_CUBLAS(api, function, ...)                                     \
  SCALEMM_TRY((api).check((api).function(__VA_ARGS__), #function))

using llvm::Expected;

namespace scalemm::cli {
namespace {

constexpr uint64_t workspaceBytes = 32 << 20;
constexpr int heuristicCount = 6;

struct Api {
  SCALEMM_CUBLAS_FUNCTIONS(SCALEMM_DECLARE_FUNCTION)
  std::string path;

  llvm::Error check(cublasStatus_t status, const char *call) const {
    if (status == CUBLAS_STATUS_SUCCESS)
      return llvm::Error::success();
    return makeError("{0} gave {1}", call, cublasLtGetStatusName(status));
  }
};

/// The descriptors of one product.
struct Matmul {
  Matmul(const Api &api, bool bf16) : api(api), bf16(bf16) {}
  Matmul(const Matmul &) = delete;
  ~Matmul() {
    for (cublasLtMatrixLayout_t layout : {left, right, result})
      if (layout)
        api.cublasLtMatrixLayoutDestroy(layout);
    if (operation)
      api.cublasLtMatmulDescDestroy(operation);
    if (preference)
      api.cublasLtMatmulPreferenceDestroy(preference);
  }

  template <typename Value>
  llvm::Error set(cublasLtMatmulDescAttributes_t attribute, Value value) {
    SCALEMM_CUBLAS(api, cublasLtMatmulDescSetAttribute, operation, attribute,
                   static_cast<const void *>(&value), sizeof(Value));
    return llvm::Error::success();
  }
  llvm::Error setScales(const Arguments &arguments) {
    if (bf16)
      return llvm::Error::success();
    SCALEMM_TRY(
        set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, arguments.bScales.data));
    return set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, arguments.aScales.data);
  }
  llvm::Error describe(const Problem &problem, const Arguments &arguments);

  const Api &api;
  bool bf16;
  cublasLtMatmulDesc_t operation = nullptr;
  cublasLtMatrixLayout_t left = nullptr, right = nullptr, result = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
};

} // namespace

static Expected<Api> load() {
  SCALEMM_ASSIGN(
      Library library,
      Library::open("libcublasLt.so.13",
                    "set CUDA_HOME to a CUDA 13 toolkit, run `pip "
                    "install nvidia-cublas`, or bench with --no-peer"));
  Api table;
  SCALEMM_CUBLAS_FUNCTIONS(SCALEMM_BIND_FUNCTION)
  table.path = library.path();
  return table;
}

static Expected<const Api *> loadApi() {
  static const Loaded<Api> loaded(load());
  return loaded.get();
}

Expected<std::string> describeCublasLt() {
  SCALEMM_ASSIGN(const Api *api, loadApi());
  size_t version = api->cublasLtGetVersion();
  return llvm::formatv("{0}.{1}.{2}, {3}", version / 10000, version / 100 % 100,
                       version % 100, api->path)
      .str();
}

static cudaDataType typeOf(Element element) {
  return element == Element::E4M3   ? CUDA_R_8F_E4M3
         : element == Element::E5M2 ? CUDA_R_8F_E5M2
                                    : CUDA_R_4F_E2M1;
}

static int32_t scaleModeOf(Scaling scaling) {
  switch (scaling) {
  case Scaling::Tensor:
    return CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F;
  case Scaling::Row:
    return CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F;
  case Scaling::Block1x128:
    return CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F;
  case Scaling::Block128x128:
    return CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F;
  case Scaling::MX:
    return CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0;
  case Scaling::NV:
    return CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3;
  case Scaling::None:
  case Scaling::Block1x32:
  case Scaling::Block1x64:
    break;
  }
  llvm_unreachable("such pairs are timed beside bf16");
}

bool peerTakesBf16(const Operand &a, const Operand &b, Arch arch) {
  std::optional<Placement> sites =
      llvm::expectedToOptional(placeScales(a, b, arch));
  // cuBLASLt multiplies no FP6.
  bool fp6 = elementBits(a.element) == 6 || elementBits(b.element) == 6;
  return sites && (sites->widens || fp6 ||
                   (sites->a == Site::Operand && sites->b == Site::Operand));
}

void useCublasLayout(Case &test) {
  for (auto [operand, storage] : {std::pair{&test.problem.a, &test.aScale},
                                  {&test.problem.b, &test.bScale}}) {
    int64_t columns = scaleShape(operand->scaling, 1, test.problem.k).columns;
    if (hasNarrowScales(*operand))
      operand->scaleLayout = ScaleLayout::Swizzled;
    storage->columnMajor =
        operand->scaling == Scaling::Block1x128 && !isInteger(*operand);
    if (operand->scaling == Scaling::Block128x128)
      storage->padding = llvm::alignTo(columns, 4) - columns;
  }
}

llvm::Error Matmul::describe(const Problem &problem,
                             const Arguments &arguments) {
  SCALEMM_CUBLAS(api, cublasLtMatmulDescCreate, &operation, CUBLAS_COMPUTE_32F,
                 CUDA_R_32F);
  SCALEMM_TRY(set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T));
  SCALEMM_TRY(set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_N));
  if (!bf16) {
    SCALEMM_TRY(
        set<int8_t>(CUBLASLT_MATMUL_DESC_FAST_ACCUM, problem.fastAccum));
    SCALEMM_TRY(
        set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, scaleModeOf(problem.b.scaling)));
    SCALEMM_TRY(
        set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, scaleModeOf(problem.a.scaling)));
  }
  SCALEMM_TRY(setScales(arguments));
  auto stored = [&](const Operand &operand) {
    return bf16 ? CUDA_R_16BF : typeOf(operand.element);
  };
  SCALEMM_CUBLAS(api, cublasLtMatrixLayoutCreate, &left, stored(problem.b),
                 problem.k, problem.n, problem.k);
  SCALEMM_CUBLAS(api, cublasLtMatrixLayoutCreate, &right, stored(problem.a),
                 problem.k, arguments.m, problem.k);
  SCALEMM_CUBLAS(api, cublasLtMatrixLayoutCreate, &result, CUDA_R_16BF,
                 problem.n, arguments.m, problem.n);
  SCALEMM_CUBLAS(api, cublasLtMatmulPreferenceCreate, &preference);
  SCALEMM_CUBLAS(api, cublasLtMatmulPreferenceSetAttribute, preference,
                 CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspaceBytes,
                 sizeof(workspaceBytes));
  return llvm::Error::success();
}

Expected<std::unique_ptr<CublasLt>> CublasLt::create(Device &device) {
  SCALEMM_ASSIGN(const Api *api, loadApi());
  std::unique_ptr<CublasLt> peer(new CublasLt);
  SCALEMM_CUBLAS(*api, cublasLtCreate, &peer->handle);
  SCALEMM_ASSIGN(peer->workspace, Buffer::allocate(device, workspaceBytes));
  return peer;
}

CublasLt::~CublasLt() {
  if (handle)
    llvm::cantFail(loadApi())->cublasLtDestroy(handle);
}

Expected<std::vector<CublasLt::Algorithm>>
CublasLt::algorithms(const Problem &problem, const Arguments &arguments,
                     bool bf16) {
  SCALEMM_ASSIGN(const Api *api, loadApi());
  for (const Operand &operand : {problem.a, problem.b})
    if (!bf16 && (operand.order == Order::MNMajor ||
                  (hasNarrowScales(operand) &&
                   operand.scaleLayout == ScaleLayout::Plain)))
      return makeError("it is given only K-major operands, and mx and nv "
                       "scales only swizzled");
  auto matmul = std::make_shared<Matmul>(*api, bf16);
  SCALEMM_TRY(matmul->describe(problem, arguments));
  cublasLtMatmulHeuristicResult_t found[heuristicCount] = {};
  int count = 0;
  SCALEMM_CUBLAS(*api, cublasLtMatmulAlgoGetHeuristic, handle,
                 matmul->operation, matmul->left, matmul->right, matmul->result,
                 matmul->result, matmul->preference, heuristicCount, found,
                 &count);
  if (count == 0)
    return makeError("cublasLtMatmulAlgoGetHeuristic found no algorithm");

  std::vector<Algorithm> algorithms;
  for (const auto &heuristic : llvm::ArrayRef(found, count))
    algorithms.emplace_back(
        [this, matmul, algorithm = heuristic.algo](
            const Arguments &launch, void *stream) -> llvm::Error {
          const float alpha = 1;
          const float beta = 0;
          SCALEMM_TRY(matmul->setScales(launch));
          SCALEMM_CUBLAS(matmul->api, cublasLtMatmul, handle, matmul->operation,
                         &alpha, launch.b.data, matmul->left, launch.a.data,
                         matmul->right, &beta, launch.d.data, matmul->result,
                         launch.d.data, matmul->result, &algorithm,
                         workspace.pointer(), workspaceBytes,
                         static_cast<cudaStream_t>(stream));
          return llvm::Error::success();
        });
  return algorithms;
}

} // namespace scalemm::cli
