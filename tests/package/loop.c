/* A program that only runs a loop. It is both C and C++. */
#include <weft.h>

static int square(int64_t begin, int64_t end, void *squares) {
    for (int64_t i = begin; i < end; i++) ((int64_t *)squares)[i] = i * i;
    return 0;
}

int main(void) {
    int64_t squares[100] = {0};
    return weft_for(0, 100, square, squares) != 0 || squares[99] != 9801;
}
