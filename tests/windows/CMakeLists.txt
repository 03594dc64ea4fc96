# What only Windows has, and the counterparts of tests that need too much of Linux.
if(NOT WIN32)
  return()
endif()

foreach(name pipes sockets processes stacks suspension paths process_exit thread_exit)
  weft_test(windows_${name} ${name}.c)
endforeach()

# The same C++ on the static library, and on a C++ library that is linked statically.
weft_test(windows_static_weft ../cxx_api/tasks.cpp INTERNAL)
weft_test(windows_static_cxx exceptions.cpp)
target_link_options(test_windows_static_cxx PRIVATE -static-libstdc++ -static-libgcc
                    LINKER:-u,__wrap_read) # the C++ library comes after the stubs

if(CMAKE_CROSSCOMPILING AND WEFT_BUILD_TOOLS)
  add_test(NAME windows_install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install.sh ${PROJECT_BINARY_DIR}
           ${CMAKE_C_COMPILER})
  set_tests_properties(windows_install PROPERTIES
    TIMEOUT 120 ENVIRONMENT PKG_CONFIG_LIBDIR=$ENV{PKG_CONFIG_LIBDIR})
endif()
