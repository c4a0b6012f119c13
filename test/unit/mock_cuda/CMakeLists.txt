# Laid out as a toolkit. A test opts in with CUDA_HOME and LD_LIBRARY_PATH.
add_library(mock_cuda SHARED Description.cpp Driver.cpp Machine.cpp)
set_target_properties(mock_cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)
target_include_directories(mock_cuda SYSTEM PRIVATE
  ${SCALEMM_CUDA_ROOT}/include)
target_link_libraries(mock_cuda PRIVATE scalemm_problem scalemm_simulator)
# With a C++ library of its own, its allocations do not count as the caller's.
target_link_options(mock_cuda PRIVATE -static-libstdc++
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
configure_file(ptxas bin/ptxas COPYONLY)
