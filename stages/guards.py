"""Before a stage's slow imports: tie its life to DVC's, and note which code it is about to load."""

import os
import sys
import threading
import time
from pathlib import Path
from types import TracebackType

import psutil


def _exit_with_dvc() -> None:
    """A stage that outlived DVC would write its outputs while the next run does."""
    parent, *above = psutil.Process().parents()
    is_a_shell = parent.cmdline()[:1] == [os.environ.get("SHELL") or "/bin/sh"]
    dvc = above[0] if is_a_shell and above else parent

    def watch() -> None:
        try:
            while dvc.is_running() and dvc.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _quiet_on_ctrl_c(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Also in a worker that is still starting, since it imports this package too."""
    if kind is not KeyboardInterrupt:
        sys.__excepthook__(kind, error, trace)


def _code() -> set[tuple[Path, int]]:
    return {
        (path, path.stat().st_mtime_ns) for top in ("mgca", "stages") for path in Path(top).rglob("[!.]*.py")
    }


def edited_code() -> list[Path]:
    """The imported modules that changed since the stage began."""
    imported = {Path(getattr(one, "__file__", None) or "").resolve() for one in list(sys.modules.values())}
    return [path for path, _ in _AT_THE_START - _code() if path.resolve() in imported]


if "DVC_STAGE" in os.environ:
    sys.excepthook = _quiet_on_ctrl_c
    _exit_with_dvc()
_AT_THE_START = _code()
