"""Running one stage."""

import gc
import sys
from collections import Counter
from collections.abc import Callable

from mgca.config.params import Params
from mgca.errors import InputError, exit_on_bad_input
from mgca.run.meaning import load_meanings, save_meanings
from mgca.run.reuse import Store
from mgca.run.workspace import Workspace
from stages.support.experiments import clone_root, require_attached
from stages.support.inputs import inputs_text, settings_of_stages


def _announce(name: str, stages: list[str], purpose: str) -> None:
    place = stages.index(name) + 1
    left = Counter(stage.partition("@")[0] for stage in stages[place:])
    print(f"[{place}/{len(stages)}] {purpose}", flush=True)
    if left:
        print(
            "Left, where out of date:",
            ", ".join(one + f" ×{count}" * (count > 1) for one, count in left.items()),
            flush=True,
        )


def run(stage: Callable[..., None]) -> None:
    """Call `stage(params, workspace, *command line arguments)`."""
    gc.freeze()  # spares the exit, and forked workers, a search through all that the imports made
    with exit_on_bad_input():
        require_attached()
        params, name = Params.load(), "@".join([stage.__name__, *sys.argv[1:]])
        dataset = params.declared.dataset
        work = Workspace(dataset, store=Store(Workspace(dataset, clone_root()).store.folder, name))
        if name != "locate":
            load_meanings(work.meanings)
        settings = settings_of_stages(params)
        # DVC will record this file beside the result, so it must say what the stage is about to use.
        recorded = work.inputs / name
        if name != "locate" and not (
            name in settings
            and recorded.exists()
            and recorded.read_text().startswith(inputs_text(name, settings[name]))
        ):
            raise InputError(
                f"params.yaml or the code of {name} changed since `locate` ran. Run `dvc repro` again, "
                "without --single-item; finished work is kept."
            )
        _announce(
            name, ["locate", *settings], (sys.modules[stage.__module__].__doc__ or name).splitlines()[0]
        )
        stage(params, work, *sys.argv[1:])
        save_meanings(work.meanings)
