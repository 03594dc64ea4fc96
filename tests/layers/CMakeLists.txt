add_test(NAME layers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${PROJECT_SOURCE_DIR})
add_test(NAME layers.check COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test.sh)
set_tests_properties(layers layers.check PROPERTIES TIMEOUT 120)
