"""Support `dvc exp run`: give its copy of the project the data, and catch what would mislead the user."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mgca.errors import InputError
from mgca.io.files import read_text, read_yaml
from mgca.io.git import git
from mgca.run.workspace import Workspace


def is_experiment() -> bool:
    return "DVC_EXP_BASELINE_REV" in os.environ


def clone_root() -> Path:
    """Return the user's clone. A queued or --temp experiment runs elsewhere, in a copy of what git tracks."""
    root = Path(os.environ.get("DVC_ROOT", "."))
    return root if is_experiment() and not root.samefile(".") else Path()


def link_data(folder: Path) -> None:
    """Link the dataset's untracked files into such a copy one by one, so that DVC sees the same files."""
    original = clone_root() / folder
    if original.resolve() == folder.resolve():
        return
    for parent, subfolders, files in os.walk(original):
        copy = folder / Path(parent).relative_to(original)
        copy.mkdir(parents=True, exist_ok=True)
        for name in files + [name for name in subfolders if Path(parent, name).is_symlink()]:
            with suppress(FileExistsError):
                (copy / name).symlink_to(Path(parent, name))


def require_attached_head(dvc_start_time: float) -> None:
    """Stop if a killed `dvc exp run` left git on a detached HEAD, where later commits would be lost."""
    if git("symbolic-ref", "--quiet", "HEAD"):
        return
    log = git("reflog", "--date=unix", "--format=%gd %gs")
    if checkout := re.search(r"\{(\d+)\} checkout: moving from (\S+) to (\S+)\n(.*)", log):
        time, branch, commit, previous = checkout.groups()
        by_dvc = previous.endswith(f"dvc: Restore HEAD to '{branch}'") and re.fullmatch(
            "[0-9a-f]{40,}", commit
        )
        if by_dvc and int(time) + 1 < dvc_start_time:
            head = git("rev-parse", "--short", "HEAD")
            raise InputError(
                "A `dvc exp run` was killed, and left git on a detached HEAD. To go back, with any commits "
                f"made since, run `git switch {branch} && git merge {head}`. Finished work is kept."
            )


def _locked_stages() -> dict[str, Any]:
    lock = Path("dvc.lock")
    content = read_yaml(read_text(lock)) if lock.exists() else None
    return (content or {}).get("stages") or {}


def _outdated_outputs(work: Workspace, stages: Iterable[str]) -> list[Path]:
    """List the outputs of the stages whose settings or code changed, and of the stages that follow those."""
    locked = _locked_stages()
    outdated: list[Path] = []
    for stage in filter(locked.get, stages):
        deps = {Path(dep["path"]): dep.get("md5") for dep in locked[stage].get("deps", [])}
        current = hashlib.md5((work.inputs / stage).read_bytes(), usedforsecurity=False).hexdigest()
        follows = any(dep.is_relative_to(out) or out.is_relative_to(dep) for dep in deps for out in outdated)
        if follows or deps.get(work.inputs / stage) != current:
            outdated += [Path(out["path"]) for out in locked[stage].get("outs", [])]
    return outdated


def remove_outdated_results(work: Workspace, stages: Iterable[str]) -> None:
    """Delete stale metrics and plots, which DVC would record with an experiment that skips their stages."""
    folders = {"metrics": work.metrics, "plots": work.plots}
    for output in _outdated_outputs(work, stages):
        if output.parts[0] in folders:
            path = folders[output.parts[0]].joinpath(*output.parts[2:])  # dvc.lock may name another dataset.
            if path.is_dir():
                shutil.rmtree(path)
                path.mkdir()
            else:
                path.unlink(missing_ok=True)


def _flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def ineffective_changes(dataset: str) -> Iterator[str]:
    """Yield a message for each key that differs from the last commit and the last run, but is not read."""
    committed = read_yaml(git("show", "HEAD:./params.yaml"))
    last_run = _locked_stages().get("locate", {}).get("params", {}).get("params.yaml")
    earlier = [version for version in (committed, last_run) if isinstance(version, dict)]
    current, *previous = map(_flatten, (read_yaml(read_text(Path("params.yaml"))), *earlier))
    for key, value in current.items():
        if not previous or any(key in version and version[key] == value for version in previous):
            continue
        section, name, *_ = *key.split("."), ""
        override = f"datasets.{dataset}{key.removeprefix('defaults')}"
        if section == "defaults" and current.get(override, value) != value:
            yield f"{key} has no effect, since {override} takes its place. Set that, and put this one back."
        elif section == "datasets" and name != dataset and name in earlier[0].get("datasets", {}):
            yield f"{key} has no effect on the dataset {dataset}. Set dataset={name}, or commit the change."
