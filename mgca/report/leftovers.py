"""The outputs of tables and model groups that params.yaml no longer declares. DVC leaves them."""

import shutil

from mgca.config.params import Params
from mgca.workspace import Workspace


def remove_leftovers(params: Params, work: Workspace) -> None:
    tables = {file.stem for file in work.details("any").parent.glob("*.json")} - {
        *params.results,
        *params.tables,
    }
    for table in tables:
        if (work.metrics / table).is_dir():
            shutil.rmtree(work.metrics / table)
        work.chart(f"tables/{table}").unlink(missing_ok=True)
        work.details(table).unlink()
    for chart in work.chart("losses/any").parent.glob("*.json"):
        if chart.stem not in params.models:
            chart.unlink()
    for folder in work.groups():
        if folder.name not in params.models:
            shutil.rmtree(folder)
