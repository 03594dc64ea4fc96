"""Each check of the manual rejects a page that has its fault.

Usage: faults.py COMPILER FLAG... -- FLAG_FOR_A_SCENARIO...
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import links
from examples import Checker


def fenced(label: str, code: str) -> str:
    return f"```{label}\n{code}\n```\n"


def program(body: str) -> str:
    return fenced("c", f"#include <stdio.h>\n#include <weft.h>\nint main(void) {{ {body} }}")


SOUND = ("# A `title`\n[here](#a-title), [there](../README.md)\n" + fenced("c file.c", "int  a;")
         + program('puts("1");') + "prints\n" + fenced("output", "1"))
FAULTY = [
    (program("int unused;"), "unused"),
    (program("return 3;"), "status 3"),
    (program('fputs("beware", stderr);'), "beware"),
    (program('puts("1");') + fenced("output", "2"), "does not print what is shown"),
    (program('return weft_init() || puts("1") < 0;') + fenced("output", "1"), "and no cause"),
    (fenced("c", '#include "stress_tests/harness/stress.h"\n'
                 'static void skip(uint64_t seed) { stress_skip("no"); }\n'
                 'STRESS_SCENARIO(.name = "a", .summary = "b", .round = skip)'), "did not run"),
    (fenced("output", "2"), "is not a program"),
    (fenced("c", "int a;"), "has no main"),
    ("- item\n\n  ```c\n  int a;\n  ```\n", "has no main"),
    (fenced("c file.c", "int b;"), "is not in file.c"),
    (fenced("c absent.c", "int a;"), "is not in absent.c"),
    (fenced("c file.c", ""), "is not in file.c"),
    (fenced("text", "#include <weft.h>"), "would not be run"),
    (fenced("C", "int a;"), "the label is not"),
    (fenced("", "weft_yield();"), "looks like C"),
    ("So:\n\n    #include <weft.h>\n", "looks like C"),
    ("```c\nint a;\n", "is not closed"),
    ("[`a`](absent.md)", "no file for absent.md"),
    ("[a](../README.md#absent)", "no heading"),
    ("`weft_absent`", "no public header has weft_absent"),
]


def faults_of(text: str, index: str = "[page](page.md)") -> list[str]:
    files = {"README.md": "", "file.c": "int a;", "docs/README.md": index, "docs/page.md": text}
    with TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (root / "docs").mkdir()
        for name, content in files.items():
            (root / name).write_text(content)
        return [*Checker(root, sys.argv[1:]).faults(), *links.faults(root)]


assert faults_of(SOUND) == []
assert faults_of("", index="") == ["docs/page.md: docs/README.md does not list it"]
for page, expected in FAULTY:
    found = faults_of(page)
    assert len(found) == 1 and expected in found[0], (page, found)
