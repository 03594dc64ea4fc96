"""Reads the README and the pages under docs/, as far as the checks need to understand Markdown."""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

FENCED = r"^ *(?P<fence>```+|~~~+)(?P<label>.*)\n(?P<code>(?:.*\n)*?) *(?P=fence) *$"
INDENTED = r"(?<=\n\n)(?P<indented>(?: {4}.*\n)+)"
BLOCK = re.compile(f"{FENCED}|{INDENTED}", re.MULTILINE)


@dataclass
class Block:
    place: str  # FILE:LINE
    label: list[str]  # the words after its opening fence
    code: str


@dataclass
class Page:
    path: Path
    name: str  # from the root
    blocks: list[Block]
    prose: str  # the rest


def read_page(root: Path, path: Path) -> Page:
    name, text = str(path.relative_to(root)), path.read_text(encoding="utf-8")
    blocks = []
    for found in BLOCK.finditer(text):
        line = text.count("\n", 0, found.start()) + 1
        code = dedent(found["code"] or found["indented"] or "")
        blocks.append(Block(f"{name}:{line}", (found["label"] or "").split(), code))
    return Page(path, name, blocks, BLOCK.sub("", text))


def read_pages(root: Path) -> list[Page]:
    return [read_page(root, path) for path in [root / "README.md", *sorted(root.glob("docs/*.md"))]]
