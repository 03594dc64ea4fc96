"""Tries the layer check on tiny trees and object files. Usage: test.py CC"""
import subprocess
import sys
import tempfile
from pathlib import Path

CHECK = Path(__file__).with_name("check.py")

# Every tree has these, so that one name of the scheduler's is listed and one is private.
SCHEDULER = {"sched/mutator.h": "/* weft__listed */", "sched/run/a.h": "weft__listed weft__private"}

SOURCES = """
allowed gc/a.c #include "sched/mutator.h"
allowed gc/a.c #include <weft/task.h>
allowed gc/a.c weft__listed();
allowed gc/a.c #include <string.h>
allowed sched/io/a.c #include "sched/run/a.h"
allowed sched/io/a.c #include <uv.h>
allowed sched/io/a.c weft__private();
allowed sched/io/a_linux.c #include <sys/epoll.h>
allowed base/os/a_linux.c #include <sys/mman.h>
allowed tools/train/a.c #include <weft.h>
allowed tools/train/a.c #include <unistd.h>
allowed stress_tests/scenarios/gpu/a.c #include "stress_tests/steps/steps.h"
refused gc/a.c #include "sched/run/a.h"
refused gc/a.c weft__private();
refused gc/a.c task->calls.pins++;
refused gc/a.c #include <unistd.h>
refused gc/a.c #include <signal.h>
refused gc/a.c #include <uv.h>
refused gc/a.c #include "base/os/signal_linux.h"
refused gc/a_linux.c int x;
refused gc/heap/a.c #include "gc/mark/mark.h"
refused gc/new_folder/a.c int x;
refused sched/run/a.c #include "sched/sync/park.h"
refused sched/run/a.c # include <gc/init.h>
refused sched/run/a.c #include "../../gc/init.h"
refused sched/run/a.c #include <weft/gc.h>
refused sched/run/a.c #include <weft/new.h>
refused sched/io/a_linux.c #include <sys/mman.h>
refused base/os/a.c #include "base/runtime/log.h"
refused atomics/a.c #include <weft/error.h>
refused cuda_ctx/driver/a.c #include <weft.h>
refused cuda_ctx/driver/a.c #include "tests/test.h"
refused tools/train/a.c #include "base/util/hash.h"
refused stress_tests/steps/a.c #include "../../sched/mutator.h"
refused stress_tests/steps/a.c void weft__chaos_delay(void);
refused stress_tests/harness/a.c #include "stress_tests/steps/steps.h"
refused stress_tests/scenarios/gpu/a.c #include "stress_tests/scenarios/mixed/a.h"
refused include/weft/a.h #include "base/runtime/list.h"
"""

# Each calls the function named, beside a file in sched/run/ that defines in_run.
CALLS = """
allowed sched/io/a.c in_run
allowed gc/a.c rand
allowed sched/io/a_linux.c getpid
refused sched/thread/a.c in_run
refused gc/a.c getpid
"""


def write(root, path, text):
    file = root / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text + "\n")
    return file


def expect(case, *arguments):
    verdict, path, _ = case.split(" ", 2)
    result = subprocess.run([sys.executable, CHECK, *arguments], capture_output=True, text=True)
    assert not result.stderr, result.stderr
    assert result.returncode == (verdict == "refused"), f"{case}\n{result.stdout}"
    assert (f"{path}:" in result.stdout) == (verdict == "refused"), f"{case}\n{result.stdout}"


def compile_object(root, path, text):
    source = write(root / "objects.dir", path, text)
    subprocess.run([sys.argv[1], "-c", source, "-o", f"{source}.o"], check=True)
    return f"{source}.o"


for case in SOURCES.strip().splitlines():
    with tempfile.TemporaryDirectory() as folder:
        _, path, line = case.split(" ", 2)
        for name, text in {**SCHEDULER, path: line}.items():
            write(Path(folder), name, text)
        expect(case, folder)

for case in CALLS.strip().splitlines():
    with tempfile.TemporaryDirectory() as folder:
        _, path, name = case.split()
        caller = f"int {name}(void); int caller(void) {{ return {name}(); }}"
        expect(case, folder, sys.argv[1], compile_object(Path(folder), path, caller),
               compile_object(Path(folder), "sched/run/b.c", "int in_run(void) { return 0; }"))
