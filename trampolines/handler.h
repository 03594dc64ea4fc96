/* Calling a generic handler. */
#pragma once
#include "trampolines/signature.h"

/* Gives it the frame's arguments, and leaves its result in the frame. */
void weft__handler_invoke(char *frame, const weft_signature *signature, weft_handler *handler,
                          void *context);
