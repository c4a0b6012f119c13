find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

set(variables
  PYTHONPATH=${PROJECT_BINARY_DIR}/python
  OMP_NUM_THREADS=1
  SCALEMM_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache
  SCALEMM_PROGRAM=$<TARGET_FILE:scalemm-cli>
  SCALEMM_CUDA_ROOT=${SCALEMM_CUDA_ROOT}
  SCALEMM_MOCK_CUDA=${PROJECT_BINARY_DIR}/test/unit/mock_cuda)
function(add_pytest name)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B -m pytest ${ARGN}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${variables}")
endfunction()

# The files that start no processes share one, since importing PyTorch is slow.
foreach(name distributed import install vllm)
  add_pytest(python.${name} test_${name}.py -m "not gpu")
  list(APPEND others --ignore=test_${name}.py)
endforeach()
add_pytest(python.api ${others} -m "not gpu")
set_tests_properties(python.distributed python.install PROPERTIES PROCESSORS 2)

# vLLM needs a later transformers than the other tests have, and so a folder of its own.
set(vllm ${CMAKE_CURRENT_BINARY_DIR}/vllm)
add_test(NAME python.vllm.install COMMAND sh -c
  [[cmp -s "$1" "$2/installed" || { rm -rf "$2" &&
    "$0" -m pip install -q --no-deps --no-compile -r "$1" --target "$2" && cp "$1" "$2/installed"; }]]
  ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/vllm-requirements.txt ${vllm})
set_tests_properties(python.vllm.install PROPERTIES FIXTURES_SETUP vllm)
set_tests_properties(python.vllm PROPERTIES FIXTURES_REQUIRED vllm
  ENVIRONMENT_MODIFICATION PYTHONPATH=path_list_append:${vllm})

# A product, a quantiser, and a layer for each of inference and training.
add_pytest(python.sample test_scaled_mm.py::test_output_types_and_the_result_scale
  test_tensor.py::test_options test_inference.py::test_static_input_scale
  test_training.py::test_the_three_products -m "not gpu")
set_tests_properties(python.sample PROPERTIES LABELS quick)

add_gpu_test(python ${Python3_EXECUTABLE} -B -m pytest -m gpu)
set_tests_properties(gpu.python PROPERTIES ENVIRONMENT "${variables}")
