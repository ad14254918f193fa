"""Split a dataset's classes into base classes, which are trained on, and novel classes, which are not.

Splits are read from files in the dataset's folder, or else drawn from a seed.
"""

import json
import math
import random
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from mgca.config.settings import Frozen
from mgca.data.class_names import name_key
from mgca.data.dataset import Dataset
from mgca.data.findings import Findings
from mgca.errors import InputError
from mgca.io.files import find_ignoring_case, read_text, write_json

PUBLISHED_RATIOS = (75, 50)
_MAX_DRAWS = 20_000


class Split(Frozen):
    ratio: int  # the percentage of classes that are base
    number: int
    base: tuple[str, ...]
    novel: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.ratio}_{self.number}"


def _distinct_draws(classes: Sequence[str], ratio: int, seed: int) -> Iterator[frozenset[str]]:
    size = min(max(1, round(len(classes) * (100 - ratio) / 100)), max(0, len(classes) - 1))
    rng = random.Random(f"{seed}/{ratio}")  # Only random() is guaranteed not to change between Pythons.
    seen: set[frozenset[str]] = set()
    for _ in range(_MAX_DRAWS):
        if len(seen) == math.comb(len(classes), size):
            return
        novel = frozenset(sorted(classes, key=lambda _: rng.random())[:size])
        if novel not in seen:
            seen.add(novel)
            yield novel


def _can_be_scored(novel: Collection[str], trained: set[str], tested: set[str]) -> bool:
    """Return whether the test subset has both a base class and a novel one."""
    base = trained.difference(novel)
    return bool(tested & base and tested - base)


def _draw_novel(dataset: Dataset, ratio: int, count: int, seed: int) -> list[frozenset[str]]:
    """Draw the novel classes of up to `count` distinct splits. A larger `count` keeps the earlier ones."""
    trained, tested = dataset.annotated_classes("train"), dataset.annotated_classes("test")
    draws = _distinct_draws([name for name in dataset.classes if name in trained], ratio, seed)
    return list(islice((novel for novel in draws if _can_be_scored(novel, trained, tested)), count))


def split_file(root: Path, ratio: int, number: int) -> Path:
    return find_ignoring_case(find_ignoring_case(root, f"split{ratio}"), f"category_idx_{number}_test.txt")


def _read_novel(path: Path, dataset: Dataset) -> frozenset[str]:
    """Read a file that lists one novel class on each line."""
    if not path.is_file():
        raise InputError(f"{path} is missing. Add it, or take its number out of `splits` in params.yaml.")
    known, novel, findings = {name_key(name): name for name in dataset.classes}, set(), Findings()
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if name_key(line) in known:
            novel.add(known[name_key(line)])
        elif name_key(line):
            findings.errors.append(
                f"{path}, line {number}: {line.strip()!r} is not a class of the dataset. Correct it."
            )
    findings.stop_on_errors()
    if not _can_be_scored(novel, dataset.annotated_classes("train"), dataset.annotated_classes("test")):
        raise InputError(
            f"{path} leaves the base or the novel classes without a test instance. "
            "List other classes, or take its number out of `splits` in params.yaml."
        )
    return frozenset(novel)


def _read_all_novel(
    files: dict[int, Path], dataset: Dataset, findings: Findings
) -> dict[int, frozenset[str]]:
    novel = {}
    for number, file in files.items():
        with findings.collecting():
            novel[number] = _read_novel(file, dataset)
    return novel


def make_split(dataset: Dataset, ratio: int = 100, number: int = 0, held_out: Collection[str] = ()) -> Split:
    """Make `held_out` novel, along with every class that has no training instance."""
    trained = dataset.annotated_classes("train")
    base = tuple(name for name in dataset.classes if name in trained and name not in held_out)
    novel = tuple(name for name in dataset.classes if name not in base)
    return Split(ratio=ratio, number=number, base=base, novel=novel)


def make_splits(
    dataset: Dataset,
    root: Path,
    ratios: Sequence[int],
    numbers: Sequence[int],
    seed: int,
    published: bool,
    findings: Findings,
) -> list[Split]:
    """Return those of the requested splits that exist. `published` splits must all exist as files."""
    splits = []
    for ratio in ratios:
        files = {number: split_file(root, ratio, number) for number in numbers}
        if ratio == 100:
            held_out = dict.fromkeys(numbers, frozenset[str]())
        elif published and ratio in PUBLISHED_RATIOS:
            held_out = _read_all_novel(files, dataset, findings)
        elif split_file(root, ratio, 0).parent.is_dir():
            existing = {number: file for number, file in files.items() if file.exists()}
            held_out = _read_all_novel(existing or files, dataset, findings)
        else:
            drawn = _draw_novel(dataset, ratio, max(numbers) + 1, seed)
            held_out = {number: drawn[number] for number in numbers if number < len(drawn)}
        splits += [make_split(dataset, ratio, number, novel) for number, novel in held_out.items()]
        if len(held_out) < len(numbers) and not findings.errors:
            findings.warnings.append(
                f"{root}: at {ratio}% base it has {len(held_out)} of the {len(numbers)} splits asked for."
            )
    if not splits and not findings.errors:
        findings.warnings.append(f"{root}: no class is held out, so there is one split, at 100% base.")
    return splits or [make_split(dataset)]


def save_splits(path: Path, splits: Sequence[Split]) -> None:
    write_json(path, {"version": 1, "splits": splits})


def load_splits(path: Path) -> list[Split]:
    return [Split.model_validate(split) for split in json.loads(read_text(path))["splits"]]


def count_splits(splits: Sequence[Split]) -> str:
    ratios = Counter(split.ratio for split in splits)
    return "splits: " + ", ".join(f"{count} at {ratio}% base" for ratio, count in ratios.items())
