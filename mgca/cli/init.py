"""`mgca init`: copy the library and the DVC pipeline into a new git repository."""

import shutil
import subprocess
from argparse import Namespace
from pathlib import Path

import mgca
from mgca.config.shipped import PACKED, SHIPPED_PARAMS, shipped_root
from mgca.errors import InputError

# pyproject.toml packs the same paths into the wheel.
PROJECT_FILES = (
    "dvc.yaml",
    "stages",
    "docs",
    "data/demo",
    "data/thumos14/descriptions.csv",
    ".gitignore",
    ".dvcignore",
    ".dvc/config",
    ".dvc/.gitignore",
)


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True, check=False)


def _first_commit(folder: Path, paths: list[str]) -> None:
    """Commit the files, since DVC's experiments start from a commit."""
    has_author = _git(folder, "var", "GIT_AUTHOR_IDENT").returncode == 0
    author = [] if has_author else ["-c", "user.name=mgca", "-c", "user.email="]
    for step in (["init"], ["add", "--", *paths], [*author, "commit", "--message=Start an mgca project"]):
        result = _git(folder, *step)
        if result.returncode:
            raise InputError(
                f"The files are in {folder}, but git failed: {result.stderr.strip()}\nCommit them yourself."
            )


def run(args: Namespace) -> None:
    folder, library = args.folder, Path(mgca.__file__).parent
    root = shipped_root()
    sources = {"mgca": library, "params.yaml": SHIPPED_PARAMS} | {name: root / name for name in PROJECT_FILES}
    if existing := [name for name in (*sources, ".git") if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {', '.join(existing)}. Give a new folder.")
    if not shutil.which("git"):
        raise InputError("DVC needs git, which is not installed. Install it first.")
    ignore = shutil.ignore_patterns("__pycache__", "*.lock", "*.code", PACKED)
    for name, source in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, folder / name, ignore=ignore)
        else:
            shutil.copyfile(source, folder / name)
    _first_commit(folder, list(sources))
    print(f"{folder} is ready. Run `dvc repro` there for the demo, or see docs/datasets.md.")
