"""Checks every C and C++ block of the manual, and names each.

Usage: examples.py ROOT COMPILER FLAG... -- FLAG_FOR_A_SCENARIO...

A block's label, after its opening fence, says what it is:

    c         a whole program, or a stress scenario. It must compile with no warning, and succeed.
              If Weft cannot start, a program must say why, or else work all the same.
              A first line of `/* Link with FLAG... */` gives it those flags.
    output    what the program before it prints.
    c FILE    an excerpt of that file, apart from spacing.

`cpp` is the same as `c`, for C++.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Optional

from pages import Block, Page, read_pages

LANGUAGES = {"c": ["-std=gnu11"], "cpp": ["-std=c++17", "-lstdc++"]}
STRICT = "-O1 -Wall -Wextra -Wpedantic -Wshadow -Werror -Wno-unused-parameter".split()
NOT_C = {"sh", "console", "text", "cmake", "julia", "python", "json", "gdb"}
LOOKS_LIKE_C = re.compile(r"^#include|^(?![\d#]).*\bweft_\w+\(.*;$", re.MULTILINE)
SETTINGS = [
    {"WEFT_THREADS": "1"},
    {"WEFT_THREADS": "4", "WEFT_GC_EVERY": "7", "WEFT_GC_VERIFY": "on", "WEFT_GC_POISON": "on"},
]
BAD_SETTING = {"WEFT_THREADS": "plenty"}


class Fault(Exception):
    pass


def attempt(command: list[str], folder: str,
            settings: dict[str, str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, cwd=folder, env={**os.environ, **settings}, timeout=60,
                              stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    except subprocess.TimeoutExpired:
        raise Fault(f"{command[0]} did not end, with {settings}")


def run(command: list[str], folder: str, settings: dict[str, str]) -> str:
    done = attempt(command, folder, settings)
    if done.returncode or done.stderr:
        raise Fault(f"{command[0]} gave status {done.returncode}, with {settings}:\n"
                    f"{done.stdout}{done.stderr}")
    return done.stdout


class Checker:
    def __init__(self, root: Path, arguments: list[str]) -> None:
        split = arguments.index("--")
        self.root, self.compiler = root, arguments[:split]
        self.scenario_flags = arguments[split + 1:]

    def program(self, language: str, code: str, shown: Optional[str]) -> str:
        linked = re.match(r"/\* Link with (.*) \*/", code)
        flags, arguments = linked[1].split() if linked else [], []
        if "STRESS_SCENARIO(" in code:
            flags, arguments = self.scenario_flags, ["--rounds", "10"]
        elif "int main(" not in code:
            raise Fault("it has no main: make it a program, or name the file that it is from")
        with TemporaryDirectory() as folder:
            source = f"example.{language}"
            Path(folder, source).write_text(code, encoding="utf-8")
            run([*self.compiler, *STRICT, source, *LANGUAGES[language], *flags, "-lweft", "-lm"],
                folder, {})
            for settings in SETTINGS:
                printed = run(["./a.out", *arguments], folder, settings)
                if shown is not None and printed != shown:
                    raise Fault(f"with {settings} it does not print what is shown, but:\n{printed}")
                if arguments and "\n1 passed," not in printed:
                    raise Fault(f"the scenario did not run:\n{printed}")
            if shown is not None:
                done = attempt(["./a.out"], folder, BAD_SETTING)
                explained = done.returncode >= 0 and "WEFT_THREADS" in done.stdout + done.stderr
                if not explained and (done.returncode or done.stdout != shown):
                    raise Fault(f"{BAD_SETTING} gave status {done.returncode}, and no cause")
        return "ran" if shown is None else "ran, and printed what is shown"

    def excerpt(self, code: str, name: str) -> str:
        path = self.root / name
        source = path.read_text(encoding="utf-8") if path.is_file() else ""
        if not code.strip() or " ".join(code.split()) not in " ".join(source.split()):
            raise Fault(f"it is not in {name}")
        return f"is in {name}"

    def block(self, block: Block, before: Block, after: Block) -> Optional[str]:
        """What was found of a C block, and None for any other."""
        if block.label in (["c"], ["cpp"]):
            shown = after.code if after.label == ["output"] else None
            return self.program(block.label[0], block.code, shown)
        if len(block.label) == 2 and block.label[0] in LANGUAGES:
            return self.excerpt(block.code, block.label[1])
        if block.label == ["output"]:
            if before.label not in (["c"], ["cpp"]):
                raise Fault("the block before this output is not a program")
        elif "#include <weft" in block.code:
            raise Fault("it looks like C, and would not be run: label it c")
        elif not block.label:
            if LOOKS_LIKE_C.search(block.code):
                raise Fault("it looks like C: label it c, or else text")
        elif block.label[0] not in NOT_C:
            raise Fault(f"the label is not c, output or one of {sorted(NOT_C)}")
        return None

    def page(self, page: Page) -> list[str]:
        faults = [f"{page.name}: a fence is not closed"] if "```" in page.prose else []
        edge = Block("", [], "")
        blocks = [edge, *page.blocks, edge]
        for before, block, after in zip(blocks, blocks[1:], blocks[2:]):
            try:
                if found := self.block(block, before, after):
                    print(f"{block.place}: {found}")
            except Fault as fault:
                faults.append(f"{block.place}: {fault}")
        return faults

    def faults(self) -> list[str]:
        return [fault for page in read_pages(self.root) for fault in self.page(page)]


if __name__ == "__main__":
    sys.exit("\n".join(Checker(Path(sys.argv[1]), sys.argv[2:]).faults()) or 0)
