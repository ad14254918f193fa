"""A grid as Markdown, CSV and LaTeX. Names from params.yaml stay text in each."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import asdict

from mgca.data.sheet import spreadsheet_text
from mgca.report.grid import Grid

LEGEND = (
    "mAP in percent: mean ± standard deviation over splits. The difference is the row minus the one "
    "named in the last column, paired by split, ± half its 95% interval; * marks an interval that leaves "
    "out zero."
)
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$"}
)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def as_markdown(grid: Grid) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))

    header, *lines = ([escaped(cell) for cell in line] for line in grid.text())
    rule = ["---", "---", *["--:"] * (len(header) - 3), "---"]
    table = "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *lines))
    return f"### {escaped(grid.title)}\n\n{table}\n{escaped(LEGEND)}\n"


def as_csv(grid: Grid) -> str:
    """One figure in each cell, for programs and spreadsheets."""
    text = io.StringIO()
    beside = any(cell.paper is not None for line in grid.lines for cell in line.cells.values())
    columns = ["ratio", "row", "measure", "mean", "std", "diff", "ci95"] + ["paper", "minus_paper"] * beside
    columns += ["not_applicable"] * any(line.row.misfit for line in grid.lines) + ["against"]
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for line in grid.lines:
        row = {"ratio": line.row.ratio, "row": spreadsheet_text(_one_line(line.row.name))}
        if line.row.misfit:
            writer.writerow(row | {"measure": line.row.headline, "not_applicable": line.row.misfit})
        for column, cell in line.cells.items():
            minus_paper = None if cell.paper is None else round(cell.mean - cell.paper, 4)
            against = None if cell.diff is None else spreadsheet_text(_one_line(line.row.against))
            writer.writerow(
                row | asdict(cell) | {"measure": column, "minus_paper": minus_paper, "against": against}
            )
    return text.getvalue()


def as_latex(grid: Grid) -> str:
    """Needs the package booktabs."""
    cells = grid.text()
    header, *lines = (
        " & ".join(_one_line(cell).translate(_LATEX) for cell in line) + r" \\" for line in cells
    )
    caption = _one_line(f"{grid.title}. {LEGEND}").translate(_LATEX)
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{ll{'r' * (len(cells[0]) - 3)}l}}",
            *[r"\toprule", header, r"\midrule", *lines, r"\bottomrule"],
            r"\end{tabular}",
            "\\end{table}\n",
        ]
    )


FORMATS: dict[str, Callable[[Grid], str]] = {"md": as_markdown, "csv": as_csv, "tex": as_latex}
