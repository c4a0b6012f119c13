add_executable(scalemm-simulator-test
  unit/BarrierTest.cpp
  unit/CopyTest.cpp
  unit/DeviceTest.cpp
  unit/ScalarTest.cpp
  unit/Snippet.cpp
  unit/TensorCoreTest.cpp
  unit/WarpMmaTest.cpp)
target_link_libraries(scalemm-simulator-test PRIVATE
  scalemm_simulator GTest::gtest_main)

add_executable(scalemm-simulator-kernel-test
  kernels/EdgesTest.cpp
  kernels/FormsTest.cpp
  kernels/GroupsTest.cpp
  kernels/HandWrittenTest.cpp
  kernels/MutationTest.cpp
  kernels/SimulatedGemm.cpp
  kernels/VaryingKTest.cpp
  kernels/WorkspaceTest.cpp)
target_compile_definitions(scalemm-simulator-kernel-test PRIVATE
  SCALEMM_KERNELS="${CMAKE_CURRENT_SOURCE_DIR}/kernels"
  SCALEMM_SIMULATOR_PAGE="${PROJECT_SOURCE_DIR}/docs/internals/simulator.md"
  SCALEMM_CALIBRATION_BUILD="${CMAKE_CURRENT_BINARY_DIR}/calibration")
target_link_libraries(scalemm-simulator-kernel-test PRIVATE
  scalemm_harness scalemm_quantize scalemm_simulator GTest::gtest_main)

# The tests' own code is slow to optimise and takes no time to run.
set_target_properties(scalemm-simulator-test scalemm-simulator-kernel-test
  PROPERTIES COMPILE_FLAGS -O0)

gtest_discover_tests(scalemm-simulator-test TEST_PREFIX simulator.
  DISCOVERY_MODE PRE_TEST PROPERTIES LABELS quick)
gtest_discover_tests(scalemm-simulator-kernel-test TEST_PREFIX simulator.
  DISCOVERY_MODE PRE_TEST TEST_FILTER -Forms.*)
add_test(NAME calibration.forms
  COMMAND scalemm-simulator-kernel-test --gtest_filter=Forms.*)
set_tests_properties(calibration.forms PROPERTIES
  FIXTURES_REQUIRED calibrated SKIP_REGULAR_EXPRESSION "\\[  SKIPPED \\]")

add_subdirectory(calibration)
