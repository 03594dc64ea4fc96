# weft-bench. It uses only the public API, and is compiled as the peers are.
add_executable(weft-bench cfunctions.c collector.c coroutines.c cxx.cpp gpu.c graph.c main.c pauses.c
  scheduler.c server.c)
target_compile_options(weft-bench PRIVATE -O2 -fno-stack-clash-protection)
target_link_libraries(weft-bench PRIVATE weft::weft weft::jemalloc)
