#!/usr/bin/env bash
# gdb's commands for tasks, on a live process, on its core files, and with a stripped library.
# Usage: debugger.sh PROGRAM LIBRARY
set -euo pipefail
program=$1 library=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# debug GDB_ARGUMENT...: the commands must load by themselves.
debug() { gdb -nx -batch -iex "add-auto-load-safe-path $(dirname "$library"):$scratch" "$@" >shown 2>&1 || true; }

# expect PATTERN...: in which a dot matches any character, a new line too.
expect() {
    local pattern
    for pattern; do
        grep -qzP "(?s)$pattern" shown || { cat shown && echo "that lacks: $pattern" && exit 1; }
    done
    ! grep -e Traceback -e 'Python Exception' -e 'corrupt stack' shown || exit 1
}

commands=(
    -ex 'weft tasks' -ex up
    -ex 'weft backtrace resumer' -ex 'weft backtrace spinner' -ex 'weft backtrace "pinned" -full'
    -ex 'weft backtrace latecomer' -ex 'weft apply receiver frame apply all -s -q info locals'
    -ex 'weft backtrace nobody' -ex 'weft apply 1' -ex 'echo still in\n' -ex frame
    -ex 'thread 2' -ex 'weft backtrace sleeper'
)

check() {
    local frames='((#|warning)\N*\n)*'
    expect '"receiver": waiting for a sender on channel 0x' '"sleeper": ready to run' \
        '"blocker": in a blocking region, pinned to thread' 'thread \d+: waiting for a sender' \
        '"odd \\x22name\\xff": not yet started' 'It will call \N*<enter>' \
        "inner_coroutine .*resumed by\n$frames\N* outer_coroutine .*resumed by\n$frames\N* resumer " \
        "on thread \d+\n$frames\N* spinner " '#\d+ \N*pinned \(' 'answer = 42' \
        "ready to run\n$frames\N* sleeper " 'No tasks have the number, address or name nobody' \
        'Usage: weft apply' 'still in\n#1 \N* main '
}

debug -ex 'break in_place' -ex run "${commands[@]}" -ex continue -ex 'weft tasks' "$program"
check
expect 'There is no process' 'exited normally'

# The heap's range is half of the limit, so a failure cannot fill the disk.
limited=(-ex 'set exec-wrapper prlimit --as=1000000000' -ex 'break in_place' -ex run)
MALLOC_ARENA_MAX=1 debug "${limited[@]}" -ex 'gcore saved' "$program"
(($(stat -c %s saved) < 400000000)) || { echo "gcore wrote the heap's whole range" && exit 1; }
debug -ex 'weft tasks' -ex 'print *collected' "$program" saved
expect '"receiver": waiting for a sender' "119 'w'"
rm saved

name=$(readelf --dynamic "$library" | grep -oP 'soname: \[\K[^]]*')
strip -o "$name" "$library"
cp "$library-gdb.py" "$name-gdb.py"
debug -ex "set environment LD_PRELOAD $scratch/$name" -ex 'set startup-with-shell off' \
    -ex 'break in_place' -ex run -ex 'weft tasks' "$program"
expect 'has no debug information'

if [[ $(</proc/sys/kernel/core_pattern) == *[/\|]* ]] || ! ulimit -c unlimited; then
    echo "skipped: this machine does not write core files in the current folder"
    exit 77
fi
mkdir cores
debug -cd cores "${limited[@]}" -ex 'signal SIGABRT' "$program"
debug "${commands[@]}" -ex 'print *collected' "$program" cores/*
check
expect "119 'w'"
