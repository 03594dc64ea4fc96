weft_test(task task.c)
weft_test(loop loop.c)
weft_test(waiting waiting.c)
weft_test(blocking blocking.c)
