"""Run one stage of dvc.yaml, as in `python -m stages train main`."""

import gc
import os
import sys
import threading
import time
from importlib import import_module

import psutil

from mgca.errors import exit_on_bad_input
from mgca.resources import collect_garbage_rarely


def _find_dvc() -> psutil.Process:
    parent, *ancestors = psutil.Process().parents()
    is_shell = parent.cmdline()[:1] == [os.environ.get("SHELL") or "/bin/sh"]
    return ancestors[0] if is_shell and ancestors else parent


def _exit_with(dvc: psutil.Process) -> None:
    """End this process when DVC ends, or it would write its outputs while the next run does."""
    try:
        while dvc.is_running() and dvc.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    finally:
        os._exit(1)


def main(name: str, *arguments: str) -> None:
    collect_garbage_rarely()
    dvc = _find_dvc() if "DVC_STAGE" in os.environ else None
    if dvc:
        threading.Thread(target=_exit_with, args=[dvc], daemon=True).start()

    # These imports are slow, so they wait until this process is tied to DVC's.
    from mgca.config.params import Params
    from mgca.run.reuse import Store
    from mgca.run.workspace import Workspace
    from stages.support.experiments import clone_root, require_attached_head
    from stages.support.inputs import require_located, stage_names

    module = import_module(f"stages.{name}")
    gc.freeze()  # Neither the exit nor a forked worker needs to scan what the imports made.
    if dvc:
        require_attached_head(dvc.create_time())
    params, stage = Params.load(), "@".join([name, *arguments])
    store = Store(Workspace(params.declared.dataset, clone_root()).store.folder, stage)
    work = Workspace(params.declared.dataset, store=store)
    if stage != "locate":
        require_located(stage, params, work)
    stages = ["locate", *stage_names(params)]
    print(f"[{stages.index(stage) + 1}/{len(stages)}] {module.__doc__}", flush=True)
    getattr(module, name)(params, work, *arguments)


if __name__ == "__main__":
    with exit_on_bad_input():
        main(*sys.argv[1:])
