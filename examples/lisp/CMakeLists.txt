add_executable(example-lisp error.c evaluate.c form.c generator.c gpu.c list.c main.c number.c
               object.c parallel.c print.c read.c sort.c task.c vector.c)
target_link_libraries(example-lisp PRIVATE weft::weft weft::jemalloc)
