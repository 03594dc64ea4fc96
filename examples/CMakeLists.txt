add_executable(example-echo echo.c)
target_link_libraries(example-echo PRIVATE weft::weft weft::jemalloc)
