/* Anonymous, private mappings, which are unmapped as a whole. */
#pragma once
#include <stddef.h>

enum { PROT_NONE = 0, PROT_READ = 1, PROT_WRITE = 2, PROT_EXEC = 4 };
enum { MAP_PRIVATE = 0, MAP_ANONYMOUS = 0 };
#define MAP_FAILED NULL

void *mmap(void *wanted, size_t size, int protection, int flags, int descriptor, long offset);
int mprotect(void *begin, size_t size, int protection);
int munmap(void *begin, size_t size);
