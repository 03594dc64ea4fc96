# Under the emulator, the tests of stacks and of the heap run again with AArch64's larger pages.
if(NOT CMAKE_CROSSCOMPILING_EMULATOR)
  return()
endif()

foreach(size 16 64)
  add_library(pages_${size}k MODULE large_pages.c)
  set_target_properties(pages_${size}k PROPERTIES C_VISIBILITY_PRESET default)
  target_compile_definitions(pages_${size}k PRIVATE "LARGE_PAGE=(${size} << 10)")
  foreach(name task allocation roots cfunction_roots)
    add_test(NAME ${name}.${size}k COMMAND test_${name})
    set_tests_properties(${name}.${size}k PROPERTIES
      TIMEOUT 120 ENVIRONMENT QEMU_SET_ENV=LD_PRELOAD=$<TARGET_FILE:pages_${size}k>)
  endforeach()
endforeach()
