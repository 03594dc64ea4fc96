# weft-stress. The harness is a library, so that its own tests can give it other scenarios.
add_library(stress_harness OBJECT harness.c main.c)
target_link_libraries(stress_harness PUBLIC weft::weft weft::jemalloc m)

add_executable(weft-stress)
target_link_libraries(weft-stress PRIVATE stress_harness)

# Adds the scenario some-name, from some_name.c, and a test that runs it briefly.
function(stress_scenario name)
  string(REPLACE "-" "_" file ${name})
  target_sources(weft-stress PRIVATE ${file}.c)
  add_test(NAME stress.${name} COMMAND weft-stress ${name} --seconds 1 --threads 4)
  set_tests_properties(stress.${name} PROPERTIES
    TIMEOUT 120 SKIP_REGULAR_EXPRESSION "0 failed, 1 could not run")
endfunction()

# In the order in which they are listed and run, with threaded-training first.
stress_scenario(threaded-training)
stress_scenario(trampoline-allocator)
stress_scenario(busy-heap)
stress_scenario(threaded-files)
stress_scenario(starved-timer)

# With no GPU threaded-training is a skip, so it also runs on the stand-in.
add_test(NAME stress.threaded-training.stand-in
         COMMAND weft-stress threaded-training --seconds 1 --threads 4)
set_tests_properties(stress.threaded-training.stand-in PROPERTIES
  TIMEOUT 120 FAIL_REGULAR_EXPRESSION "1 could not run")
weft_on_stand_in(stress.threaded-training.stand-in)
