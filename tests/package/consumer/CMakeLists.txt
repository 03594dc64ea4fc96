# A host's project, built against an installed Weft.
cmake_minimum_required(VERSION 3.20)
project(consumer C)
find_package(weft 0.1 REQUIRED)

function(program name)
  add_executable(${name} main.c)
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

program(shared weft::weft)
program(static weft::static)
program(shared_jemalloc weft::weft weft::jemalloc)
program(static_jemalloc weft::static weft::jemalloc)
