/* The sizes and offsets that assembly needs. Static assertions check them against the structs. */
#pragma once

#define WEFT__BLOCK_SIZE 65536

#define WEFT__SLOT_SIZE 32
#define WEFT__SLOT_ENTRY 0
#define WEFT__SLOT_CONTEXT 8

#define WEFT__LAYOUT_INTEGER_REGISTERS 0
#define WEFT__LAYOUT_STACK_WORDS 4

/* A frame holds the arguments of a call, as the general entry saves them. In order:
 *
 *  - eight integer registers
 *  - a spare word, which takes the context when no register is left
 *  - AArch64's indirect result register, x8
 *  - the low halves of eight vector registers
 *  - the entry's saved frame pointer and return address
 *  - the caller's stack arguments
 *
 * Results overwrite the first integer and vector registers. */
#define WEFT__FRAME_INTEGER(n) (8 * (n))
#define WEFT__FRAME_RESULT_POINTER 72
#define WEFT__FRAME_FLOAT(n) (80 + 8 * (n))
#define WEFT__FRAME_SIZE 144
#define WEFT__FRAME_STACK(n) (WEFT__FRAME_SIZE + 16 + 8 * (n))
