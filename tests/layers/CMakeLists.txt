set(python python3 -B -E) # so that PYTHONOPTIMIZE cannot drop the assertions
set(check ${python} ${CMAKE_CURRENT_SOURCE_DIR}/check.py ${PROJECT_SOURCE_DIR})

add_test(NAME layers COMMAND ${check})
add_test(NAME layers.calls COMMAND_EXPAND_LISTS
         COMMAND ${check} ${CMAKE_C_COMPILER} $<TARGET_OBJECTS:weft_objects>)
add_test(NAME layers.check COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/test.py ${CMAKE_C_COMPILER})
set_tests_properties(layers layers.calls layers.check PROPERTIES TIMEOUT 120 LABELS once)
