"""What a few examples are worth on a dataset's test videos: `python -m benchmarks.examples DIR`."""

import csv
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import mgca
from mgca.data.dataset import Dataset
from mgca.data.inspection import Expectations, inspect
from mgca.data.probes import Probes
from mgca.detect.api import ActionFinder
from mgca.detect.shortlist import without_repeats
from mgca.scoring.average_precision import average_precision, match, ranked
from mgca.scoring.evaluator import truth_of
from mgca.segments import Segments

_COUNTS, _SEEDS = (1, 3), range(5)
_TIOU = (0.3, 0.4, 0.5, 0.6, 0.7)


def _draw(dataset: Dataset, count: int, seed: int, videos: Path, folder: Path) -> Path:
    """Lay out `count` training instances of each class as a dataset's folder."""
    random, rows = np.random.default_rng(seed), [["video", "label", "start", "end"]]
    for name in dataset.classes:
        own = [
            [video.name, name, str(one.start), str(one.end)]
            for video in dataset.holding("train", [name])
            for one in video.instances
        ]
        rows += [own[row] for row in random.permutation(len(own))[:count]]
    (folder / "videos").symlink_to(videos.resolve())
    with (folder / "annotations.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return folder


def _figures(finder: ActionFinder, dataset: Dataset, examples: Path | None) -> np.ndarray:
    """mAP; precision and recall at the default cut and the least tIoU; and each class's AP."""
    label, videos = dataset.classes.index, dataset.subset("test")
    truth = truth_of(videos, dataset.classes)
    parts = []
    for i, video in enumerate(videos):
        answer = finder.ask(video.path or "", dataset.classes, repeats=True, examples=examples)
        parts.append(
            Segments.from_rows([(i, label(d.label), d.start, d.end, d.score) for d in answer.detections])
        )
    by_class = average_precision(truth, Segments.join(parts), len(dataset.classes), _TIOU).mean(axis=1)
    shown = ranked(Segments.join([without_repeats(one[one.score >= finder.min_score]) for one in parts]))
    hits = 100 * (match(truth, shown, _TIOU[:1]) >= 0).sum()
    return np.array([np.nanmean(by_class), hits / max(1, len(shown)), hits / len(truth), *by_class])


def _print(title: object, draws: Sequence[np.ndarray]) -> None:
    each = ", ".join(f"{one[0]:.1f}" for one in draws)
    print(f"| {title} | {each} |", *(f"{value:.1f} |" for value in np.mean(draws, axis=0)), flush=True)


def main(root: Path) -> None:
    dataset, findings = inspect(root, Expectations(), Probes())
    findings.stop_on_errors()
    assert dataset is not None
    print(*findings.warnings, dataset, sep="\n")
    columns = ["examples a class", "draws", "mAP", "precision", "recall", *dataset.classes]
    print(f"| {' | '.join(columns)} |\n|{' --: |' * len(columns)}")
    finder = mgca.load()
    _print(0, [_figures(finder, dataset, None)])
    for count in _COUNTS:
        draws = []
        for seed in _SEEDS:
            with TemporaryDirectory() as folder:
                examples = _draw(dataset, count, seed, root / "videos", Path(folder))
                draws.append(_figures(finder, dataset, examples))
        _print(count, draws)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
