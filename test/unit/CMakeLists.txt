add_subdirectory(mock_cuda)

add_library(scalemm_allocations OBJECT Allocations.cpp)

add_executable(scalemm-unit-test
  AssemblerTest.cpp CacheTest.cpp FormatsTest.cpp HarnessTest.cpp
  LauncherTest.cpp TuningTest.cpp)
target_link_libraries(scalemm-unit-test PRIVATE
  scalemm_allocations scalemm_commands GTest::gtest_main)
gtest_discover_tests(scalemm-unit-test TEST_PREFIX unit.
  DISCOVERY_MODE PRE_TEST)

add_executable(scalemm-api-test ApiTest.cpp QuantizeApiTest.cpp)
target_link_libraries(scalemm-api-test PRIVATE
  scalemm scalemm_allocations scalemm_harness GTest::gtest_main)

# The example is the first C++ block of the API's page.
set(page ${PROJECT_SOURCE_DIR}/docs/api.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} text)
string(REGEX MATCH "```cpp\n([^`]*)```" block "${text}")
file(CONFIGURE OUTPUT Example.cpp CONTENT "@CMAKE_MATCH_1@" @ONLY)
add_executable(scalemm-example ${CMAKE_CURRENT_BINARY_DIR}/Example.cpp)
target_include_directories(scalemm-example SYSTEM PRIVATE
  ${SCALEMM_CUDA_ROOT}/include)
target_link_libraries(scalemm-example PRIVATE scalemm mock_cuda)

# Both find libscalemm.so wherever bin/ and lib/ are copied, and the mock driver
# only when told to.
set_target_properties(scalemm-api-test scalemm-example PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../lib")

set(cache SCALEMM_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
set(mock ${CMAKE_CURRENT_BINARY_DIR}/mock_cuda)
foreach(device gpu mock)
  add_test(NAME ${device}.api COMMAND scalemm-api-test)
  add_test(NAME ${device}.example COMMAND scalemm-example)
  set_tests_properties(${device}.example PROPERTIES
    PASS_REGULAR_EXPRESSION "^d\\[0\\] = 72\n$")
endforeach()
set_tests_properties(gpu.api gpu.example PROPERTIES ENVIRONMENT ${cache}
  SKIP_REGULAR_EXPRESSION "${no_gpu}")
set_tests_properties(mock.api mock.example PROPERTIES
  ENVIRONMENT "${cache};CUDA_HOME=${mock};LD_LIBRARY_PATH=${mock}/lib"
  FAIL_REGULAR_EXPRESSION "no GPU")
