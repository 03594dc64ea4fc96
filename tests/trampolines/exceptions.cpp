/* The C++ of unwinding.c. */
extern "C" void throw_number(int number) { throw number; }

extern "C" int catch_number(void (*fn)(void *), void *arg) {
    try {
        fn(arg);
    } catch (int number) {
        return number;
    }
    return 0;
}
