"""Write the report page, and every table as Markdown, CSV and LaTeX."""

from pathlib import Path

from mgca.config.params import Params
from mgca.io.files import remove_partial_files, write_text
from mgca.report.formats import FORMATS, main_tables
from mgca.report.grid import Grid
from mgca.report.metrics import remove_leftovers
from mgca.report.page import render_page
from mgca.run.workspace import Workspace
from mgca.scoring.results import TableResult


def report(params: Params, work: Workspace) -> None:
    remove_leftovers(params, work)
    for folder in work.folders:  # A stage that was killed may have left partial files.
        remove_partial_files(folder)
    results = [TableResult.load(work.details(name)) for name in params.results | params.tables]
    grids = [Grid.from_result(result, params.block.benchmark) for result in results if result.rows]
    for grid in grids:
        for suffix, format_table in FORMATS.items():
            write_text(work.plots / "tables" / f"{grid.name}.{suffix}", format_table(grid))
    page = work.plots / "report.html"
    write_text(page, render_page(grids, params, work, Path(__file__).with_name("charts")))
    print(f"\n{main_tables(grids, params.results)}\n")
    print(f"What moved since the last commit: dvc metrics diff --targets {work.headline}")
    print(f"Report: {page}")
