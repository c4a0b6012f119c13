find_package(Python3 COMPONENTS Interpreter)
find_program(SCALEMM_NVCC nvcc HINTS ${SCALEMM_CUDA_ROOT}/bin)
find_program(SCALEMM_CLANG NAMES clang++-22 clang++)

add_library(scalemm_simulator_bridge MODULE Bridge.cpp)
target_link_libraries(scalemm_simulator_bridge PRIVATE scalemm_simulator)

add_test(NAME tools.beside_cutlass
  COMMAND ${Python3_EXECUTABLE} -B -m unittest test_beside_cutlass
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

# Sets `result` to the folder of a Python package, or to nothing.
function(find_python_package result name)
  execute_process(
    COMMAND ${Python3_EXECUTABLE} -c "import importlib.util as u; \
print(u.find_spec('${name}').submodule_search_locations[0], end='')"
    OUTPUT_VARIABLE folder ERROR_QUIET)
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

# Runs test_NAME.py, which writes NAME.forms for calibration.forms to read.
function(add_calibration name)
  add_test(NAME calibration.${name}
    COMMAND ${Python3_EXECUTABLE} -B -m unittest test_${name}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(TEST calibration.${name} PROPERTY FIXTURES_SETUP calibrated)
  set_property(TEST calibration.${name} PROPERTY ENVIRONMENT
    SCALEMM_SIMULATOR_BRIDGE=$<TARGET_FILE:scalemm_simulator_bridge>
    SCALEMM_CALIBRATED_FORMS=${CMAKE_CURRENT_BINARY_DIR}/${name}.forms
    ${ARGN})
endfunction()

function(skip_calibration name needs)
  file(REMOVE ${CMAKE_CURRENT_BINARY_DIR}/${name}.forms)
  add_test(NAME calibration.${name}
    COMMAND ${CMAKE_COMMAND} -E echo "Skipped: needs ${needs}")
  set_tests_properties(calibration.${name} PROPERTIES
    SKIP_REGULAR_EXPRESSION Skipped)
endfunction()

find_python_package(numpy numpy)
find_python_package(triton triton)
find_python_package(cutlass cutlass_library)

if(numpy AND triton)
  add_calibration(triton TRITON_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/triton)
else()
  skip_calibration(triton "test/simulator/requirements.txt")
endif()

if(NOT (numpy AND cutlass AND SCALEMM_NVCC AND SCALEMM_CLANG))
  skip_calibration(cutlass "test/simulator/requirements.txt, nvcc and clang++")
  return()
endif()

file(REAL_PATH ${SCALEMM_NVCC} nvcc)
cmake_path(GET nvcc PARENT_PATH nvcc_folder)
cmake_path(GET nvcc_folder PARENT_PATH toolkit)
set(source ${CMAKE_CURRENT_SOURCE_DIR}/CutlassGemms.cu)
set(inputs ${source} ${CMAKE_CURRENT_SOURCE_DIR}/CutlassGemm.h
  ${cutlass}/source/include/cutlass/version.h)
set(common ${source} -DNDEBUG -I${cutlass}/source/include)

# Compiles some GEMMs to `file`, and adds it to `outputs`.
function(compile_gemms file)
  list(JOIN ARGN ")EXPORT(" exports)
  set(arguments ${common} -o ${file} "-DEXPORTS=EXPORT(${exports})")
  set(arch sm_100a)
  if(ARGV1 MATCHES "^K96")
    set(arch sm_103a)
  elseif(ARGV1 MATCHES "^Sm120")
    set(arch sm_120a)
  endif()
  if(file MATCHES "ptx$")
    set(command ${SCALEMM_NVCC} -std=c++17 ${arguments} -ptx -arch=${arch}
      --expt-relaxed-constexpr)
  else()
    # Clang can compile the host's half alone, which nvcc cannot.
    set(command ${SCALEMM_CLANG} -std=c++20 -x cuda ${arguments} -shared -fPIC
      --cuda-host-only --cuda-path=${toolkit} -I${toolkit}/include/cccl -w
      -D__CUDACC_VER_MAJOR__=13 -D__CUDACC_VER_MINOR__=0
      -DCUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL)
  endif()
  add_custom_command(OUTPUT ${file} DEPENDS ${inputs} COMMAND ${command} VERBATIM)
  set(outputs ${outputs} ${file} PARENT_SCOPE)
endfunction()

set(gemms Fp8 Fp8Pair MixedPair Mxfp6Pair Mxfp4Pair Nvfp4Pair K96NvPair
  Sm120Fp4ByFp6)
set(outputs)
compile_gemms(host.so ${gemms})
# One at a time, because each takes nvcc gigabytes.
foreach(gemm ${gemms})
  compile_gemms(${gemm}.ptx ${gemm})
endforeach()

# This takes minutes, so it is part of the test and not of the default build.
add_custom_target(scalemm_cutlass_gemms DEPENDS ${outputs})
add_test(NAME calibration.cutlass.compile COMMAND ${CMAKE_COMMAND}
  --build ${PROJECT_BINARY_DIR} --target scalemm_cutlass_gemms --parallel 2)
set_tests_properties(calibration.cutlass.compile PROPERTIES
  FIXTURES_SETUP cutlass PROCESSORS 2)
add_calibration(cutlass SCALEMM_CUTLASS_BUILD=${CMAKE_CURRENT_BINARY_DIR})
set_tests_properties(calibration.cutlass PROPERTIES FIXTURES_REQUIRED cutlass)

# Kernels of one target share most of their templates, and so a compilation.
set(sm100 Bf16Pair Mxfp8Pair Fp6Pair)
set(sm103 K96Mx K96MxPair K96Nv)
set(sm120 Sm120Fp8 Sm120Mxfp8 Sm120Fp8ByFp4 Sm120Fp6 Sm120Fp6ByFp8 Sm120Mxfp4
  Sm120Nvfp4)
set(outputs)
compile_gemms(more.so ${sm100} ${sm103} ${sm120})
foreach(target sm100 sm103 sm120)
  compile_gemms(more_${target}.ptx ${${target}})
endforeach()
add_custom_target(calibrate-more DEPENDS ${outputs} VERBATIM USES_TERMINAL
  COMMAND ${CMAKE_COMMAND} -E env
    SCALEMM_SIMULATOR_BRIDGE=$<TARGET_FILE:scalemm_simulator_bridge>
    SCALEMM_SIMULATOR_PAGE=${PROJECT_SOURCE_DIR}/docs/internals/simulator.md
    SCALEMM_CUTLASS_BUILD=${CMAKE_CURRENT_BINARY_DIR}
    ${Python3_EXECUTABLE} -B -m unittest test_cutlass_more
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_dependencies(calibrate-more scalemm_simulator_bridge)
