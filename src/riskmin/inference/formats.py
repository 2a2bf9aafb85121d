"""A grid of cells as text, Markdown, HTML or LaTeX. Every cell is escaped, so a name stays text."""

import html
import re
import textwrap
from collections.abc import Callable
from typing import NamedTuple

from rich.cells import cell_len

from riskmin._terminal import printable


class CellGrid(NamedTuple):
    """Blocks of rows, the first of which is the head. The first cell of a row is its label."""

    title: str
    blocks: list[list[list[str]]]
    below: list[str]


def _escaped(grid: CellGrid, escape: Callable[[str], str] = str) -> CellGrid:
    def clean(text: str) -> str:
        return escape(printable(re.sub(r"[\t\n\r\u2028\u2029]+", " ", text)))

    blocks = [[list(map(clean, row)) for row in block] for block in grid.blocks if block]
    return CellGrid(clean(grid.title), blocks, list(map(clean, grid.below)))


def _padded(blocks: list[list[list[str]]]) -> list[list[list[str]]]:
    widths = [
        max(map(cell_len, column)) for column in zip(*(row for block in blocks for row in block), strict=True)
    ]

    def pad(at: int, cell: str) -> str:
        space = " " * (widths[at] - cell_len(cell))
        return space + cell if at else cell + space

    return [[[pad(*each) for each in enumerate(row)] for row in block] for block in blocks]


def _text(grid: CellGrid) -> str:
    title, blocks, below = _escaped(grid)
    padded = [["  ".join(row) for row in block] for block in _padded(blocks)]
    rule = "-" * cell_len(padded[0][0])
    lines = [line.rstrip() for block in padded for line in (rule, *block)]
    remarks = [textwrap.fill(line, 100, subsequent_indent="  ") for line in below]
    return "\n".join([*[title] * bool(title), *lines, rule, *remarks])


def _markdown(grid: CellGrid) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", html.escape(text, quote=False))

    _, blocks, below = _escaped(grid, escape)
    head, *rows = (row for block in _padded(blocks) for row in block)
    rule = [":".ljust(len(head[0]), "-"), *(":".rjust(len(cell), "-") for cell in head[1:])]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in (head, rule, *rows)), "", "\n\n".join(below)])


def _html(grid: CellGrid) -> str:
    title, blocks, below = _escaped(grid, html.escape)
    parts = [f"<caption>{title}</caption>"] * bool(title)
    for at, block in enumerate(blocks):
        section, tag = ("tbody", "td") if at else ("thead", "th")
        rows = (
            f'<tr><th style="text-align:left">{label}</th>'
            + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells)
            + "</tr>"
            for label, *cells in block
        )
        parts += [f'<{section} style="border-top:1px solid;text-align:right">', *rows, f"</{section}>"]
    # The classes keep Jupyter from reading the text between two dollar signs as mathematics.
    opening = '<div class="tex2jax_ignore mathjax_ignore"><table style="border-collapse:collapse">'
    return "\n".join([opening, *parts, f"</table><p>{'<br>'.join(below)}</p></div>"])


_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # After a row's end, these would be read as its options.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "²": r"\textsuperscript{2}",
    }
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--"}
)


def _latex(grid: CellGrid) -> str:
    def escape(text: str) -> str:
        return (
            re.sub(r"^-(?=\d)", "$-$", text.translate(_LATEX))
            .replace("{*}{*}{*}", "{***}")
            .replace("{*}{*}", "{**}")
        )

    _, blocks, below = _escaped(grid, escape)
    width = len(blocks[0][0])
    lines = [
        line
        for block in _padded(blocks)
        for line in (r"\hline", *(" & ".join(row) + r" \\" for row in block))
    ]
    remarks = [rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {line}}} \\" for line in below]
    return "\n".join(
        [rf"\begin{{tabular}}{{l{'c' * (width - 1)}}}", *lines, r"\hline", *remarks, r"\end{tabular}"]
    )


FORMATS = {"text": _text, "markdown": _markdown, "html": _html, "latex": _latex}
