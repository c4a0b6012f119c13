find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)

# Everything but the grammar, so that tests can reach the parsers.
add_library(scalemm_commands STATIC
  Cache.cpp
  Compile.cpp
  Info.cpp
  Layers.cpp
  Pairs.cpp
  Tune.cpp
  bench/Bench.cpp
  bench/CublasLt.cpp
  bench/Draw.cpp
  bench/Measure.cpp
  bench/Overhead.cpp
  bench/Quantizers.cpp
  bench/Report.cpp
  check/Check.cpp
  check/Experts.cpp
  check/QuantizerCase.cpp
  check/Quantizers.cpp
  common/Csv.cpp
  common/Input.cpp
  common/Options.cpp
  common/Recovery.cpp
  common/Samples.cpp
  common/Shapes.cpp
  common/Table.cpp
  common/Terminal.cpp
  quantize/Contents.cpp
  quantize/Quantize.cpp
  quantize/Selection.cpp
  report/Checks.cpp
  report/Child.cpp
  report/Report.cpp
  report/Times.cpp
  run/Inputs.cpp
  run/Records.cpp
  run/Run.cpp
  run/Sources.cpp)
target_compile_definitions(scalemm_commands PUBLIC
  SCALEMM_VERSION="${PROJECT_VERSION}")
target_link_libraries(scalemm_commands
  PUBLIC scalemm_quantize scalemm_tuner scalemm_simulator
  PRIVATE fmt::fmt-header-only)

# The wheel links it into the Python module.
add_library(scalemm_main OBJECT Main.cpp)
target_link_libraries(scalemm_main PUBLIC scalemm_commands PRIVATE CLI11::CLI11)

add_executable(scalemm-cli)
set_target_properties(scalemm-cli PROPERTIES OUTPUT_NAME scalemm)
target_link_libraries(scalemm-cli PRIVATE scalemm_main)
