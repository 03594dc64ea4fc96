/* The devices. Each is opened when a task first uses it. The caller holds the generation. */
#pragma once
#include "base/runtime/setting.h"
#include "cuda_ctx/stream/context.h"
#include <weft/task.h>

enum { WEFT__MOST_DEVICES = 128 };

extern weft__setting weft__device_setting, weft__contexts_setting;
extern int weft__device_count;
extern atomic_bool weft__devices_absent; /* the driver works, and shows none */

/* These begin and end a generation. The first may wait, and the second runs safe. */
int weft__devices_find(void);
void weft__devices_close(void);

/* The device of a task that has selected none. */
int weft__device_default(void);

/* A device's primary context. May wait. */
int weft__device_open(weft__context **context, int index);

/* The context on a device for a task that has none there yet. May wait. */
int weft__device_context_for(weft__context **context, int index, const weft_task *task);
