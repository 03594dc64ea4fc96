# What the tests must know about where they run, and what they need under an emulator.
add_compile_definitions(EMULATED=$<BOOL:${CMAKE_CROSSCOMPILING}> ON_WINDOWS=$<BOOL:${WIN32}>
                        ON_MUSL=$<STREQUAL:${WEFT_LIBC},musl>)

if(CMAKE_CROSSCOMPILING_EMULATOR AND NOT WIN32)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "\",\"" words)
  add_library(emulated_exec STATIC ${PROJECT_SOURCE_DIR}/tests/emulator/exec.c)
  target_compile_definitions(emulated_exec PRIVATE EMULATOR="${words}")
  target_link_options(emulated_exec INTERFACE LINKER:--wrap=posix_spawn,--wrap=execv,--wrap=execl)
  link_libraries(emulated_exec)
endif()
