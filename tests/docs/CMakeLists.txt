# The manual and the README. The examples are built for this machine as the test runs, and cannot
# link objects that hold only the compiler's intermediate code.
if(CMAKE_CROSSCOMPILING OR CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  return()
endif()

set(python python3 -B -E) # so that PYTHONOPTIMIZE cannot drop the assertions
set(flags ${WEFT_SANITIZE_FLAGS} -I${PROJECT_SOURCE_DIR}/include -L${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
          -Wl,-rpath,${CMAKE_LIBRARY_OUTPUT_DIRECTORY} -L${WEFT_STAND_IN_DIR})
set(scenario_flags -Wno-missing-field-initializers -I${PROJECT_SOURCE_DIR} $<TARGET_OBJECTS:stress_harness>)

add_test(NAME docs.examples COMMAND_EXPAND_LISTS COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/examples.py
         ${PROJECT_SOURCE_DIR} ${CMAKE_C_COMPILER} ${flags} -- "${scenario_flags}")
weft_on_stand_in(docs.examples)
add_test(NAME docs.links COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/links.py ${PROJECT_SOURCE_DIR})
add_test(NAME docs.chart COMMAND ${python} ${PROJECT_SOURCE_DIR}/bench/chart.py --check)
add_test(NAME docs.faults COMMAND_EXPAND_LISTS COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/faults.py
         ${CMAKE_C_COMPILER} ${flags} -- "${scenario_flags}")
set_tests_properties(docs.examples docs.links docs.chart docs.faults PROPERTIES TIMEOUT 300 LABELS once)
