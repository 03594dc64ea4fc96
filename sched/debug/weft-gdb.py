"""gdb commands for Weft's tasks: `weft tasks`, `weft backtrace` and `weft apply`.

The commands only read the program's memory, so they work on a core file too. They find the tasks in
the library's task table, by the names of its statics and fields.

gdb can show only the stacks of threads. To show a suspended stack, an unwinder tells gdb that the
stack's frames are the callers of the selected thread's newest frame, and a filter hides that frame.
"""

import re
import struct
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Dict, Iterator, List, Optional, Tuple

import gdb
import gdb.unwinder

# What weft__switch leaves on a suspended stack, word by word. See sched/context/switch_*.S.
SAVED_REGISTERS: Dict[str, List[str]] = {
    "i386:x86-64": ["", "r15", "r14", "r13", "r12", "rbx", "rbp", "pc"],
    "aarch64": ["x29", "pc"] + [f"x{number}" for number in range(19, 29)] + [""] * 10,
}

# The kinds of record that weft__task_is_listed accepts.
LISTED = ("WEFT__TASK_SPAWNED", "WEFT__TASK_JOB", "WEFT__TASK_THREAD")


def read(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size))


def escape(text: bytes) -> str:
    """Decodes a C string, and writes quotes, backslashes and unprintable bytes as escapes."""
    host = gdb.host_charset() if hasattr(gdb, "host_charset") else "ascii"
    return "".join(
        letter
        if letter.isprintable() and letter not in '"\\' and letter.encode(host, "ignore")
        else "".join(f"\\x{byte:02x}" for byte in letter.encode("utf-8", "surrogateescape"))
        for letter in text.partition(b"\0")[0].decode("utf-8", "surrogateescape")
    )


def find_static(function: str, name: str) -> gdb.Symbol:
    """Finds a static name in the file that defines `function`. The host may use the name too."""
    neighbour = gdb.lookup_global_symbol(function) or gdb.lookup_static_symbol(function)
    symbol = neighbour and gdb.lookup_symbol(name, neighbour.symtab.static_block())[0]
    if not symbol or not symbol.is_valid() or symbol.type.code == gdb.TYPE_CODE_ERROR:
        raise gdb.GdbError(
            "Weft is not loaded, or has no debug information. These commands need a libweft that "
            "was built with -g, and weft-dbgsym if it is the Debian package's. Without them, use "
            "WEFT_DUMP_SIGNAL."
        )
    return symbol


@dataclass
class Task:
    number: int
    address: int
    name: str
    state: str
    thread: int  # the kernel's id of its thread, or 0 if it is on none

    def __str__(self) -> str:
        return f"{self.number:<6} {self.address:#x} {self.name}: {self.state}"


class Table:
    """The task table. Records are read as bytes, since a gdb.Value for each would be slow."""

    def __init__(self) -> None:
        if not gdb.selected_inferior().threads():
            raise gdb.GdbError("There is no process or core file.")
        first = find_static("weft__task_table_take", "slabs")
        slab_type = first.type.strip_typedefs().target().strip_typedefs()
        self.record = slab_type["tasks"].type.target().strip_typedefs()
        self.offsets: Dict[str, int] = {}
        self.name_type = self.record["life"].type.strip_typedefs()["name"].type
        self.kinds = {int(find_static("weft__task_table_take", kind).value()): kind
                      for kind in LISTED}
        self.awake = int(find_static("weft__wake", "AWAKE").value())
        self.woken = int(find_static("weft__wake", "WOKEN").value())
        self.slabs: List[gdb.Value] = []
        slab = first.value()
        while slab:
            self.slabs.append(slab["tasks"])
            slab = slab["next"]
        self.literals: Dict[int, str] = {}

    def value(self, address: int) -> gdb.Value:
        return gdb.Value(address).cast(self.record.pointer())

    def field(self, record: bytes, path: str, form: str = "Q") -> Any:
        """Reads a field such as "wait.state". `form` is a format of the struct module."""
        if path not in self.offsets:
            offset, outer = 0, self.record
            for name in path.split("."):
                offset += outer[name].bitpos // 8
                outer = outer[name].type.strip_typedefs()
            self.offsets[path] = offset
        return struct.unpack_from("<" + form, record, self.offsets[path])[0]

    def literal(self, address: int) -> str:
        if address not in self.literals:
            text = gdb.Value(address).cast(self.name_type.target().pointer())
            self.literals[address] = text.string()
        return self.literals[address]

    def state(self, record: bytes) -> str:
        """Describes the task in the same words as sched/debug/snapshot.c."""
        state, on = self.field(record, "wait.state", "I"), self.field(record, "wait.object")
        what = state != self.awake and self.field(record, "wait.what")
        if what and state != self.woken:
            return f"waiting for {self.literal(what)}" + (f" {on:#x}" if on else "")
        if self.field(record, "life.fn"):
            return "not yet started"
        if not self.field(record, "thread") or (what and self.field(record, "calls.pins", "I")):
            return "ready to run"
        return "in a blocking region" if self.field(record, "calls.region") else "running"

    def task(self, number: int, address: int, record: bytes, kind: str) -> Task:
        is_on_thread = self.field(record, "thread") != 0
        thread = int(self.value(address)["thread"]["os"]["id"]) if is_on_thread else 0
        state = self.state(record)
        if kind == "WEFT__TASK_THREAD":
            return Task(number, address, f"thread {thread}", state, thread)
        if thread:
            is_pinned = self.field(record, "calls.pins", "I")
            state += f", {'pinned to' if is_pinned else 'on'} thread {thread}"
        name = self.field(record, "life.name", f"{self.name_type.sizeof}s")
        return Task(number, address, f'"{escape(name)}"', state, thread)

    def __iter__(self) -> Iterator[Task]:
        size, number = self.record.sizeof, 0
        for slab in self.slabs:
            begin = int(slab[0].address)
            records = read(begin, slab.type.sizeof)
            for at in range(0, len(records), size):
                number += 1
                record = records[at:at + size]
                kind = self.kinds.get(self.field(record, "kind", "I"))
                if kind:
                    yield self.task(number, begin + at, record, kind)

    def find(self, word: str) -> Task:
        name = '"' + word.strip('"') + '"'
        found = [
            task for task in self
            if word.lower() in (str(task.number), hex(task.address)) or task.name == name
        ]
        if len(found) != 1:
            raise gdb.GdbError(
                f"{len(found) or 'No'} tasks have the number, address or name {word}. "
                "See `weft tasks`."
            )
        return found[0]


@dataclass
class FrameId:
    sp: gdb.Value
    pc: gdb.Value


class StackUnwinder(gdb.unwinder.Unwinder):
    """Both the unwinder and the frame filter. It is enabled only inside `showing`."""

    def __init__(self) -> None:
        super().__init__("weft")
        self.enabled = False
        self.priority = 1000
        self.registers: Dict[str, int] = {}
        self.hidden = 0  # the thread's newest frame, and those that are inlined into it

    def __call__(self, frame: gdb.PendingFrame) -> Optional[gdb.UnwindInfo]:
        if frame.level() > self.hidden - 1:
            return None
        pc = frame.read_register("pc")
        # gdb stops at a caller that lies below its callee, so this frame claims the address 1.
        info = frame.create_unwind_info(FrameId(gdb.Value(1).cast(pc.type), pc))
        for name, word in self.registers.items():
            info.add_saved_register(name, gdb.Value(word).cast(pc.type))
        return info

    def filter(self, frames: Iterator[Any]) -> Iterator[Any]:
        return (frame for frame in frames if frame.inferior_frame().level() >= self.hidden)

    @contextmanager
    def showing(self, stack: gdb.Value) -> Iterator[None]:
        """Makes gdb show a suspended weft__stack in place of the selected thread's stack."""
        frame = gdb.newest_frame()
        names = SAVED_REGISTERS[frame.architecture().name()]
        pointer, size = int(stack["pointer"]), 8 * len(names)
        words = struct.unpack(f"<{len(names)}Q", read(pointer, size))
        if not any(words):
            raise gdb.GdbError(
                "The stack is not in this core file. gcore leaves out memory that has guard pages "
                "in it; have the kernel write the file, with kill -ABRT."
            )
        self.registers = {name: word for name, word in zip(names, words) if name}
        self.registers["sp"] = pointer + size
        while frame.type() == gdb.INLINE_FRAME:
            frame = frame.older() or frame
        self.hidden = frame.level() + 1
        self.enabled = True
        gdb.invalidate_cached_frames()
        try:
            gdb.newest_frame().select()
            gdb.execute(f"up-silently {self.hidden}")
            yield
        finally:
            self.enabled = False
            gdb.invalidate_cached_frames()


@contextmanager
def preserved_selection() -> Iterator[None]:
    thread, level = gdb.selected_thread(), gdb.selected_frame().level()
    try:
        yield
    finally:
        thread.switch()
        gdb.execute(f"select-frame level {level}")


def apply(word: str, command: str) -> None:
    """Runs the command on the task's stack and each resumer's. It fails only if all do."""
    table = Table()
    task = table.find(word)
    record = table.value(task.address)
    print(task)
    life = record["life"]
    if life["fn"]:
        print(f"It will call {life['fn']} with {life['value']}.")
        return
    stacks: List[Optional[gdb.Value]] = [None if task.thread else record["stack"]]
    resume = record["host"]["resume"]
    while resume:
        stacks.append(resume["resumer"])
        resume = resume["outer"]
    errors = []
    with preserved_selection():
        for index, stack in enumerate(stacks):
            if index > 0:
                print("in a coroutine resumed by")
            try:
                run_on(stack, task.thread, command)
            except gdb.error as error:
                errors.append(str(error))
    if len(errors) == len(stacks):
        raise gdb.GdbError(errors[0])


def run_on(stack: Optional[gdb.Value], thread: int, command: str) -> None:
    """Runs the command on a suspended stack, or on the thread if `stack` is None."""
    if stack is not None:
        with UNWINDER.showing(stack):
            gdb.execute(command)
        return
    for each in gdb.selected_inferior().threads():
        if thread in each.ptid[1:]:
            each.switch()
            gdb.execute(command)
            return
    raise gdb.GdbError(f"gdb knows no thread {thread}.")


def split(argument: str, usage: str) -> Tuple[str, str]:
    """Splits a command's argument into the task, whose name may be in quotes, and the rest."""
    match = re.fullmatch(r'\s*("[^"]*"|\S+)\s*(.*)', argument)
    if not match:
        raise gdb.GdbError(f"Usage: {usage}")
    return match[1], match[2]


class Weft(gdb.Command):
    """Look at Weft's tasks. A TASK is a number from `weft tasks`, an address or a name."""


class Tasks(gdb.Command):
    """List the tasks and attached threads.
Usage: weft tasks [TEXT]
With TEXT, list only the lines that contain it."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        lines = [line for line in map(str, Table()) if argument.strip().lower() in line.lower()]
        print("\n".join(lines) or "No tasks.")


class Backtrace(gdb.Command):
    """Show a task's stack.
Usage: weft backtrace TASK [OPTION...]
The options are those of `backtrace`, so -full shows the locals too."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        task, options = split(argument, "weft backtrace TASK [OPTION...]")
        apply(task, f"backtrace {options}")


class Apply(gdb.Command):
    """Run a command on a task's stack, as `thread apply` does on a thread's.
Usage: weft apply TASK COMMAND
For example: weft apply 3 frame apply level 5 info locals
The command must not let the program run."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        task, command = split(argument, "weft apply TASK COMMAND")
        if not command:
            raise gdb.GdbError("Usage: weft apply TASK COMMAND")
        apply(task, command)


UNWINDER = StackUnwinder()
gdb.unwinder.register_unwinder(None, UNWINDER, replace=True)
gdb.frame_filters[UNWINDER.name] = UNWINDER  # type: ignore[attr-defined]
Weft("weft", gdb.COMMAND_STACK, gdb.COMPLETE_NONE, True)
Tasks("weft tasks", gdb.COMMAND_STACK, gdb.COMPLETE_NONE)
Backtrace("weft backtrace", gdb.COMMAND_STACK, gdb.COMPLETE_NONE)
Apply("weft apply", gdb.COMMAND_STACK, gdb.COMPLETE_NONE)
