/* What becomes of tasks in a forked child. */
#pragma once

/* Before main. A constructor would not do: a static link leaves out a file that nothing calls. */
void weft__atfork_child_register(void);
