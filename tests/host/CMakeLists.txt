weft_test(coroutines coroutines.c)
weft_test(unwinding unwinding.c)
weft_test(host_stacks stacks.c)
weft_test(task_hooks hooks.c)
weft_test(jit jit.c jit_${WEFT_CPU}.S)

weft_test(exceptions exceptions.c)
target_compile_options(test_exceptions PRIVATE -fexceptions)
target_link_libraries(test_exceptions PRIVATE test_cxx)

add_library(test_plug_in MODULE plug_in.c)
target_include_directories(test_plug_in PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(test_plug_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
weft_test(plug_ins plug_ins.c)
set_target_properties(test_plug_ins PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(test_plug_ins test_cxx test_plug_in)
target_compile_definitions(test_plug_ins PRIVATE CXX_PLUG_IN="$<TARGET_FILE:test_cxx>"
                           PLUG_IN="$<TARGET_FILE:test_plug_in>")
