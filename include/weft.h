/* All of Weft's public API, except <weft/uv.h>.
 *
 * Errors. A function that can fail returns 0 or a code of <weft/error.h>; if it returns a pointer,
 * failure is NULL.
 *
 * Arguments. A newly made object, or the destination of a copy, is the first argument. Other
 * outputs come last, before any deadline or offset. `_with` forms take a struct of options whose
 * first field is its size, or NULL for the defaults. `_until` forms take a deadline on the
 * weft_now() clock: 0 tries once without waiting, and WEFT_FOREVER sets no limit.
 *
 * Ownership. A function borrows its arguments until it returns, unless its comment says otherwise.
 * A collected object lasts as long as it is reachable. A function that makes anything else says who
 * owns the result.
 *
 * The host is the program that uses Weft. A plain thread is a thread that Weft did not start.
 *
 * Each comment ends by saying who may call the functions under it, and what they may do:
 *
 *   Any thread               any task, or any plain thread, which is attached if that is needed.
 *                            Not a signal handler, nor a callback whose own comment forbids it.
 *   Any attached thread      the same, but a plain thread must already be attached, so that its
 *                            pointers to collected objects are roots
 *   may wait                 it may suspend the task, and return on another thread unless pinned
 *   may collect              it may run a collection and block a while for finalizers to catch up,
 *                            and returns on the same thread
 *   never waits or collects  it may still block briefly, on a lock or during a collection
 *
 * A function that runs a host's callback may also do whatever the callback does. */
#pragma once
#include <weft/cancel.h>
#include <weft/cfunction.h>
#include <weft/chan.h>
#include <weft/coroutine.h>
#include <weft/error.h>
#include <weft/fork.h>
#include <weft/gc.h>
#include <weft/gpu.h>
#include <weft/gpu_interop.h>
#include <weft/group.h>
#include <weft/host.h>
#include <weft/info.h>
#include <weft/io.h>
#include <weft/jit.h>
#include <weft/loop.h>
#include <weft/net.h>
#include <weft/object.h>
#include <weft/process.h>
#include <weft/random.h>
#include <weft/runtime.h>
#include <weft/self.h>
#include <weft/signal.h>
#include <weft/sync.h>
#include <weft/task.h>
#include <weft/team.h>
