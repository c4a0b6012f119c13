find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)

# Everything but the grammar, so that tests can reach the parsers.
add_library(scalemm_commands STATIC
  Check.cpp
  Compile.cpp
  Info.cpp
  Input.cpp
  Layers.cpp
  ListLayers.cpp
  Options.cpp
  Pairs.cpp
  Recovery.cpp
  Run.cpp
  RunRecipes.cpp
  RunSources.cpp
  Terminal.cpp
  bench/Bench.cpp
  bench/CublasLt.cpp
  bench/Measure.cpp
  bench/Overhead.cpp
  bench/Report.cpp
  bench/Shapes.cpp
  quantize/Bench.cpp
  quantize/Check.cpp
  quantize/Contents.cpp
  quantize/Quantize.cpp
  quantize/Samples.cpp
  quantize/Selection.cpp
  quantize/Trial.cpp)
target_compile_definitions(scalemm_commands PUBLIC
  SCALEMM_VERSION="${PROJECT_VERSION}")
target_link_libraries(scalemm_commands
  PUBLIC scalemm_quantize scalemm_tuner scalemm_simulator
  PRIVATE fmt::fmt-header-only)

add_executable(scalemm-cli Main.cpp)
set_target_properties(scalemm-cli PROPERTIES OUTPUT_NAME scalemm)
target_link_libraries(scalemm-cli PRIVATE scalemm_commands CLI11::CLI11)
