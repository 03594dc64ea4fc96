/* The collector as a subsystem of the runtime. It starts on first use, and never stops. */
#pragma once
#include "base/runtime/subsystem.h"

extern weft__subsystem weft__collector;
