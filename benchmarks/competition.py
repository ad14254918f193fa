"""What `base_competes` is worth on real CLIP scores of THUMOS'14's test videos, with a perfect localizer.

Run `python -m benchmarks.competition FOLDER`. The folder holds thumos14.json, split75/, split50/, and
clip_video_scores.csv: a `video` column, and one with each class's coarse video score.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from mgca.config.params import Params
from mgca.config.shipped import SHIPPED_PARAMS
from mgca.data.annotations import read_truth
from mgca.data.findings import Findings
from mgca.data.splits import split_file
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.features.streams import Stream
from mgca.features.text import ClassTexts
from mgca.io.clock import Clock
from mgca.model.proposals import Proposals
from mgca.scoring.average_precision import average_precision
from mgca.segments import Segments

_SPLITS = 10


def _evidence(scores: pd.DataFrame, truth: Segments, base: np.ndarray, routed: bool, seed: int) -> Evidence:
    """Each true instance is a proposal. A video is one frame, whose cosines with the texts are its scores."""
    actionness = np.random.default_rng(seed).uniform(0.3, 1, len(truth))
    is_base = (np.isin(truth.label, base) & routed).astype(float)[:, None]
    heads = np.ones((len(truth), 0)), np.zeros((len(truth), 1), dtype=np.int64), is_base
    proposals = Proposals(truth.video, truth.start, truth.end, actionness, *heads)
    axes = np.eye(len(scores.columns))
    texts = ClassTexts(tuple(scores.columns), "scores", axes, axes, axes, axes[:0])
    frames = [Stream(row[None], Clock(0, 1)) for row in scores.to_numpy()]
    return Evidence(proposals, frames, np.full(len(frames), np.inf), texts, {}, base)


def novel_map(folder: Path, ratio: int, routed: bool, base_competes: bool) -> float:
    """The mean over splits. With `routed`, every base instance goes to the classifier; without, none does."""
    params = Params.load(SHIPPED_PARAMS, "thumos14")
    settings = params.decoding.model_copy(update={"fine": False, "base_competes": base_competes})
    scores = pd.read_csv(folder / "clip_video_scores.csv", index_col="video")
    videos, classes = list(scores.index), list(scores.columns)
    rows = [
        (videos.index(one.video), classes.index(one.label), one.start, one.end, 1.0)
        for one in read_truth(folder / "thumos14.json", Findings()).entries
        if one.video in videos and one.label in classes
    ]
    truth, means = Segments.from_rows(sorted(rows)), []
    for number in range(_SPLITS):
        novel = np.array(
            [classes.index(name) for name in split_file(folder, ratio, number).read_text().split()]
        )
        evidence = _evidence(scores, truth, np.setdiff1d(range(len(classes)), novel), routed, number)
        ap = average_precision(truth, decode(evidence, novel, settings), len(classes), params.scoring.tiou)
        means.append(ap[novel].mean())
    return float(np.mean(means))


if __name__ == "__main__":
    print("| routing | base | the paper's | base competes |\n|---|--:|--:|--:|")
    for routed in (False, True):
        for ratio in (75, 50):
            figures = (f"{novel_map(Path(sys.argv[1]), ratio, routed, on):.1f} |" for on in (False, True))
            print(f"| {'perfect' if routed else 'none'} | {ratio}% |", *figures)
