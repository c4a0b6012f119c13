cmake_minimum_required(VERSION 3.25)
project(scalemm VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

option(SCALEMM_BUILD_TESTS "Build the tests" ON)
option(SCALEMM_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF)

find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
find_package(Threads REQUIRED)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})

# MLIR's targets name the shared libLLVM, which is 150 MB and can clash with
# another LLVM in the host process. Point that name at the static components.
llvm_map_components_to_libnames(scalemm_llvm_libraries
  nvptxcodegen nvptxdesc nvptxinfo passes irreader linker frontendopenmp
  bitwriter)
get_property(scalemm_imported DIRECTORY PROPERTY IMPORTED_TARGETS)
foreach(target IN LISTS scalemm_imported)
  get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
  if(libraries)
    list(TRANSFORM libraries REPLACE "^LLVM$" "${scalemm_llvm_libraries}")
    set_target_properties(${target} PROPERTIES
      INTERFACE_LINK_LIBRARIES "${libraries}")
  endif()
endforeach()

add_compile_options(-Wall -Wextra -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)
include_directories(${PROJECT_SOURCE_DIR} compiler/include runtime/include)
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS}
  ${PROJECT_BINARY_DIR}/generated)

add_subdirectory(dialects)
add_subdirectory(compiler)
add_subdirectory(runtime)
add_subdirectory(tools)
if(SCALEMM_BUILD_PYTHON)
  add_subdirectory(runtime/python)
endif()
if(SCALEMM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()

# The library holds all that it needs of MLIR and LLVM, so its exported target
# is the whole package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/scalemm)
write_basic_package_version_file(scalemmConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)
install(TARGETS scalemm EXPORT scalemm
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS scalemm-cli)
install(DIRECTORY compiler/include/ runtime/include/ TYPE INCLUDE)
install(EXPORT scalemm NAMESPACE scalemm:: FILE scalemmConfig.cmake
  DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/scalemmConfigVersion.cmake
  DESTINATION ${package})
install(FILES LICENSE TYPE DOC)
# conda-forge's C++ library is newer than the one that the system's programs load.
if(EXISTS ${LLVM_INSTALL_PREFIX}/conda-meta)
  foreach(target scalemm scalemm-cli scalemm_python)
    if(TARGET ${target})
      target_link_options(${target} PRIVATE -static-libstdc++)
    endif()
  endforeach()
endif()
