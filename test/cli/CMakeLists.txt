find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

foreach(name commands assembly run export files limits decoding epilogues groups checkpoints checkpoint_kinds integers quantize gpu_commands tuning faults ptxas released chart fit report)
  add_test(NAME cli.${name}
    COMMAND Python3::Interpreter -B -m unittest -v test_${name}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(cli.${name} PROPERTIES ENVIRONMENT
    "SCALEMM_BUILD_DIR=${PROJECT_BINARY_DIR}")
endforeach()

set_tests_properties(cli.commands cli.run cli.export cli.files cli.checkpoints
  cli.gpu_commands PROPERTIES LABELS quick)

set(check $<TARGET_FILE:scalemm-cli> check)

# Random pairs, shapes, epilogues and schedules, executed and assembled.
foreach(sweep "sm_90a;1;120" "sm_100a;2;120" "sm_103a;3;40" "sm_120f;4;120")
  list(POP_FRONT sweep arch seed cases)
  add_test(NAME sweep.${arch} COMMAND scalemm-cli check --device sim
    --arch ${arch} --seed ${seed} --sim-seed ${seed} --cases ${cases}
    --forbid-spills)
  set_tests_properties(sweep.${arch} PROPERTIES PROCESSORS 2
    FAIL_REGULAR_EXPRESSION " [1-9][0-9]* skipped")
endforeach()

# Schedules that few random cases draw, with several tiles for each SM. A case
# that the schedule does not suit is skipped, so each says how many must pass.
# Spills are the business of the sweeps above.
foreach(sweep "offload=1;sm_90a;60;40" "offload=1;sm_100a;20;13" "lead=1;sm_100a;20;20"
    "pingpong=1;sm_90a;120;29;--a;e4m3:row;--b;e5m2:row"
    "resident=2;sm_90a;12;12" "lookup=1;sm_90a;16;11;--a;e4m3:1x128;--b;mxfp4"
    "fold=1;sm_90a;40;30;--a;mxfp4;--b;mxfp4"
    "split=4,tile=192x72;sm_90a;10;4;--a;bf16;--k;1024")
  list(POP_FRONT sweep field arch cases least)
  set(options --arch ${arch} --cases ${cases} --schedule ${field} ${sweep})
  string(REGEX REPLACE "=.*" "" field ${field})
  set(command ${expect} "$2 == \"passed,\" && $1 >= ${least}" ${check} ${options})
  add_test(NAME sweep.${field}.${arch} COMMAND ${command} --device sim --sim-sms 2)
  set_tests_properties(sweep.${field}.${arch} PROPERTIES PROCESSORS 2)
  if(arch STREQUAL sm_90a)
    add_gpu_test(${field} ${check} --device gpu ${options})
  endif()
endforeach()

# A few cases of each kind, for the quick tier.
foreach(arch sm_90a sm_100a sm_120f sm_90a_sync)
  set(command ${check} --device sim --arch ${arch} --seed 4 --cases 12)
  add_test(NAME sample.${arch} COMMAND ${command})
  add_test(NAME sample.quantize.${arch} COMMAND ${command} --quantize)
  set_tests_properties(sample.${arch} sample.quantize.${arch} PROPERTIES
    LABELS quick FAIL_REGULAR_EXPRESSION " [1-9][0-9]* skipped")
endforeach()

# Each set of options once on Hopper, and a sample of them on Blackwell.
foreach(sweep "sm_90a;--cases;1004" "sm_100a;--seed;2;--cases;120;--forbid-spills"
    "sm_120f;--seed;4;--cases;40;--forbid-spills"
    "sm_103a;--seed;3;--large;--forbid-spills")
  list(POP_FRONT sweep arch)
  add_test(NAME sweep.quantize.${arch} COMMAND scalemm-cli check --quantize
    --device sim --arch ${arch} ${sweep})
  set_tests_properties(sweep.quantize.${arch} PROPERTIES PROCESSORS 2
    ENVIRONMENT SCALEMM_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endforeach()
add_gpu_test(quantize ${check} --quantize --device gpu)

# Spills need no GPU, and are the business of the sweeps above.
add_gpu_test(sweep ${check} --device gpu)
# SM120's pipeline, as far as Hopper has its instructions.
add_gpu_test(mma_sync ${check} --device gpu --arch sm_90a_sync)
# Many short tiles with a split K. A release that is not ordered across the
# cluster corrupts a few of these, and the simulator does not model scopes.
add_gpu_test(split_k ${check} --device gpu --arch sm_90a --cases 20
  --a e5m2:1x128 --b e5m2:1x128 --m 3258 --n 752 --k 1328
  --schedule tile=256x16,stages=4,swap=0,cluster=2x1,split=4)
# Gathers of plain scales hold up the reads of a stage. A release that does not
# wait for those reads corrupts many of these, which the simulator cannot show.
add_gpu_test(slow_reads ${check} --device gpu --arch sm_90a --cases 6
  --simple --a nvfp4 --b nvfp4 --m 1 --n 8192 --k 28672
  --schedule tile=192x8,stages=12,swap=1,cluster=1x1,split=8)
# More rows than a workspace holds.
add_gpu_test(pieces ${check} --device gpu --arch sm_90a --cases 8
  --a mxfp8 --b nvfp4 --m 17000 --n 200 --k 8192 --schedule expand=1,swap=1)
