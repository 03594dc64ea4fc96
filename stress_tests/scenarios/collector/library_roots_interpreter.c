/* The shared library of the scenario library-roots: globals with and without an initial value. */
__attribute__((visibility("default"))) void *zeroed_global, *initialised_global = &zeroed_global;
