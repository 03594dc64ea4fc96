/* A library with one variable, for the test of static roots. */
__attribute__((visibility("default"))) void *variable;
