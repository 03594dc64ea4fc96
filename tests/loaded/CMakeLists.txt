# Other runtimes load the shared library late. They cannot load a sanitized or a foreign one.
if(WEFT_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

add_library(bodies MODULE bodies.c)
set_target_properties(bodies PROPERTIES C_VISIBILITY_PRESET default)
target_link_libraries(bodies PRIVATE weft::weft)

# loaded_test(NAME PROGRAM ARGUMENT...) is skipped if the program is not on PATH when it runs.
function(loaded_test name)
  add_test(NAME loaded.${name} COMMAND sh -c
           [[command -v "$0" >/dev/null && exec "$0" "$@"; echo "there is no $0 on PATH"; exit 77]]
           ${ARGN})
  set_tests_properties(loaded.${name} PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77 ENVIRONMENT
    "LD_LIBRARY_PATH=${CMAKE_LIBRARY_OUTPUT_DIRECTORY};WEFT_THREADS=4;WEFT_GC_POISON=on")
endfunction()

set(examples ${PROJECT_SOURCE_DIR}/examples)
loaded_test(from_python python3 -I ${examples}/from_python.py)
loaded_test(from_julia julia --startup-file=no ${examples}/from_julia.jl)
set_tests_properties(loaded.from_python loaded.from_julia PROPERTIES
                     PASS_REGULAR_EXPRESSION "^77031 takes 350 steps\n$")
loaded_test(julia julia --startup-file=no --threads 4 ${CMAKE_CURRENT_SOURCE_DIR}/julia.jl)
