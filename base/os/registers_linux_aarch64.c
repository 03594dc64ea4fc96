/* Linux's signal context on AArch64, which has no red zone. */
#include "base/os/registers.h"

char *weft__interrupted_stack(const ucontext_t *context) { return (char *)context->uc_mcontext.sp; }
