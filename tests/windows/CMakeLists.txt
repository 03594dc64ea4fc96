# What only Windows has, and the counterparts of tests that need too much of Linux.
if(NOT WIN32)
  return()
endif()

foreach(name pipes sockets processes stacks paths)
  weft_test(windows_${name} ${name}.c)
endforeach()

# The same C++ on the static library, and on a C++ library that is linked statically.
weft_test(windows_static_weft ../cxx_api/tasks.cpp INTERNAL)
weft_test(windows_static_cxx exceptions.cpp)
target_link_options(test_windows_static_cxx PRIVATE -static-libstdc++ -static-libgcc
                    LINKER:-u,__wrap_read) # the C++ library comes after the stubs
