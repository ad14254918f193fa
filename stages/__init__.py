"""One script for each stage of dvc.yaml: read the params, call mgca, write the outputs."""

import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from mgca.config.params import Params
from mgca.errors import InputError, exit_on_bad_input
from mgca.files import remove_partial_files
from mgca.workspace import Workspace


def _exit_with_dvc() -> None:
    """A stage that outlived DVC would write its outputs while the next run does."""
    parent = psutil.Process().parent()
    if parent and "-c" in parent.cmdline()[-2:-1]:  # a shell that stayed between the two
        parent = parent.parent()

    def watch() -> None:
        try:
            while parent and parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _written_at(paths: list[Path]) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in paths if path.exists()}


def _imported() -> set[Path]:
    return {Path(getattr(module, "__file__", None) or "").resolve() for module in list(sys.modules.values())}


def run(stage: Callable[..., None]) -> None:
    """Call `stage(params, workspace, *command line arguments)`.

    DVC records params and code as they are when a stage ends, so the stage fails if they are not what it ran.
    """
    with exit_on_bad_input():
        if "DVC_STAGE" in os.environ:
            _exit_with_dvc()
        code = [*Path("mgca").rglob("*.py"), *Path("stages").glob("*.py")]
        before, params = _written_at(code), Params.load()
        work = Workspace(params.declared.dataset)
        for folder in work.folders:
            remove_partial_files(folder)
        stage(params, work, *sys.argv[1:])
        edited = [
            path for path, _ in before.items() - _written_at(code).items() if path.resolve() in _imported()
        ]
        if Params.load().declared != params.declared:
            edited.append(Path("params.yaml"))
        if edited:
            raise InputError(
                f"{min(edited)} changed while this stage ran. Run `dvc repro` again; finished jobs are kept."
            )
