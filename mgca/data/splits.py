"""Which classes are base, and which novel, in each split."""

import json
import math
import random
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from mgca.config.settings import Frozen
from mgca.data.dataset import Dataset
from mgca.data.findings import Findings
from mgca.data.names import in_any_case, name_key
from mgca.errors import InputError
from mgca.io.files import read_text, write_json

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
    size = min(max(1, round(len(classes) * (100 - ratio) / 100)), max(0, len(classes) - 1))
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
    """The held-out classes of up to `count` distinct splits. Asking for more changes no earlier one."""
    trained, tested = dataset.annotated("train"), dataset.annotated("test")
    draws = _distinct_draws([name for name in dataset.classes if name in trained], ratio, seed)
    return list(islice((novel for novel in draws if _can_be_scored(novel, trained, tested)), count))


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


def _held_out(
    dataset: Dataset,
    root: Path,
    ratio: int,
    numbers: Sequence[int],
    seed: int,
    published: bool,
    findings: Findings,
) -> dict[int, frozenset[str]]:
    """Read from `root/split<ratio>/` if that exists, or else drawn. A ratio of 100 holds nothing out."""
    if ratio == 100:
        return dict.fromkeys(numbers, frozenset())
    insists, held_out = published and ratio in PUBLISHED_RATIOS, {}
    if insists or split_file(root, ratio, 0).parent.is_dir():
        files = {number: split_file(root, ratio, number) for number in numbers}
        there = {number: file for number, file in files.items() if insists or file.exists()}
        for number, file in (there or files).items():
            with findings.collecting():
                held_out[number] = read_novel(file, dataset)
        return held_out
    drawn = draw_novel(dataset, ratio, max(numbers) + 1, seed)
    return {number: drawn[number] for number in numbers if number < len(drawn)}


def split_of(dataset: Dataset, ratio: int = 100, number: int = 0, held_out: Collection[str] = ()) -> Split:
    """A class with no training instance is novel in any case."""
    trained = dataset.annotated("train")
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
    """As many of those asked for as there are. A benchmark's `published` ones are never drawn or left out."""
    splits = []
    for ratio in ratios:
        held_out = _held_out(dataset, root, ratio, numbers, seed, published, findings)
        splits += [split_of(dataset, ratio, number, novel) for number, novel in held_out.items()]
        if len(held_out) < len(numbers) and not findings.errors:
            findings.warnings.append(
                f"{root}: at {ratio}% base it has {len(held_out)} of the {len(numbers)} splits asked for."
            )
    if not splits and not findings.errors:
        findings.warnings.append(f"{root}: no class is held out, so there is one split, at 100% base.")
    return splits or [split_of(dataset)]


def save_splits(path: Path, splits: Sequence[Split]) -> None:
    write_json(path, {"version": 1, "splits": splits})


def load_splits(path: Path) -> list[Split]:
    return [Split.model_validate(split) for split in json.loads(read_text(path))["splits"]]


def count_splits(splits: Sequence[Split]) -> str:
    ratios = Counter(split.ratio for split in splits)
    return "splits: " + ", ".join(f"{count} at {ratio}% base" for ratio, count in ratios.items())
