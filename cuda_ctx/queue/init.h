/* What weft_facts_visit says of NVIDIA's libraries and the task's device. May wait and collect. */
#pragma once
#include "base/runtime/sysinfo.h"

void weft__gpu_describe_all(weft__sysinfo *facts);
