find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

set(unittest ${Python3_EXECUTABLE} -B -m unittest -v)

add_test(NAME docs.generated COMMAND ${Python3_EXECUTABLE} -B
  ${PROJECT_SOURCE_DIR}/tools/docs.py --check
  --build ${PROJECT_BINARY_DIR} --llvm ${LLVM_TOOLS_BINARY_DIR})
add_test(NAME docs.pages COMMAND ${unittest} test_pages
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(docs.generated docs.pages PROPERTIES LABELS quick)

if(SCALEMM_BUILD_PYTHON)
  add_test(NAME docs.examples COMMAND ${unittest} test_examples
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  add_gpu_test(docs ${unittest} test_examples)
  set(variables PYTHONPATH=${PROJECT_BINARY_DIR}/python OMP_NUM_THREADS=1
    SCALEMM_BUILD_DIR=${PROJECT_BINARY_DIR} CXX=${CMAKE_CXX_COMPILER})
  set_tests_properties(docs.examples PROPERTIES
    ENVIRONMENT "${variables};CUDA_VISIBLE_DEVICES=-1")
  set_tests_properties(gpu.docs PROPERTIES
    ENVIRONMENT "${variables};SCALEMM_TEST_DEVICE=gpu")
endif()
