if(NOT WEFT_LIBC STREQUAL musl)
  return()
endif()

weft_test(musl_fork fork.c)

add_test(NAME musl_static COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/static.sh ${PROJECT_BINARY_DIR}
         ${CMAKE_C_COMPILER})
set_tests_properties(musl_static PROPERTIES
  TIMEOUT 120 ENVIRONMENT PKG_CONFIG_LIBDIR=$ENV{PKG_CONFIG_LIBDIR})
