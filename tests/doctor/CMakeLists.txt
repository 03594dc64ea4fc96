# These run `weft doctor` as a user would.
if(NOT WEFT_BUILD_TOOLS)
  return()
endif()

set(broken ${CMAKE_CURRENT_BINARY_DIR}/broken)
add_library(broken_driver SHARED broken_driver.c)
target_compile_definitions(broken_driver PRIVATE SANITIZED=$<BOOL:${WEFT_SANITIZE}>)
set_target_properties(broken_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${broken})

weft_test(doctor doctor.c SHARED)
target_link_libraries(test_doctor PRIVATE train_harness)
target_compile_definitions(test_doctor PRIVATE BROKEN="${broken}" SANITIZED=$<BOOL:${WEFT_SANITIZE}>)
add_dependencies(test_doctor weft_command broken_driver stand_in_cuda stand_in_cublas stand_in_nvrtc)
weft_on_stand_in(doctor)
