find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

set(environment SCALEMM_BUILD_DIR=${PROJECT_BINARY_DIR}
  PYTHONPATH=${PROJECT_SOURCE_DIR}/test/cli CMAKE_COMMAND=${CMAKE_COMMAND})
foreach(name package setup)
  add_test(NAME install.${name}
    COMMAND Python3::Interpreter -B -m unittest -v test_${name}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(install.${name} PROPERTIES ENVIRONMENT "${environment}")
endforeach()
