/* All of Weft's public API. Every function is safe from any task and any thread. */
#pragma once
#include <weft/cancel.h>
#include <weft/cfunction.h>
#include <weft/chan.h>
#include <weft/error.h>
#include <weft/fork.h>
#include <weft/gc.h>
#include <weft/gpu.h>
#include <weft/gpu_interop.h>
#include <weft/group.h>
#include <weft/io.h>
#include <weft/loop.h>
#include <weft/object.h>
#include <weft/random.h>
#include <weft/runtime.h>
#include <weft/sync.h>
#include <weft/task.h>
