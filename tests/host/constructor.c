/* A plug-in whose constructor runs a function of the test's, inside dlopen. */
void in_constructor(void);

__attribute__((constructor)) static void construct(void) { in_constructor(); }
