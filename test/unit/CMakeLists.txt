add_subdirectory(mock_cuda)

add_library(scalemm_allocations OBJECT Allocations.cpp)

add_executable(scalemm-unit-test
  AssemblerTest.cpp CacheTest.cpp ExportTest.cpp FormatsTest.cpp GuardTest.cpp
  HarnessTest.cpp
  LauncherTest.cpp LayerSchedulesTest.cpp ReleasedTest.cpp TuningTest.cpp)
set_source_files_properties(ReleasedTest.cpp PROPERTIES COMPILE_DEFINITIONS
  SCALEMM_VERSION_1="${PROJECT_SOURCE_DIR}/test/package/version1")
target_link_libraries(scalemm-unit-test PRIVATE
  scalemm_allocations scalemm_commands GTest::gtest_main)
gtest_discover_tests(scalemm-unit-test TEST_PREFIX unit.
  DISCOVERY_MODE PRE_TEST TEST_FILTER -Leaks.* PROPERTIES LABELS quick)
add_test(NAME unit.Leaks COMMAND scalemm-unit-test --gtest_filter=Leaks.*)
set_tests_properties(unit.Leaks PROPERTIES FAIL_REGULAR_EXPRESSION "Running 0 tests")

add_executable(scalemm-api-test
  ApiTest.cpp ArgumentsTest.cpp DriverTest.cpp QuantizeApiTest.cpp)
target_link_libraries(scalemm-api-test PRIVATE
  scalemm scalemm_allocations scalemm_harness scalemm_simulator
  GTest::gtest_main)

add_executable(scalemm-layer-test
  CheckpointTest.cpp ExpertsTest.cpp LayerReference.cpp LinearTest.cpp
  PrologueTest.cpp TensorTest.cpp TokenCountTest.cpp WeightOnlyTest.cpp)
target_link_libraries(scalemm-layer-test PRIVATE
  scalemm scalemm_runtime GTest::gtest_main)

# An example is the first C++ block of its page.
function(add_example target name)
  set(page ${PROJECT_SOURCE_DIR}/docs/${name}.md)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(READ ${page} text)
  string(REGEX MATCH "```cpp\n([^`]*)```" block "${text}")
  file(CONFIGURE OUTPUT ${target}.cpp CONTENT "@CMAKE_MATCH_1@" @ONLY)
  add_executable(${target} ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
  target_link_libraries(${target} PRIVATE scalemm)
endfunction()
add_example(scalemm-example guide)
add_example(scalemm-layer-example reference/cpp)

# These find libscalemm.so wherever bin/ and lib/ are copied, and the mock driver
# only when told to.
set_target_properties(scalemm-api-test scalemm-example scalemm-layer-test
  scalemm-layer-example PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../lib")

set(cache SCALEMM_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
set(mock ${CMAKE_CURRENT_BINARY_DIR}/mock_cuda)
set(mock_environment CUDA_HOME=${mock} LD_LIBRARY_PATH=${mock}/lib)
set(api $<TARGET_FILE:scalemm-api-test>)
set(layer $<TARGET_FILE:scalemm-layer-test>)
set(example ${expect} "$0 == \"d[0] = 72\"" $<TARGET_FILE:scalemm-example>)
foreach(name api layer example)
  add_gpu_test(${name} ${${name}})
  add_test(NAME mock.${name} COMMAND ${${name}})
endforeach()
# Its test for leaks reads the whole GPU's free memory.
set_tests_properties(gpu.api PROPERTIES RUN_SERIAL TRUE)
set_tests_properties(mock.api mock.layer mock.example PROPERTIES
  ENVIRONMENT "${cache};${mock_environment}"
  FAIL_REGULAR_EXPRESSION "no GPU")
set_tests_properties(mock.layer mock.example PROPERTIES LABELS quick)

find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
set(checkpoint ${CMAKE_CURRENT_BINARY_DIR}/checkpoint)
add_test(NAME layer.checkpoint COMMAND Python3::Interpreter -B
  ${PROJECT_SOURCE_DIR}/test/cli/checkpoint_reference.py ${checkpoint})
set_tests_properties(layer.checkpoint PROPERTIES FIXTURES_SETUP checkpoint)
add_test(NAME mock.layer.sm_100a COMMAND ${layer}
  --gtest_filter=LinearTest.ScalesAreSwizzled*:LinearTest.RunsEachFamily*)
set_tests_properties(mock.layer.sm_100a PROPERTIES
  ENVIRONMENT "${cache};${mock_environment};MOCK_CUDA_CAPABILITY=100"
  FAIL_REGULAR_EXPRESSION "no GPU")
set_tests_properties(gpu.layer mock.layer mock.layer.sm_100a PROPERTIES
  FIXTURES_REQUIRED checkpoint
  ENVIRONMENT_MODIFICATION SCALEMM_TEST_CHECKPOINT=set:${checkpoint})

option(SCALEMM_SANITIZERS "Also test under ASan, UBSan and TSan" OFF)
if(SCALEMM_SANITIZERS)
  add_subdirectory(sanitizers)
endif()
