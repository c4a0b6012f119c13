# Generates dialects/NAME/STEM{Dialect,Ops,...}.{h,cpp}.inc from STEM.td.
function(scalemm_tablegen name stem)
  set(folder ${PROJECT_BINARY_DIR}/generated/dialects/${name})
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${name}/${stem}.td)
  file(GLOB parts ${name}/*.td)
  file(MAKE_DIRECTORY ${folder})
  set(outputs)
  foreach(part Dialect:dialect Ops:op ${ARGN})
    string(REPLACE ":" ";" part ${part})
    list(GET part 0 suffix)
    list(GET part 1 generator)
    foreach(kind h:decls cpp:defs)
      string(REPLACE ":" ";" kind ${kind})
      list(GET kind 0 extension)
      list(GET kind 1 action)
      set(output ${folder}/${stem}${suffix}.${extension}.inc)
      add_custom_command(OUTPUT ${output}
        COMMAND mlir-tblgen --gen-${generator}-${action} ${source}
          ${${stem}_flags} -I${PROJECT_SOURCE_DIR}
          "-I$<JOIN:${MLIR_INCLUDE_DIRS},;-I>" -o ${output}
        DEPENDS ${parts} COMMAND_EXPAND_LISTS VERBATIM)
      list(APPEND outputs ${output})
    endforeach()
  endforeach()
  target_sources(scalemm_dialects PRIVATE ${outputs})
endfunction()

add_library(scalemm_dialects STATIC
  smm/Function.cpp smm/Smm.cpp tile/Tile.cpp tile/VerifyArithmetic.cpp
  tile/VerifyStructure.cpp)
scalemm_tablegen(smm Smm Attrs:attrdef)
# Quantize.td includes Smm.td, whose ops are generated above.
set(Quantize_flags "--op-include-regex=quantize|swizzle|dispatch|combine")
scalemm_tablegen(smm Quantize)
scalemm_tablegen(tile Tile Types:typedef Enums:enum)
# Generated code that runs for microseconds: optimising it only slows the build.
target_compile_options(scalemm_dialects PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(scalemm_dialects PUBLIC MLIRIR MLIRSideEffectInterfaces)
