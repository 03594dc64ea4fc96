"""Checks that the manual's links lead somewhere, that its index lists every page, and that the
functions which it names exist. Usage: links.py ROOT"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from pages import Page, read_pages

NAME = re.compile(r"\bweft_[a-z]\w*")
DECLARING = ["include/**/*.h", "cmake/*.cmake", "tests/CMakeLists.txt"]


def anchors(page: Page) -> set[str]:
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", page.prose.lower(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}


def links(page: Page) -> Iterator[tuple[str, Path, str]]:
    """Those within the project: each as it is written, with its file and its anchor."""
    for link in re.findall(r"\]\(([^)]*)\)", re.sub(r"`[^`]*`", "", page.prose)):
        file, _, anchor = link.partition("#")
        if "://" not in file:
            yield link, (page.path.parent / file).resolve() if file else page.path, anchor


def faults(root: Path) -> Iterator[str]:
    pages = {page.path: page for page in read_pages(root)}
    index = root / "docs/README.md"
    listed = {root / "README.md", index, *(file for _, file, _ in links(pages[index]))}
    declared = {name for pattern in DECLARING for file in root.glob(pattern)
                for name in NAME.findall(file.read_text(encoding="utf-8"))}
    for page in pages.values():
        if page.path not in listed:
            yield f"{page.name}: docs/README.md does not list it"
        for link, file, anchor in links(page):
            if not file.exists():
                yield f"{page.name}: there is no file for {link}"
            elif anchor and (file not in pages or anchor not in anchors(pages[file])):
                yield f"{page.name}: there is no heading for {link}"
        for name in sorted(set(NAME.findall(page.prose)) - declared):
            yield f"{page.name}: no public header has {name}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]).resolve())) or 0)
