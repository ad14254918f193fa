"""A table's results laid out in lines and columns, beside the paper's figures where it has any."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from mgca.scoring.results import UNLISTED, RowResult, TableResult


@cache
def _paper() -> dict[str | None, Any]:
    return yaml.safe_load(Path(__file__).with_name("paper.yaml").read_text(encoding="utf-8"))


def paper_figures(benchmark: str | None, table: str, row: RowResult) -> dict[str, float]:
    """By column. There are none for a dataset, table, row or ratio that the paper lacks."""
    printed = _paper().get(benchmark, {}).get(table, {"columns": [], "rows": {}})
    figures = zip(printed["columns"], printed["rows"].get(row.name, {}).get(row.ratio, []), strict=False)
    return {column: figure for column, figure in figures if figure is not None}


@dataclass(frozen=True)
class Cell:
    mean: float
    std: float | None = None
    diff: float | None = None
    ci95: float | None = None
    paper: float | None = None

    def __str__(self) -> str:
        text = f"{self.mean:.1f}" if self.std is None else f"{self.mean:.1f} ± {self.std:.1f}"
        return (
            text if self.paper is None else f"{text} (paper {self.paper:.1f}, {self.mean - self.paper:+z.1f})"
        )


@dataclass(frozen=True)
class Line:
    row: RowResult
    cells: dict[str, Cell]

    @property
    def against(self) -> str:
        """The row that it is compared with. Empty if it has no figures, or is that row itself."""
        row = self.row
        return "" if row.misfit or (row.is_default and row.against in (row.name, UNLISTED)) else row.against

    @property
    def difference(self) -> str:
        """The headline's paired difference. A star says that its interval leaves out zero."""
        if self.row.misfit:
            return f"n/a: {self.row.misfit}"
        cell = self.cells[self.row.headline]
        if not self.against:
            return "default"
        if cell.diff is None or not cell.ci95:  # one split, or splits that all agree, say nothing of noise
            return f"{cell.diff:+z.2f}"
        return f"{cell.diff:+z.2f} ± {cell.ci95:.2f}" + (" *" if abs(cell.diff) > cell.ci95 else "")


@dataclass(frozen=True)
class Grid:
    name: str
    title: str
    lines: list[Line]

    @classmethod
    def of(cls, result: TableResult, benchmark: str | None) -> "Grid":
        """A table of zero-shot rows alone also gets a column for each tIoU."""
        by_tiou = all(row.task == "zs" for row in result.rows)
        lines = []
        for row in result.rows:
            paper = paper_figures(benchmark, result.name, row)
            parts = row.measures["mAP"].by_tiou if by_tiou and row.measures else {}
            cells = {f"mAP@{t}": Cell(value, paper=paper.get(f"mAP@{t}")) for t, value in parts.items()}
            for name, one in row.measures.items():
                cells[name] = Cell(one.mean, one.std, one.diff, one.ci95, paper.get(name))
            lines.append(Line(row, cells))
        return cls(result.name, result.title, lines)

    def text(self) -> list[list[str]]:
        """The header, then each line."""
        columns = list(dict.fromkeys(column for line in self.lines for column in line.cells))
        compared = " or ".join(dict.fromkeys(line.row.headline for line in self.lines))
        return [
            ["base", "row", *columns, f"difference in {compared}", "against"],
            *(
                [
                    f"{line.row.ratio}%",
                    line.row.name,
                    *(str(line.cells.get(column, "")) for column in columns),
                    line.difference,
                    line.against,
                ]
                for line in self.lines
            ),
        ]
