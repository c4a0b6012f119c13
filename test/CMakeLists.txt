find_package(GTest REQUIRED)
include(GoogleTest)

set(expect ${CMAKE_CURRENT_SOURCE_DIR}/expect.sh)

# Adds the test gpu.NAME, which is skipped without a GPU that we support.
# With one, it fails if its program finds none.
function(add_gpu_test name)
  add_test(NAME gpu.${name} COMMAND ${PROJECT_SOURCE_DIR}/test/on_gpu.sh
    $<TARGET_FILE:scalemm-cli> ${ARGN}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(gpu.${name} PROPERTIES SKIP_RETURN_CODE 77
    FAIL_REGULAR_EXPRESSION "no GPU"
    ENVIRONMENT SCALEMM_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endfunction()

add_subdirectory(cli)
add_subdirectory(compiler)
add_subdirectory(docs)
add_subdirectory(fuzz)
add_subdirectory(layout)
add_subdirectory(lit)
add_subdirectory(package)
add_subdirectory(simulator)
add_subdirectory(unit)
if(SCALEMM_BUILD_PYTHON)
  add_subdirectory(python)
endif()
