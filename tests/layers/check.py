#!/usr/bin/python3
"""The layer check: the library's folders depend on each other one way only, and only its platform
files touch the operating system. It prints each violation, and fails if there is one.

    check.py ROOT                    checks the includes and names in the sources
    check.py ROOT CC OBJECT...       checks the calls in the library's object files
"""
import re
import subprocess
import sys
from pathlib import Path, PurePath
from typing import Iterable, Iterator

# The library's folders, lowest first. A folder may use only itself and those before it.
LIBRARY = """
    atomics
    base/util base/os base/unwind base/runtime base/trace
    sched/context sched/thread sched/run sched/sync sched/parallel sched/host sched/io sched/debug
    sched
    gc/heap gc/mark gc/weak gc/debug gc
    trampolines
    cuda_ctx/driver cuda_ctx/stream cuda_ctx/memory cuda_ctx/compiler cuda_ctx/queue
    cuda_ctx/array cuda_ctx/kernel cuda_ctx/interop
""".split()

# The public headers that each layer implements. It may also include those of the layers below.
PUBLIC = {
    "atomics": "",
    "base": "api error info runtime",
    "sched": "cancel chan coroutine fork group host io loop net process random self signal sync "
             "task team uv",
    "gc": "gc jit object",
    "trampolines": "cfunction",
    "cuda_ctx": "gpu gpu_interop",
}

# These use only the public API.
CLIENTS = "include tools stress_tests bench examples hosts".split()

# In the same way as LIBRARY. The folders of scenarios come last, and do not use each other.
STRESS = "stress_tests/harness stress_tests/support stress_tests/steps".split()

# Only these may hold platform files, whose names have one of these words.
PLATFORM_FOLDERS = """atomics base/os base/unwind base/runtime sched/context sched/thread sched/io
                      sched/debug trampolines cuda_ctx/driver""".split()
PLATFORM_NAME = re.compile(r"_(linux|glibc|musl|windows)(_|\.)")

# This one chooses among the platform headers beside it.
CHOOSER = "atomics/platform.h"

# What any file may use. ISO C's <signal.h> and <threads.h> are left to the platform files.
ISO_C = """assert ctype errno float inttypes limits math setjmp stdalign stdarg stdatomic stdbool
           stddef stdint stdio stdlib string time""".split()

# Portable libraries: the header, the folder that may use it, and a pattern
# for its functions.
PORTABLE = [
    ("hwloc.h", "sched/thread", r"hwloc_\w+"),
    ("uv.h", "sched/io", r"uv_\w+"),
]

# Reserved names, the functions that compilers call in place of ISO C's, jemalloc's, and
# ThreadSanitizer's.
COMPILER_SYMBOLS = r"_[_A-Z]\w*|bcmp|stpcpy|mallctl|\w+allocx|Annotate\w+"

# The one reference to a later folder. It is never followed: it draws sched/debug/, which nothing
# calls, into a static link.
LINK_ANCHOR = "weft__crash_reports"

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)')
SYSTEM_TEST = re.compile(r"\s*#\s*(el)?if.*\b(_WIN\d+|__MINGW\w+|__GLIBC__|__linux__)\b")
RECORD_PART = re.compile(r"->(calls|jobs|wait|cancel|life|state|world|os|core|worker|host)\.")
INTERNAL_NAME = re.compile(r"\b(?:weft|WEFT)__\w+")


def folder_of(path: str) -> str:
    return str(PurePath(path).parent)


def layer_of(path: str) -> str:
    return path.split("/")[0]


def is_platform_file(path: str) -> bool:
    return path == CHOOSER or bool(PLATFORM_NAME.search(PurePath(path).name))


def comes_after(path: str, other: str) -> bool:
    return LIBRARY.index(folder_of(path)) > LIBRARY.index(folder_of(other))


# ---- Sources. ----

def sources(root: Path, folders: Iterable[str]) -> Iterator[str]:
    for folder in folders:
        for file in sorted((root / folder).rglob("*")):
            if file.suffix in (".c", ".h", ".S", ".cu", ".cpp", ".hpp"):
                yield str(file.relative_to(root))


def internal_names(root: Path, paths: Iterable[str]) -> set[str]:
    return {name for path in paths for name in INTERNAL_NAME.findall((root / path).read_text())}


def private_to_scheduler(root: Path) -> set[str]:
    """The names in sched/ that the headers at its top do not list, and no lower layer has."""
    files = list(sources(root, ["sched"]))
    interface = [path for path in files if folder_of(path) == "sched"]
    return internal_names(root, files) - internal_names(
        root, interface + list(sources(root, ["atomics", "base"])))


def is_above_scheduler(path: str) -> bool:
    return comes_after(path, "sched/mutator.h")


def fault_of_library_include(path: str, header: str) -> str:
    if layer_of(header) in PUBLIC:
        if folder_of(header) not in LIBRARY or comes_after(header, path):
            return "a folder may include only itself and the folders before it"
        if layer_of(header) == "sched" and is_above_scheduler(path):
            return "" if folder_of(header) == "sched" else "include a header at the top of sched/"
        if PLATFORM_NAME.search(header) and not is_platform_file(path):
            return "only a platform file may include another"
        return ""
    if header == "weft.h" or layer_of(header) == "weft":
        layers = list(PUBLIC)[:list(PUBLIC).index(layer_of(path)) + 1]
        allowed = [f"weft/{name}.h" for layer in layers for name in PUBLIC[layer].split()]
        return "" if header in allowed else "that public header belongs to a higher layer"
    if layer_of(header) in CLIENTS + ["tests", ".."]:
        return "the library may not include from outside itself"
    if header == "sys/mman.h" and layer_of(path) != "base":
        return "pages come from base/os/pages.h"
    if is_platform_file(path) or header.removesuffix(".h") in ISO_C:
        return ""
    if any((header, folder_of(path)) == library[:2] for library in PORTABLE):
        return ""
    return "only a platform file may include that; use base/os/"


def fault_of_client_include(path: str, header: str) -> str:
    if layer_of(re.sub(r"^(\.\./)+", "", header)) in PUBLIC:
        return "it may use only the public API"
    if layer_of(path) == layer_of(header) == "stress_tests":
        own = folder_of(path)
        before = STRESS[:STRESS.index(own)] if own in STRESS else STRESS
        if folder_of(header) not in before + [own]:
            return "a folder may include only itself and the folders before it"
    return ""


def check_library(root: Path) -> Iterator[str]:
    private = private_to_scheduler(root)
    for path in sources(root, PUBLIC):
        if folder_of(path) not in LIBRARY:
            yield f"{path}:1: its folder has no place in the order"
            continue
        if is_platform_file(path) and folder_of(path) not in PLATFORM_FOLDERS:
            yield f"{path}:1: its folder may not hold platform files"
        for number, line in enumerate((root / path).read_text().splitlines(), 1):
            include = INCLUDE.match(line)
            if include and (fault := fault_of_library_include(path, include[1])):
                yield f"{path}:{number}: {include[1]}: {fault}"
            if SYSTEM_TEST.match(line) and not is_platform_file(path):
                yield f"{path}:{number}: only a platform file may test for a system"
            for name in INTERNAL_NAME.findall(line):
                if name in private and is_above_scheduler(path):
                    yield f"{path}:{number}: {name}: no header at the top of sched/ lists it"
            if RECORD_PART.search(line) and is_above_scheduler(path):
                yield f"{path}:{number}: that part of a task's or thread's record is sched/'s own"


def check_clients(root: Path) -> Iterator[str]:
    for path in sources(root, CLIENTS):
        for number, line in enumerate((root / path).read_text().splitlines(), 1):
            include = INCLUDE.match(line)
            if include and (fault := fault_of_client_include(path, include[1])):
                yield f"{path}:{number}: {include[1]}: {fault}"
            for name in INTERNAL_NAME.findall(line):
                yield f"{path}:{number}: {name}: it may use only the public API"


# ---- Object files, which also show calls through public headers and plain declarations. ----

def output_of(*command: str, text: str = "") -> str:
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def iso_c_names(compiler: str) -> set[str]:
    """Every identifier that the ISO C headers declare when extensions are off."""
    includes = "".join(f"#include <{name}.h>\n" for name in ISO_C)
    declarations = output_of(compiler, "-std=c11", "-E", "-P", "-xc", "-", text=includes)
    return set(re.findall(r"\w+", declarations))


def source_of(object_file: str) -> str:
    return str(PurePath(object_file.split(".dir/", 1)[1]).with_suffix(""))


def symbols(object_file: str, which: str) -> list[str]:
    lines = output_of("nm", "--extern-only", "--portability", which, object_file).splitlines()
    return [line.split()[0] for line in lines]


def check_calls(compiler: str, objects: list[str]) -> Iterator[str]:
    home = {name: source_of(file) for file in objects for name in symbols(file, "--defined-only")}
    iso_c = iso_c_names(compiler)
    portable = re.compile("|".join([COMPILER_SYMBOLS] + [library[2] for library in PORTABLE]))
    for file in objects:
        path = source_of(file)
        for name in symbols(file, "--undefined-only"):
            if name in home and comes_after(home[name], path) and name != LINK_ANCHOR:
                yield f"{path}: {name}: it is in {home[name]}, whose folder comes later"
            elif not (name in home or name in iso_c or portable.fullmatch(name)
                      or is_platform_file(path)):
                yield f"{path}: {name}: only a platform file may call that; use base/os/"


def main() -> int:
    root = Path(sys.argv[1])
    if len(sys.argv) > 2:
        faults = list(check_calls(sys.argv[2], sys.argv[3:]))
    else:
        faults = [*check_library(root), *check_clients(root)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
