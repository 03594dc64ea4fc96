/* Linux's signal context on x86-64. */
#include "base/os/registers.h"

char *weft__interrupted_stack(const ucontext_t *context) {
    enum { RED_ZONE = 128 };
    return (char *)context->uc_mcontext.gregs[REG_RSP] - RED_ZONE;
}
