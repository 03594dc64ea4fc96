# What the tests and scenarios need to be built for Windows. The top folder links it to them all.
add_library(linux_stubs STATIC stubs.c ${PROJECT_SOURCE_DIR}/tools/child_windows.c)
target_include_directories(linux_stubs PUBLIC include PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(linux_stubs PUBLIC "$<$<COMPILE_LANGUAGE:C,CXX>:SHELL:-include stubs.h>")
target_link_libraries(linux_stubs PUBLIC ws2_32 PRIVATE weft::weft)
target_compile_definitions(linux_stubs PRIVATE COMMANDS="${PROJECT_SOURCE_DIR}/tests/windows/commands")
target_link_options(linux_stubs INTERFACE LINKER:--wrap=read,--wrap=write,--wrap=close,--wrap=dlopen)
