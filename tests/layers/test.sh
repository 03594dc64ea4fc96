#!/usr/bin/env bash
# Tries the layer check on trees of one line.
set -euo pipefail
check=$(dirname "$0")/check.sh
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT

while read -r verdict folder line; do
    mkdir -p "$tree/$folder"
    printf '%s\n' "$line" >"$tree/$folder/file.c"
    if report=$("$check" "$tree"); then
        got=allowed
    elif [[ $report == *"$folder/file.c:1:"* ]]; then
        got=refused
    else
        got=broken
    fi
    [[ $got == "$verdict" ]] || { echo "in $folder/, $line is $got" && exit 1; }
    rm "$tree/$folder/file.c"
done <<'END'
allowed gc #include "sched/run/call.h"
allowed gc #include <weft/task.h>
allowed sched #include <sched.h>
allowed base #include <sys/mman.h>
allowed tools/train #include <weft.h>
refused sched #include "gc/tie.h"
refused sched # include <gc/tie.h>
refused sched #include "../gc/tie.h"
refused sched #include <weft/gc.h>
refused sched #include <weft/new.h>
refused atomics #include <weft/error.h>
refused cuda_ctx #include <weft.h>
refused cuda_ctx #include "tests/test.h"
refused gc #include <sys/mman.h>
refused tools/train #include "base/util/hash.h"
refused stress_tests #include "../sched/call.h"
refused stress_tests void weft__chaos_delay(void);
refused include/weft #include "base/runtime/list.h"
END
