add_executable(scalemm-compiler-test BlackwellTest.cpp CompilerTest.cpp)
target_link_libraries(scalemm-compiler-test PRIVATE
  scalemm_runtime GTest::gtest_main)
set_target_properties(scalemm-compiler-test PROPERTIES COMPILE_FLAGS -O0)
gtest_discover_tests(scalemm-compiler-test TEST_PREFIX compiler.
  DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES LABELS quick)
