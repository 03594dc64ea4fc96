/* Attaching a thread to the runtime, which gives it a record and a task for its own stack. */
#pragma once
#include "sched/thread/thread.h"

/* The subsystem that installs the stop signal's handler. It starts before any thread attaches. */
extern weft__subsystem weft__attachment;

/* Attaches the calling thread, which is not yet attached, as a plain thread or as a worker. */
int weft__thread_attach(weft__task_kind kind);
void weft__thread_detach(weft__thread *thread);

/* Before main: registers the handlers of atfork_child.c. That file has no constructor of its own,
 * because a static link leaves out a file that nothing calls. */
void weft__atfork_child_register(void);
