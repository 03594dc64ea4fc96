weft_test(deque deque.c INTERNAL)
