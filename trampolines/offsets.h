/* The sizes and offsets that assembly needs. Static assertions tie them to the structs. */
#pragma once

#define WEFT__BLOCK_SIZE 65536

#define WEFT__SLOT_SIZE 32
#define WEFT__SLOT_ENTRY 0
#define WEFT__SLOT_CONTEXT 8

#define WEFT__LAYOUT_INTEGER_REGISTERS 0
#define WEFT__LAYOUT_STACK_WORDS 4

/* A frame: the arguments of a call, as the general entry saves them. Eight integer registers, one
 * more word that takes the context when no register is left, the register that only points to a
 * result, and the low halves of eight vector registers. Results replace the first of each kind.
 * The entry's frame pointer and return address lie between these and the stack's arguments. */
#define WEFT__FRAME_INTEGER(n) (8 * (n))
#define WEFT__FRAME_RESULT_POINTER 72
#define WEFT__FRAME_FLOAT(n) (80 + 8 * (n))
#define WEFT__FRAME_SIZE 144
#define WEFT__FRAME_STACK(n) (WEFT__FRAME_SIZE + 16 + 8 * (n))
