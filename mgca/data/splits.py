"""Which classes are base, and which novel, in each split."""

import json
import math
import random
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from mgca.config.settings import Frozen
from mgca.data.dataset import Dataset
from mgca.data.findings import Findings
from mgca.data.names import in_any_case, name_key
from mgca.errors import InputError
from mgca.files import read_text, write_json

PUBLISHED_RATIOS = (75, 50)
_DRAWS = 20_000


class Split(Frozen):
    ratio: int  # the percentage of classes that are base
    number: int
    base: tuple[str, ...]
    novel: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.ratio}_{self.number}"


def _distinct_draws(classes: Sequence[str], ratio: int, seed: int) -> Iterator[frozenset[str]]:
    size = min(max(1, round(len(classes) * (100 - ratio) / 100)), len(classes) - 1)
    rng = random.Random(f"{seed}/{ratio}")  # random() alone is promised to stay the same across Pythons
    seen: set[frozenset[str]] = set()
    for _ in range(_DRAWS):
        if len(seen) == math.comb(len(classes), size):
            return
        if (novel := frozenset(sorted(classes, key=lambda _: rng.random())[:size])) not in seen:
            seen.add(novel)
            yield novel


def _can_be_scored(novel: Collection[str], trained: set[str], tested: set[str]) -> bool:
    base = trained.difference(novel)
    return bool(tested & base and tested - base)


def draw_novel(dataset: Dataset, ratio: int, count: int, seed: int) -> list[frozenset[str]]:
    """The held-out classes of `count` distinct splits. Asking for more never changes the earlier ones."""
    trained, tested = dataset.annotated("train"), dataset.annotated("test")
    draws = _distinct_draws([name for name in dataset.classes if name in trained], ratio, seed)
    drawn = list(islice((novel for novel in draws if _can_be_scored(novel, trained, tested)), count))
    if len(drawn) < count:
        fewer = (
            f", or set `splits: {list(range(len(drawn)))}` in params.yaml"
            if drawn
            else " with test instances"
        )
        raise InputError(
            f"{len(trained)} classes with training instances allow only {len(drawn)} distinct splits at "
            f"{ratio}% base, and {count} are needed. Add classes{fewer}."
        )
    return drawn


def split_file(root: Path, ratio: int, number: int) -> Path:
    return in_any_case(in_any_case(root, f"split{ratio}"), f"category_idx_{number}_test.txt")


def read_novel(path: Path, dataset: Dataset) -> frozenset[str]:
    """A file with one novel class a line."""
    if not path.is_file():
        raise InputError(f"{path} is missing. Add it, or take its number out of `splits` in params.yaml.")
    known, novel, findings = {name_key(name): name for name in dataset.classes}, set(), Findings()
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if (key := name_key(line)) in known:
            novel.add(known[key])
        elif key:
            findings.errors.append(
                f"{path}, line {number}: {line.strip()!r} is not a class of the dataset. Correct it."
            )
    findings.stop_on_errors()
    if not _can_be_scored(novel, dataset.annotated("train"), dataset.annotated("test")):
        raise InputError(
            f"{path} leaves the base or the novel classes without a test instance. "
            "List other classes, or take its number out of `splits` in params.yaml."
        )
    return frozenset(novel)


def make_splits(
    dataset: Dataset, root: Path, ratio: int, numbers: Sequence[int], seed: int, published: bool = False
) -> list[Split]:
    """Read from `root/split<ratio>/` if that exists, and drawn otherwise. A ratio of 100 holds nothing out.

    A benchmark's `published` splits are never drawn. A class with no training instance is novel in any case.
    """
    if ratio == 100:
        held_out = [frozenset[str]()] * len(numbers)
    elif split_file(root, ratio, 0).parent.is_dir() or (published and ratio in PUBLISHED_RATIOS):
        held_out = [read_novel(split_file(root, ratio, number), dataset) for number in numbers]
    else:
        drawn = draw_novel(dataset, ratio, max(numbers) + 1, seed)
        held_out = [drawn[number] for number in numbers]
    trained, splits = dataset.annotated("train"), []
    for number, chosen in zip(numbers, held_out, strict=True):
        base = tuple(name for name in dataset.classes if name in trained and name not in chosen)
        novel = tuple(name for name in dataset.classes if name not in base)
        splits.append(Split(ratio=ratio, number=number, base=base, novel=novel))
    return splits


def require_negatives(n_neg: int, base_classes: int) -> None:
    if n_neg >= base_classes:
        raise InputError(
            f"n_neg is {n_neg}, but a split has only {base_classes} base classes. Add classes, or keep n_neg "
            "below that in params.yaml, at the top level and under `models`."
        )


def save_splits(path: Path, splits: Sequence[Split]) -> None:
    write_json(path, {"version": 1, "splits": splits})


def load_splits(path: Path) -> list[Split]:
    return [Split.model_validate(split) for split in json.loads(read_text(path))["splits"]]
