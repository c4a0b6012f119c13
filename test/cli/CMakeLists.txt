find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

foreach(name commands run quantize gpu_commands tuning chart)
  add_test(NAME cli.${name}
    COMMAND Python3::Interpreter -B -m unittest -v test_${name}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(cli.${name} PROPERTIES ENVIRONMENT
    "SCALEMM_BUILD_DIR=${PROJECT_BINARY_DIR}")
endforeach()

# Random pairs, shapes, epilogues and schedules, executed and assembled.
foreach(sweep "sm_90a;1;120" "sm_100a;2;120" "sm_103a;3;40")
  list(POP_FRONT sweep arch seed cases)
  add_test(NAME sweep.${arch} COMMAND scalemm-cli check --device sim
    --arch ${arch} --seed ${seed} --sim-seed ${seed} --cases ${cases}
    --forbid-spills)
  set_tests_properties(sweep.${arch} PROPERTIES PROCESSORS 2
    FAIL_REGULAR_EXPRESSION " [1-9][0-9]* skipped")
endforeach()

add_test(NAME gpu.sweep COMMAND scalemm-cli check --device gpu --forbid-spills)
set_tests_properties(gpu.sweep PROPERTIES
  ENVIRONMENT SCALEMM_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache
  SKIP_REGULAR_EXPRESSION "${no_gpu}")
