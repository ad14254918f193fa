"""A fresh clone of one commit, and commands timed in it. It runs on this environment's libraries."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

_ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Checkout:
    folder: Path

    @classmethod
    def of(cls, commit: str, folder: Path) -> "Checkout":
        found = subprocess.run(
            ["git", "rev-parse", "-q", "--verify", commit], cwd=_ROOT, capture_output=True, text=True
        )
        if found.returncode:
            sys.exit(f"error: {commit} is no commit of this repository. See `git log`.")
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", _ROOT, folder], check=True)
        subprocess.run(
            ["git", "checkout", "--quiet", "-b", "timed", found.stdout.strip()], cwd=folder, check=True
        )
        return cls(folder)

    def run(self, *command: object) -> str:
        variables = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(self.folder),
            "MGCA_CACHE": f"{self.folder}.cache",
            "DVC_NO_ANALYTICS": "1",
        }
        words = list(map(str, command))
        done = subprocess.run(words, cwd=self.folder, env=variables, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{done.stderr}\nerror: `{' '.join(words)}` failed in {self.folder.name}.")
        return done.stdout

    def seconds(self, *command: object) -> float:
        started = time.perf_counter()
        self.run(*command)
        return time.perf_counter() - started

    def inside(self, *arguments: object) -> float:
        return float(self.run("python", Path(__file__).with_name("inside.py"), *arguments).split()[-1])

    def reset(self, **params: object) -> None:
        """As cloned, but with no lock file, so that every stage runs."""
        self.run("git", "checkout", "--quiet", ".")
        for made in ("work", ".dvc/cache"):
            shutil.rmtree(self.folder / made, ignore_errors=True)
        (self.folder / "dvc.lock").unlink()
        if params:
            file = self.folder / "params.yaml"
            file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | params, sort_keys=False))
