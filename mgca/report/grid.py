"""Lays out a table's results in lines and columns, beside the paper's figures where it has any."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from mgca.scoring.results import DEFAULT_ROW, RowResult, TableResult


@cache
def _load_paper() -> dict[str | None, Any]:
    return yaml.safe_load(Path(__file__).with_name("paper.yaml").read_text(encoding="utf-8"))


def _paper_figures(benchmark: str | None, table: str, row: RowResult) -> dict[str, float | None]:
    """Return the paper's figures for a row, by column. The result is empty if the paper has no such row."""
    printed = _load_paper().get(benchmark, {}).get(table, {"columns": [], "rows": {}})
    return dict(zip(printed["columns"], printed["rows"].get(row.name, {}).get(row.ratio, []), strict=False))


@dataclass(frozen=True)
class Cell:
    mean: float
    std: float | None = None
    diff: float | None = None
    ci95: float | None = None
    paper: float | None = None

    def __str__(self) -> str:
        text = f"{self.mean:.1f}" if self.std is None else f"{self.mean:.1f} ± {self.std:.1f}"
        if self.paper is not None:
            text += f" (paper {self.paper:.1f}, {self.mean - self.paper:+z.1f})"
        return text


@dataclass(frozen=True)
class Line:
    row: RowResult
    cells: dict[str, Cell]

    @property
    def against(self) -> str:
        """Name the baseline row. The name is empty if this row has no figures or is its own baseline."""
        is_own_baseline = self.row.is_default and self.row.against in (self.row.name, DEFAULT_ROW)
        return "" if self.row.misfit or is_own_baseline else self.row.against

    @property
    def difference(self) -> str:
        """Format the main measure's difference from the baseline, with a star if its interval excludes 0."""
        if self.row.misfit:
            return f"n/a: {self.row.misfit}"
        if not self.against:
            return "default"
        measure = self.row.measures[self.row.headline]
        if not measure.ci95:  # One split, or splits that all agree, give no estimate of the noise.
            return f"{measure.diff:+z.2f}"
        star = " *" if abs(measure.diff) > measure.ci95 else ""
        return f"{measure.diff:+z.2f} ± {measure.ci95:.2f}{star}"


@dataclass(frozen=True)
class Grid:
    name: str
    title: str
    lines: list[Line]

    @classmethod
    def from_result(cls, result: TableResult, benchmark: str | None) -> "Grid":
        """Lay out a table. If all its rows are zero-shot, it also gets a column for each tIoU."""
        is_zero_shot = all(row.task == "zs" for row in result.rows)
        lines = []
        for row in result.rows:
            paper = _paper_figures(benchmark, result.name, row)
            by_tiou = row.measures["mAP"].by_tiou if is_zero_shot and row.measures else {}
            cells = {f"mAP@{t}": Cell(value, paper=paper.get(f"mAP@{t}")) for t, value in by_tiou.items()}
            for name, measure in row.measures.items():
                cells[name] = Cell(measure.mean, measure.std, measure.diff, measure.ci95, paper.get(name))
            lines.append(Line(row, cells))
        return cls(result.name, result.title, lines)

    def text(self) -> list[list[str]]:
        """Return the cells as text, with the header first."""
        columns = list(dict.fromkeys(column for line in self.lines for column in line.cells))
        compared = " or ".join(dict.fromkeys(line.row.headline for line in self.lines))
        text = [["base", "row", *columns, f"difference in {compared}", "against"]]
        for line in self.lines:
            figures = [str(line.cells.get(column, "")) for column in columns]
            text.append([f"{line.row.ratio}%", line.row.name, *figures, line.difference, line.against])
        return text
