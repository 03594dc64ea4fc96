weft_test(cfunction_signature signature.c fuzz.c)
weft_test(cfunction_slots slots.c)
weft_test(cfunction_managed managed.c)
weft_test(cfunction_roots roots.c)
weft_test(cfunction_fork fork.c)
weft_test(cfunction_callers callers.c)
target_link_libraries(test_cfunction_callers PRIVATE PkgConfig::WEFT_DEPS)

# The cases are C under another ending, so that linters leave them alone.
set(WEFT_ABI_SEED 1 CACHE STRING "Chooses the signatures of the cfunction_abi test")
set(WEFT_ABI_CALLS 300 CACHE STRING "How many of them there are")
add_executable(generate_abi_cases generate.c)
set_target_properties(generate_abi_cases PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_include_directories(generate_abi_cases PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
add_custom_command(OUTPUT abi_cases.generated DEPENDS generate_abi_cases
  COMMAND generate_abi_cases abi_cases.generated ${WEFT_ABI_SEED} ${WEFT_ABI_CALLS})
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/abi_cases.generated PROPERTIES
  LANGUAGE C COMPILE_OPTIONS "-Og;-g0;-fno-sanitize=all;-fno-strict-aliasing")
weft_test(cfunction_abi abi.c ${CMAKE_CURRENT_BINARY_DIR}/abi_cases.generated)

weft_test(cfunction_unwinding unwinding.c)
target_compile_options(test_cfunction_unwinding PRIVATE -fexceptions)
target_link_libraries(test_cfunction_unwinding PRIVATE test_cxx)

if(NOT WEFT_SANITIZE AND NOT CMAKE_INTERPROCEDURAL_OPTIMIZATION AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME cfunction_debugger COMMAND gdb -nx -batch
           -x ${CMAKE_CURRENT_SOURCE_DIR}/debugger.gdb $<TARGET_FILE:test_cfunction_unwinding>)
  set_tests_properties(cfunction_debugger PROPERTIES
    TIMEOUT 120 PASS_REGULAR_EXPRESSION "every step had a whole backtrace")
endif()
