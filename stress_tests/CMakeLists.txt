# weft-stress. Each folder may use only those above it, and no folder of scenarios uses another:
#
#   harness/          the command line, rounds, the watchdog, and stress.h for scenarios
#   support/          helpers for objects, GPU arrays, control groups and measuring the process
#   steps/            short self-checking uses of each feature, and a background load made of them
#   scenarios/PART/   one file for each scenario
include_directories(${PROJECT_SOURCE_DIR})

# The harness is a library, so that its own tests can give it other scenarios.
add_library(stress_harness OBJECT harness/harness.c harness/main.c harness/program_${WEFT_SYSTEM}.c
  ${PROJECT_SOURCE_DIR}/tools/child_${WEFT_SYSTEM}.c ${PROJECT_SOURCE_DIR}/tools/command_line.c)
target_link_libraries(stress_harness PUBLIC
  $<IF:$<BOOL:${WEFT_STATIC_TESTS}>,weft::static,weft::weft> weft::jemalloc m)
target_compile_definitions(stress_harness PUBLIC STRESS_SANITIZED=$<BOOL:${WEFT_SANITIZE}>
  STRESS_THREAD_SANITIZED=$<STREQUAL:${WEFT_SANITIZE},thread>)

add_executable(weft-stress support/footprint.c support/gpu.c steps/cfunctions.c steps/gpu.c
  steps/load.c steps/objects.c steps/steps.c steps/system.c steps/tasks.c steps/waiting.c)
target_link_libraries(weft-stress PRIVATE stress_harness)
target_include_directories(weft-stress SYSTEM PRIVATE ${WEFT_DEPS_INCLUDE_DIRS})

# Adds the scenario some-name, from scenarios/PART/some_name.c, and a test that runs it briefly.
function(stress_scenario part name)
  string(REPLACE "-" "_" file ${name})
  if(NOT stress.${name} IN_LIST WEFT_LEFT_OUT)
    target_sources(weft-stress PRIVATE scenarios/${part}/${file}.c)
  endif()
  add_test(NAME stress.${name} COMMAND weft-stress ${name} --seconds 1 --threads 4)
  set_tests_properties(stress.${name} PROPERTIES
    LABELS ${part} TIMEOUT 120 SKIP_REGULAR_EXPRESSION "0 failed, 1 could not run")
endfunction()

# In the order in which they are listed and run, with threaded-training first.
stress_scenario(gpu threaded-training)
stress_scenario(cfunctions trampoline-allocator)
stress_scenario(cfunctions foreign-callback)
stress_scenario(cfunctions callback-limit)
stress_scenario(collector busy-heap)
stress_scenario(scheduler threaded-files)
stress_scenario(scheduler starved-timer)
stress_scenario(scheduler busy-tasks)
stress_scenario(scheduler lost-wakeup)
stress_scenario(scheduler idle-spin)
stress_scenario(scheduler thread-id-buffers)
stress_scenario(scheduler nested-loops)
stress_scenario(scheduler steal-under-lock)
stress_scenario(scheduler stale-tls)
stress_scenario(scheduler stack-overflow)
stress_scenario(scheduler many-tasks)
stress_scenario(scheduler cpu-quota)
stress_scenario(scheduler repl-interrupt)
stress_scenario(collector gc-model)
stress_scenario(collector tight-loop)
stress_scenario(collector long-c-call)
stress_scenario(collector counting-under-lock)
stress_scenario(collector memory-limit)
stress_scenario(collector memory-per-thread)
stress_scenario(collector huge-array)
stress_scenario(collector growing-vector)
stress_scenario(collector sliding-array)
stress_scenario(collector scattered-graph)
stress_scenario(collector server)
stress_scenario(collector nan-boxing)
stress_scenario(collector library-roots)
stress_scenario(scheduler unwinding)
stress_scenario(collector abandoned-generators)
stress_scenario(life_cycle restart)
stress_scenario(life_cycle unload)
stress_scenario(life_cycle fork)
stress_scenario(life_cycle static-tls)
stress_scenario(life_cycle exit)
stress_scenario(life_cycle interrupt)
stress_scenario(life_cycle host-signals)
stress_scenario(life_cycle lost-signal)
stress_scenario(life_cycle crash-report)
stress_scenario(life_cycle two-libraries)
stress_scenario(gpu stale-gpu-state)
stress_scenario(gpu no-gpu)
stress_scenario(gpu missing-symbol)
stress_scenario(gpu allocating-inference)
stress_scenario(gpu opaque-calls)
stress_scenario(gpu gpu-pressure)
stress_scenario(gpu wrong-context)
stress_scenario(gpu early-free)
stress_scenario(gpu broken-capture)
stress_scenario(mixed refusals)
stress_scenario(mixed mixed)

# A million take half a minute and over 4 GiB, so CI runs those once, apart from the tests.
set_tests_properties(stress.many-tasks PROPERTIES ENVIRONMENT STRESS_FEW_TASKS=1)
set_tests_properties(stress.callback-limit PROPERTIES ENVIRONMENT STRESS_FEW_CALLBACKS=1)

# Short idle spells, so that the test has time for more than one cycle.
set_tests_properties(stress.server PROPERTIES ENVIRONMENT WEFT_GC_IDLE_MS=100)

# On a real GPU these must run alone: gpu-pressure fills the device's memory.
set(gpu_scenarios threaded-training stale-gpu-state allocating-inference opaque-calls gpu-pressure
                  wrong-context early-free broken-capture)
list(TRANSFORM gpu_scenarios PREPEND stress. OUTPUT_VARIABLE gpu_tests)
set_tests_properties(${gpu_tests} PROPERTIES RESOURCE_LOCK gpu)

# With no GPU its scenarios are skips, so they also run on the stand-in, with a setting of contexts.
function(stress_on_stand_in contexts)
  foreach(name ${ARGN})
    set(test stress.${name}.stand-in.${contexts})
    add_test(NAME ${test} COMMAND weft-stress ${name} --seconds 0.5 --threads 4)
    set_tests_properties(${test} PROPERTIES TIMEOUT 120 FAIL_REGULAR_EXPRESSION "1 could not run"
      ENVIRONMENT "WEFT_GPU_CONTEXTS=${contexts};STAND_IN_DEVICES=2")
    weft_on_stand_in(${test})
  endforeach()
endfunction()
stress_on_stand_in(primary ${gpu_scenarios} no-gpu)
stress_on_stand_in(worker gpu-pressure wrong-context early-free broken-capture)
set_property(TEST stress.gpu-pressure.stand-in.primary stress.gpu-pressure.stand-in.worker
             APPEND PROPERTY ENVIRONMENT STAND_IN_MEGABYTES=16)
weft_on_stand_in(stress.missing-symbol)
set_property(SOURCE scenarios/gpu/missing_symbol.c
             PROPERTY COMPILE_DEFINITIONS STAND_IN_DIR="${WEFT_STAND_IN_DIR}")

add_library(stress_interpreter MODULE scenarios/collector/library_roots_interpreter.c)
target_link_libraries(stress_interpreter PRIVATE -Wl,--no-as-needed weft::weft
                      $<$<BOOL:${WIN32}>:-Wl,-u,weft_version>)
target_compile_definitions(weft-stress PRIVATE INTERPRETER_LIBRARY="$<TARGET_FILE:stress_interpreter>")
add_dependencies(weft-stress stress_interpreter)

# A plug-in on each form of the library, and a host for them that links neither.
set(life_cycle ${CMAKE_CURRENT_SOURCE_DIR}/scenarios/life_cycle)
add_library(stress_shared_plug_in MODULE ${life_cycle}/plug_in.c)
target_link_libraries(stress_shared_plug_in PRIVATE weft::weft)
add_library(stress_static_plug_in MODULE ${life_cycle}/plug_in.c)
target_link_libraries(stress_static_plug_in PRIVATE weft::static -Wl,--exclude-libs,libweft.a)
add_executable(stress_unload_host ${life_cycle}/unload_host.c)
target_link_libraries(stress_unload_host PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(stress_unload_host PRIVATE STRESS_SANITIZED=$<BOOL:${WEFT_SANITIZE}>)
set_target_properties(stress_unload_host PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_dependencies(weft-stress stress_shared_plug_in stress_static_plug_in stress_unload_host)
set_property(SOURCE ${life_cycle}/static_tls.c ${life_cycle}/two_libraries.c ${life_cycle}/unload.c
  PROPERTY COMPILE_DEFINITIONS
  SHARED_PLUG_IN="$<TARGET_FILE:stress_shared_plug_in>"
  STATIC_PLUG_IN="$<TARGET_FILE:stress_static_plug_in>"
  UNLOAD_HOST="$<TARGET_FILE:stress_unload_host>"
  SHARED_LIBRARY="$<TARGET_FILE:weft::weft>"
  PYTHON_HOST="${life_cycle}/static_tls.py"
  IS_STATIC=$<BOOL:${WEFT_STATIC_TESTS}>)

weft_on_stand_in(stress.mixed stress.refusals)
set_tests_properties(stress.mixed PROPERTIES FAIL_REGULAR_EXPRESSION "leaves the GPU out")

weft_leave_out()
