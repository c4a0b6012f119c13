find_package(GTest REQUIRED)
include(GoogleTest)

# What a test prints on a machine with no GPU that we support.
set(no_gpu "no GPU|libcuda.so.1: cannot open|NO_DEVICE|but scalemm needs")

add_subdirectory(cli)
add_subdirectory(compiler)
add_subdirectory(fuzz)
add_subdirectory(lit)
add_subdirectory(package)
add_subdirectory(simulator)
add_subdirectory(unit)
if(SCALEMM_BUILD_PYTHON)
  add_subdirectory(python)
endif()
