/* All of Weft's public API, except <weft/uv.h>.
 *
 * A function that can fail gives 0 or a code of <weft/error.h>, or if it returns a pointer, NULL.
 * What it makes or copies to comes first among its arguments, and what it reads out comes last,
 * before a deadline or offset. `_with` forms take options, in a struct that starts with its size;
 * NULL takes the defaults. `_until` forms take a deadline, by weft_now(); 0 only tries, and
 * WEFT_FOREVER never comes.
 *
 * Ownership. A function borrows its arguments until it returns, unless it says more. A collected
 * object lasts as long as something reaches it. Of anything else that a call makes, it says who
 * owns it.
 *
 * Each comment ends by saying who may call the functions under it, and what they may do:
 *
 *   Any thread               any task, or any plain thread, which is attached if that is needed.
 *                            Not a signal handler, nor a callback whose own comment forbids it.
 *   Any attached thread      the same, but a plain thread must have attached to hold the objects
 *   may wait                 it may suspend the task, and return on another thread unless pinned
 *   may collect              it may run a collection and block a while for finalizers to catch up,
 *                            and returns on the same thread
 *   never waits or collects  it may still block briefly, on a lock or for another's collection
 *
 * A function that calls one of the host's also does whatever that does. */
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
#include <weft/object.h>
#include <weft/random.h>
#include <weft/runtime.h>
#include <weft/sync.h>
#include <weft/task.h>
