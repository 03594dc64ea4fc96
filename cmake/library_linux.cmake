# The rest of library.cmake on Linux.
if(WEFT_ON_GLIBC)
  target_compile_options(weft_objects PRIVATE -ftls-model=initial-exec) # see atomics/platform.h
endif()

# The shared library loads hwloc and libuv on first use, so --as-needed drops them from its needs.
target_sources(weft_shared PRIVATE sched/io/uv_loader_linux.c sched/thread/hwloc_loader_linux.c)
target_include_directories(weft_shared PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_options(weft_shared PRIVATE LINKER:--as-needed)

# nodelete: a host's signal handler may chain to Weft's after dlclose.
# now: lazy binding would enter the loader in a pause or on a nearly full stack.
target_link_options(weft_shared PRIVATE LINKER:-z,nodelete LINKER:-z,now LINKER:-Bsymbolic-functions)

foreach(library weft_shared weft_static)
  # With stack probes no frame can step over a guard, however large it is.
  target_compile_options(${library} INTERFACE $<$<COMPILE_LANGUAGE:C,CXX>:-fstack-clash-protection>)
  target_link_libraries(${library} PUBLIC Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
endforeach()

# What a program linked with -static needs beside those.
add_library(weft_no_udev STATIC hosts/no_udev.c)
install(TARGETS weft_no_udev)

# For weft.pc.
set(pc_cflags -fstack-clash-protection)
set(pc_system_libraries "-pthread -ldl ${CMAKE_C_STANDARD_LIBRARIES}")

# gdb loads its commands from beside the library, once it is told to trust that folder. For a library
# under /usr it has a folder of its own that it trusts already.
set(commands libweft.so.${PROJECT_VERSION}-gdb.py)
configure_file(sched/debug/weft-gdb.py ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${commands} COPYONLY)
install(CODE "set(weft_commands_folder \"${CMAKE_INSTALL_LIBDIR}\")
  if(CMAKE_INSTALL_PREFIX STREQUAL /usr)
    cmake_path(ABSOLUTE_PATH weft_commands_folder BASE_DIRECTORY /usr)
    string(PREPEND weft_commands_folder share/gdb/auto-load)
  endif()")
install(FILES sched/debug/weft-gdb.py RENAME ${commands} DESTINATION "\${weft_commands_folder}")
