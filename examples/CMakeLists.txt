add_executable(example-echo echo.c)
target_link_libraries(example-echo PRIVATE weft::weft weft::jemalloc)

add_executable(example-racy-slots racy_slots.c)
target_link_libraries(example-racy-slots PRIVATE weft::weft)

add_executable(example-train train.cpp)
target_link_libraries(example-train PRIVATE weft::weft)

add_library(collatz MODULE collatz.c)
set_target_properties(collatz PROPERTIES C_VISIBILITY_PRESET default)

add_subdirectory(lisp)
add_subdirectory(port)
