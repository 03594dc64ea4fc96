#!/usr/bin/env python3
"""Draws docs/images/benchmarks.svg from the tables of docs/benchmarks.md.

A line `<!-- chart: COLUMN | COLUMN -->` before a table names its columns of ratios. Each of their
cells is empty or begins with a number, in bold if that misses its target.
"""

import argparse
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
WIDTH, LEFT, RIGHT, TOP, ROW = 880, 330, 730, 76, 22
# It brings its own background, since a page's theme need not be the system's.
STYLE = """
svg { font: 13px sans-serif; fill: #1f2328 }
.paper { fill: #fff } .grid { fill: #d8dee4 } .faint { fill: #59636e } .bold { font-weight: bold }
.faster { fill: #0969da } .slower { fill: #d1480a }
@media (prefers-color-scheme: dark) {
svg { fill: #e6edf3 } .paper { fill: #0d1117 } .grid { fill: #30363d } .faint { fill: #9198a1 }
.faster { fill: #4493f8 } .slower { fill: #ff8c42 } }
"""


@dataclass
class Ratio:
    text: str
    missed: bool

    @property
    def value(self) -> float:
        return float(self.text)


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[tuple[str, str, list[Ratio | None]]]  # with the workload and the peer


def cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.strip().strip("|").split("|")]


def read_ratio(cell: str) -> Ratio | None:
    if not cell:
        return None
    found = re.fullmatch(r"(\*\*)?(\d+\.?\d*)(\*\*)?( \(.*\))?", cell)
    if not found or not float(found[2]):
        sys.exit(f'benchmarks.md: "{cell}" is not a ratio')
    return Ratio(found[2], bool(found[1]))


def read_tables(page: str) -> Iterator[Table]:
    for found in re.finditer(r"^<!-- chart:(.*)-->\n+((?:\|.*\n)*)", page, re.MULTILINE):
        heading = re.findall(r"^## (.*)", page[:found.start()], re.MULTILINE)[-1]
        table = Table(heading, cells(found[1]), [])
        head, *lines = map(cells, found[2].splitlines() or [""])
        if not set(table.columns) <= set(head):
            sys.exit(f"benchmarks.md: no table under {heading} has the columns {table.columns}")
        for line in lines[1:]:
            row = dict(zip(head, line))
            name = line[0].split("`")[1] if line[0].startswith("`") else line[0].replace("`", "")
            ratios = [read_ratio(row[column]) for column in table.columns]
            table.rows.append((name, row.get("peer", ""), ratios))
        yield table


def text(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{content}</text>'


def span(content: str, style: str) -> str:
    return f'<tspan class="{style}">{escape(content)}</tspan>'


def box(x: float, y: float, width: float, height: float, style: str) -> str:
    return (f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="{height:.0f}" '
            f'class="{style}"/>')


def draw(tables: list[Table]) -> Iterator[str]:
    values = [ratio.value for table in tables for *_, ratios in table.rows
              for ratio in ratios if ratio]
    low, high = math.floor(math.log2(min(*values, 1))), math.ceil(math.log2(max(values)))
    height = TOP + sum(len(table.rows) + 2 for table in tables) * ROW

    def place(value: float) -> float:
        return LEFT + (math.log2(value) - low) / (high - low) * (RIGHT - LEFT)

    yield (f'<svg xmlns="http://www.w3.org/2000/svg" xml:space="preserve" width="{WIDTH}" '
           f'viewBox="0 0 {WIDTH} {height}">')
    yield f"<style>{STYLE}</style>"
    yield box(0, 0, WIDTH, height, "paper")
    yield text(16, 26, span("Weft's speed as a multiple of its peer's, on a log scale.", "bold")
               + " Bars show " + span("faster", "faster") + " or " + span("slower", "slower")
               + "; a bold figure misses its target.")
    for power in range(low, high + 1):
        yield box(place(2**power) - 0.5, TOP - 12, 1, height - TOP, "grid" if power else "faint")
        yield text(place(2**power), TOP - 18, span(f"{2**power:g}", "faint"), "middle")

    y = TOP
    for table in tables:
        yield text(16, y + 14, span(table.title, "bold"))
        yield text(RIGHT + 12, y + 14, span(", ".join(table.columns), "faint"))
        for name, peer, ratios in table.rows:
            y += ROW
            yield text(16, y + 14, escape(name) + " " + span(peer and f"against {peer}", "faint"))
            figures = []
            for index, ratio in enumerate(ratios):
                if not ratio:
                    figures.append(span("-", "faint"))
                    continue
                left, right = sorted([place(1), place(ratio.value)])
                colour = "faster" if ratio.value >= 1 else "slower"
                yield box(left, y + 10 + 5 * (index - len(ratios) / 2), right - left, 4, colour)
                figures.append(span(ratio.text, colour + " bold" * ratio.missed))
            yield text(RIGHT + 12, y + 14, ", ".join(figures))
        y += 2 * ROW
    yield "</svg>"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only see that the chart is current")
    check = parser.parse_args().check
    tables = list(read_tables((DOCS / "benchmarks.md").read_text(encoding="utf-8")))
    chart, path = "\n".join(draw(tables)) + "\n", DOCS / "images/benchmarks.svg"
    if not check:
        path.write_text(chart, encoding="utf-8")
    elif path.read_text(encoding="utf-8") != chart:
        sys.exit("docs/images/benchmarks.svg differs from the tables: run bench/chart.py")


if __name__ == "__main__":
    main()
