# The harness, tried on scenarios that go wrong on purpose.
add_executable(faulty-stress scenarios.c)
set_target_properties(faulty-stress PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_include_directories(faulty-stress PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(faulty-stress PRIVATE stress_harness)

weft_test(stress_harness harness.c)
target_compile_definitions(test_stress_harness PRIVATE FAULTY_STRESS="$<TARGET_FILE:faulty-stress>")
add_dependencies(test_stress_harness faulty-stress)
