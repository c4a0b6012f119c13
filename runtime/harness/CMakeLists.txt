# NVRTC compiles these files' text when a GPU needs the reference.
set(kernel_sources ../formats/NumberFormat.h Data.h Reference.h Compare.h
  Kernels.cu)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  ${kernel_sources})
set(kernel_text "")
foreach(source IN LISTS kernel_sources)
  file(READ ${source} text)
  string(APPEND kernel_text "R\"source(${text})source\"\n")
endforeach()
file(CONFIGURE OUTPUT HarnessKernels.inc CONTENT "@kernel_text@" @ONLY)

# Random cases, their data and a reference and timing, for the tuner, the command
# line and tests.
add_library(scalemm_harness STATIC
  Benchmark.cpp Case.cpp Harness.cpp Routing.cpp Timer.cpp Verify.cpp
  Workload.cpp)
target_include_directories(scalemm_harness PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(scalemm_harness PUBLIC scalemm_runtime)
