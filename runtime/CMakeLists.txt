add_subdirectory(simulator)

# Only headers are needed to build: NVIDIA's libraries are loaded at run time.
find_path(SCALEMM_CUDA_ROOT include/cuda.h
  HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /usr
  DOC "A CUDA 13 toolkit, or the nvidia/cu13 folder of NVIDIA's wheels")
if(NOT EXISTS ${SCALEMM_CUDA_ROOT}/include/cuda.h)
  message(FATAL_ERROR "Found no CUDA headers. Set CUDA_HOME, or run "
    "tools/quickstart.sh, which installs them.")
endif()
set(SCALEMM_PTXAS_ROOT "" CACHE PATH
  "A folder with a bin/ptxas for Blackwell, if the toolkit's is before 13.2.86")

find_package(nlohmann_json 3.11 REQUIRED)

add_library(scalemm_runtime STATIC
  api/Contexts.cpp
  cache/DiskCache.cpp
  cache/Entry.cpp
  cache/KernelCache.cpp
  cache/KernelFile.cpp
  cache/StoredLaunch.cpp
  checkpoint/Families.cpp
  checkpoint/Index.cpp
  checkpoint/Integers.cpp
  checkpoint/Layers.cpp
  checkpoint/Layouts.cpp
  checkpoint/Leftovers.cpp
  checkpoint/Load.cpp
  checkpoint/Reader.cpp
  checkpoint/Record.cpp
  checkpoint/Rotations.cpp
  checkpoint/Scales.cpp
  checkpoint/Shards.cpp
  checkpoint/config/CompressedTensors.cpp
  checkpoint/config/Config.cpp
  checkpoint/config/Fields.cpp
  checkpoint/config/Gptq.cpp
  checkpoint/config/Markers.cpp
  checkpoint/config/ModelOpt.cpp
  checkpoint/config/Quark.cpp
  checkpoint/config/Simple.cpp
  checkpoint/config/Targets.cpp
  cuda/Assembler.cpp
  cuda/Context.cpp
  cuda/CudaDevice.cpp
  cuda/Driver.cpp
  cuda/Memory.cpp
  cuda/Nvrtc.cpp
  cuda/PointerChecker.cpp
  cuda/Toolkit.cpp
  experts/Layer.cpp
  formats/Layout.cpp
  formats/Recipes.cpp
  formats/Safetensors.cpp
  formats/Scheme.cpp
  jit/Build.cpp
  jit/CudaFunction.cpp
  jit/Export.cpp
  jit/TuningFile.cpp
  jit/WarmUp.cpp
  launch/Bindings.cpp
  launch/Launcher.cpp
  launch/LoadedModule.cpp
  launch/TensorChecks.cpp
  quantize/Kernels.cpp
  quantize/Parameters.cpp
  support/Files.cpp
  support/Json.cpp
  support/SharedFiles.cpp
  support/Text.cpp)
target_include_directories(scalemm_runtime SYSTEM PUBLIC
  ${SCALEMM_CUDA_ROOT}/include)
# A wheel's may be a temporary folder, in which anyone could later put a ptxas.
set_property(SOURCE cuda/Toolkit.cpp PROPERTY COMPILE_DEFINITIONS
  SCALEMM_CUDA_ROOT="$<$<NOT:$<BOOL:${SKBUILD}>>:${SCALEMM_CUDA_ROOT}>"
  SCALEMM_PTXAS_ROOT="${SCALEMM_PTXAS_ROOT}")
target_link_libraries(scalemm_runtime PUBLIC
  scalemm_compiler scalemm_problem nlohmann_json::nlohmann_json
  Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(harness)
add_subdirectory(quantize)

add_library(scalemm_tuner STATIC tune/Choice.cpp tune/Tuner.cpp)
target_link_libraries(scalemm_tuner PUBLIC scalemm_harness)

add_library(scalemm SHARED
  api/Experts.cpp
  api/Gemm.cpp
  api/Quantize.cpp
  layer/Bytes.cpp
  layer/Checkpoint.cpp
  layer/Forward.cpp
  layer/Steps.cpp
  layer/Tensor.cpp
  layer/Training.cpp)
target_link_libraries(scalemm PRIVATE scalemm_tuner scalemm_quantize)
add_library(scalemm::scalemm ALIAS scalemm)
target_include_directories(scalemm INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/compiler/include>)
target_compile_features(scalemm INTERFACE cxx_std_20)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(scalemm PRIVATE
  LINKER:--version-script=${exports} LINKER:-z,defs)
set_target_properties(scalemm PROPERTIES LINK_DEPENDS ${exports})
