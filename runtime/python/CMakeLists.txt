if(NOT Python_EXECUTABLE AND Python3_EXECUTABLE)
  set(Python_EXECUTABLE ${Python3_EXECUTABLE})
endif()
find_package(Python 3.11 REQUIRED
  COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(scalemm_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  Backend.cpp Calls.cpp Checkpoint.cpp Formats.cpp Module.cpp OlderGlibc.cpp
  Signature.cpp)
target_compile_definitions(scalemm_python PRIVATE
  SCALEMM_VERSION="${PROJECT_VERSION}")
target_link_libraries(scalemm_python PRIVATE scalemm_quantize scalemm_simulator)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(scalemm_python PRIVATE LINKER:--version-script=${exports})

# PYTHONPATH=build/python imports the package as it stands in the checkout.
set(package ${PROJECT_BINARY_DIR}/python/scalemm)
set_target_properties(scalemm_python PROPERTIES
  OUTPUT_NAME _C LIBRARY_OUTPUT_DIRECTORY ${package} LINK_DEPENDS ${exports})
file(GLOB_RECURSE stale ${package}/*.py)
file(REMOVE ${stale} ${package}/__init__.py)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/scalemm scalemm/*.py)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/scalemm/${source}
    ${package}/${source} SYMBOLIC)
endforeach()

if(SKBUILD)
  # The module holds the program too, which scalemm_program.py calls. The C++
  # libraries of systems with glibc 2.34 are too old for the build's headers.
  target_link_libraries(scalemm_python PRIVATE scalemm_main)
  target_link_options(scalemm_python PRIVATE
    LINKER:--defsym=scalemm_main=main -static-libstdc++)
  install(TARGETS scalemm_python DESTINATION scalemm COMPONENT wheel)
  install(FILES scalemm_program.py DESTINATION . COMPONENT wheel)
endif()
