/* Opening and closing devices. A device is opened when a task first uses it. The caller has a
 * reference to the generation, or is beginning or ending the generation. */
#pragma once
#include "base/runtime/setting.h"
#include "cuda_ctx/stream/context.h"
#include <weft/task.h>

enum { WEFT__MOST_DEVICES = 128 };

extern weft__setting weft__device_setting, weft__contexts_setting;
extern int weft__device_count;
extern atomic_bool weft__devices_absent; /* the driver works, and reports no device */

/* weft__devices_find starts the driver and counts the devices as a generation begins, and may wait.
 * weft__devices_close destroys all contexts as it ends, inside weft__run_safe. */
int weft__devices_find(void);
void weft__devices_close(void);

/* The device of a task that has selected none. */
int weft__device_default(void);

/* Opens a device unless it is open, and gives its primary context. May wait. */
int weft__device_open(weft__context **context, int index);

/* Chooses, and opens if need be, the context from which a task takes its stream on that device. May
 * wait. */
int weft__device_context_for(weft__context **context, int index, const weft_task *task);
