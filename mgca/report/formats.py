"""Formats tables as Markdown, CSV, LaTeX and plain text. Names from params.yaml are escaped for each."""

import csv
import io
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, replace

from mgca.data.sheet import escape_formula
from mgca.report.grid import Grid

LEGEND = (
    "mAP in percent: mean ± standard deviation over splits. The difference is the row minus the one "
    "named in the last column, paired by split, ± half its 95% interval; * marks an interval that leaves "
    "out zero."
)
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])")  # `_` is safe inside a word.
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$"}
)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def as_markdown(grid: Grid) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", _one_line(text))

    header, *lines = ([escape(cell) for cell in line] for line in grid.text())
    rule = ["---", "---", *["--:"] * (len(header) - 3), "---"]
    table = "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *lines))
    return f"### {escape(grid.title)}\n\n{table}\n{escape(LEGEND)}\n"


def as_csv(grid: Grid) -> str:
    """Give each measure its own line and each figure its own cell, for programs and spreadsheets."""
    columns = ["ratio", "row", "measure", "mean", "std", "diff", "ci95"]
    if any(cell.paper is not None for line in grid.lines for cell in line.cells.values()):
        columns += ["paper", "minus_paper"]
    if any(line.row.misfit for line in grid.lines):
        columns.append("not_applicable")
    text = io.StringIO()
    writer = csv.DictWriter(text, [*columns, "against"], extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for line in grid.lines:
        row = {"ratio": line.row.ratio, "row": escape_formula(_one_line(line.row.name))}
        if line.row.misfit:
            writer.writerow(row | {"measure": line.row.headline, "not_applicable": line.row.misfit})
        for name, cell in line.cells.items():
            gap = None if cell.paper is None else round(cell.mean - cell.paper, 4)
            against = None if cell.diff is None else escape_formula(_one_line(line.row.against))
            writer.writerow(row | asdict(cell) | {"measure": name, "minus_paper": gap, "against": against})
    return text.getvalue()


def as_latex(grid: Grid) -> str:
    """Return a table that needs the package booktabs."""

    def escape(text: str) -> str:
        return _one_line(text).translate(_LATEX_ESCAPES)

    cells = grid.text()
    header, *lines = (" & ".join(map(escape, line)) + r" \\" for line in cells)
    caption, alignment = escape(f"{grid.title}. {LEGEND}"), "ll" + "r" * (len(cells[0]) - 3) + "l"
    opening = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
    ]
    body = [r"\toprule", header, r"\midrule", *lines, r"\bottomrule"]
    return "\n".join([*opening, *body, r"\end{tabular}", r"\end{table}", ""])


FORMATS: dict[str, Callable[[Grid], str]] = {"md": as_markdown, "csv": as_csv, "tex": as_latex}


def _as_plain_text(grid: Grid) -> str:
    cells = [[_one_line(cell) for cell in line] for line in grid.text()]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)
    return "\n".join([grid.title, *lines])


def main_tables(grids: Sequence[Grid], results: Collection[str]) -> str:
    """Format the tables named in `results` and our best rows for the terminal, without the tIoU columns."""
    tables = []
    for grid in grids:
        lines = [
            replace(line, cells={name: line.cells[name] for name in line.row.measures})
            for line in grid.lines
            if grid.name in results or (grid.name == "improvements" and line.row.name in ("best", "zs best"))
        ]
        if lines:
            tables.append(_as_plain_text(replace(grid, lines=lines)))
    return "\n\n".join(tables)
