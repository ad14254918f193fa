"""A scratch copy of the project, in which commands are run and measured with this environment's libraries."""

import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import yaml

ROOT = Path(__file__).parents[1]
Command = Sequence[object]


class Cost(NamedTuple):
    wall_seconds: float
    processor_seconds: float
    peak_gigabytes: float  # of the command's largest process


def run(command: Command, folder: Path = ROOT, variables: dict[str, str] | None = None) -> str:
    """Run a command from this environment and return its output. Exit with its errors if it fails."""
    words = [str(word) for word in command]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | (variables or {})
    result = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{result.stderr}error: `{' '.join(words)}` failed.")
    return result.stdout


def _measure_child(command: Command, folder: Path, variables: dict[str, str] | None) -> Cost:
    started = time.perf_counter()
    run(command, folder, variables)
    seconds = time.perf_counter() - started
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)


def measure(command: Command, folder: Path, variables: dict[str, str] | None = None) -> Cost:
    """Measure a command from a fresh process, since Linux counts a parent's peak memory in its child's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure_child, command, folder, variables).result()


class Project:
    """A new git repository with the files of `commit`, or with those of the working tree if it is None."""

    def __init__(self, folder: Path, commit: str | None, device: str) -> None:
        self.folder, self.device = folder, device
        self.variables = {
            "PYTHONPATH": str(folder),
            "MGCA_CACHE": f"{folder}.mgca",
            "DVC_SITE_CACHE_DIR": f"{folder}.dvc",
        }
        if commit:
            run(["git", "archive", "--output", f"{folder}.tar", commit])
            shutil.unpack_archive(f"{folder}.tar", folder)
        else:
            for name in run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]).split(
                "\0"
            ):
                if (ROOT / name).is_file():
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(ROOT / name, folder / name)
        self.params = yaml.safe_load((folder / "params.yaml").read_text())
        self.run("git", "init")
        self.run("git", "config", "user.name", "benchmark")
        self.run("git", "config", "user.email", "benchmark@localhost")
        self.run("git", "add", ".")
        self.run("git", "commit", "--no-gpg-sign", "--message", "Benchmark")

    def run(self, *command: object) -> None:
        run(command, self.folder, self.variables)

    def write_params(self, **changes: Any) -> None:
        params = self.params | {"device": self.device} | changes
        (self.folder / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))

    def forget_results(self) -> None:
        """Delete all that DVC or a stage could reuse."""
        (self.folder / "dvc.lock").unlink(missing_ok=True)
        for name in ("work", ".dvc/cache"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
