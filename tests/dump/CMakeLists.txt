# The tests look for functions by name, so the optimiser must not merge them with their callers.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
add_compile_definitions(SANITIZED=$<BOOL:${WEFT_SANITIZE}>)
if(NOT WEFT_SANITIZE)
  add_compile_options(-O2 -fomit-frame-pointer)
endif()

weft_test(dump dump.c scene.c SHARED)
weft_test(dump_walk walk.c INTERNAL)
weft_test(dump_sender sender.c INTERNAL)

if(NOT WEFT_SANITIZE AND NOT CMAKE_CROSSCOMPILING AND CMAKE_BUILD_TYPE MATCHES Deb)
  add_executable(debugged debugged.c scene.c)
  set_target_properties(debugged PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_include_directories(debugged PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(debugged PRIVATE weft::weft)
  add_test(NAME dump_debugger COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/debugger.sh
           $<TARGET_FILE:debugged> $<TARGET_FILE:weft_shared>)
  set_tests_properties(dump_debugger PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77 LABELS once)
endif()
