/* The sizes and offsets that assembly needs. Static assertions tie them to the structs. */
#pragma once

#define WEFT__BLOCK_SIZE 65536

#define WEFT__SLOT_SIZE 32
#define WEFT__SLOT_ENTRY 0
#define WEFT__SLOT_CONTEXT 8
#define WEFT__SLOT_TARGET 16

#define WEFT__LAYOUT_INTEGER_REGISTERS 0
#define WEFT__LAYOUT_STACK_WORDS 4
#define WEFT__LAYOUT_HAS_FLOATS 8
