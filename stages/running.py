"""What every stage does around its own work."""

import sys
from collections.abc import Callable
from pathlib import Path

from mgca.config.params import Params
from mgca.errors import changed_meanwhile, exit_on_bad_input
from mgca.files import remove_partial_files
from mgca.workspace import Workspace
from stages.guards import edited_code


def run(stage: Callable[..., None]) -> None:
    """Call `stage(params, workspace, *command line arguments)`.

    DVC records params and code as they are when a stage ends, so it fails if they are not what it ran.
    """
    with exit_on_bad_input():
        params = Params.load()
        work = Workspace(params.declared.dataset)
        for folder in work.folders:
            remove_partial_files(folder)
        stage(params, work, *sys.argv[1:])
        if edited := edited_code() + [Path("params.yaml")] * (Params.load().declared != params.declared):
            raise changed_meanwhile(min(edited))
