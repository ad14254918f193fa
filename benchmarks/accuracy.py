"""Score what `mgca detect` reports on a dataset's test videos: from a few examples, and at its threshold."""

import csv
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import mgca
from benchmarks.inputs import write_csv
from mgca.config.params import Params
from mgca.data.dataset import Dataset, true_segments
from mgca.data.folder import DatasetSpec, check_dataset
from mgca.data.media import FileInfoCache
from mgca.data.splits import load_splits
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.detect.answers import DEFAULT_THRESHOLD, suppress_overlaps
from mgca.detect.cache import FeatureCache
from mgca.features.prompts import Prompts
from mgca.model.probe import Probe
from mgca.model.proposals import Proposals
from mgca.run.workspace import Workspace
from mgca.scoring.average_precision import average_precision, match, ranked
from mgca.scoring.evaluator import Evaluator
from mgca.segments import Segments, tiou

_TIOUS, _SENTENCE_TIOUS = (0.3, 0.4, 0.5, 0.6, 0.7), (0.3, 0.5, 0.7)
_DRAWS = 5  # of examples
_MAX_NAMES, _MAX_SPLITS = 20, 3


def _reported(found: Segments, truth: Segments) -> tuple[Segments, int]:
    """Return the detections that a user sees by default, and how many are correct at tIoU 0.3."""
    found = found[found.score >= DEFAULT_THRESHOLD]
    parts = [suppress_overlaps(found[found.video == video]) for video in np.unique(found.video)]
    reported = ranked(Segments.join([found[:0], *parts]))
    return reported, (match(truth, reported, _TIOUS[:1]) >= 0).sum()


def _draw_examples(dataset: Dataset, count: int, seed: int) -> Iterator[Sequence[object]]:
    rng = np.random.default_rng(seed)
    for name in dataset.classes:
        videos = dataset.videos_with("train", [name])
        rows = [(video.name, name, span.start, span.end) for video in videos for span in video.instances]
        yield from (rows[index] for index in rng.permutation(len(rows))[:count])


def print_examples(root: Path) -> None:
    dataset, findings = check_dataset(root, DatasetSpec(), FileInfoCache())
    findings.stop_on_errors()
    assert dataset is not None
    model, classes, videos = mgca.load(), dataset.classes, dataset.subset("test")
    truth = true_segments(videos, classes)

    def score(examples: str | None) -> list[float]:
        rows = []
        for index, video in enumerate(videos):
            detections = model.detect(str(video.path), classes, min_score=0, examples=examples)
            for start, end, label, score in detections.sort_values("score", ascending=False).to_numpy():
                rows.append((index, classes.index(label), start, end, score))
        found = Segments.from_rows(rows)
        ap = average_precision(truth, found, len(classes), _TIOUS).mean(axis=1)
        reported, hits = _reported(found, truth)
        return [np.nanmean(ap), 100 * hits / max(1, len(reported)), 100 * hits / len(truth), *ap]

    def score_draw(count: int, seed: int) -> list[float]:
        with TemporaryDirectory() as folder:
            Path(folder, "videos").symlink_to((root / "videos").resolve())
            rows = _draw_examples(dataset, count, seed)
            write_csv(Path(folder, "annotations.csv"), "video,label,start,end", rows)
            return score(folder)

    print(*findings.warnings, dataset, sep="\n")
    columns = ["examples a class", "mAP of each draw", "mAP", "precision", "recall", *classes]
    print(f"| {' | '.join(columns)} |\n|{'--:|' * len(columns)}")
    for count in (0, 1, 3):
        draws = [score_draw(count, seed) for seed in range(_DRAWS)] if count else [score(None)]
        each = ", ".join(f"{draw[0]:.1f}" for draw in draws)
        print(f"| {count} | {each} |", *(f"{value:.1f} |" for value in np.mean(draws, axis=0)), flush=True)


def _evidence(params: Params, evaluator: Evaluator, videos: np.ndarray, trained: bool) -> Evidence:
    if not trained:
        return replace(evaluator.evidence(videos, Proposals.none(), {}, None), base=np.arange(0))
    probe = Probe.load(evaluator.work.probe(evaluator.split.name))
    return evaluator.evidence(videos, evaluator.proposals(params.best.group, params.best.model), {}, probe)


def _detect_alone(params: Params, evidence: Evidence, name: str) -> Segments:
    """Decode a single name as `mgca detect` does: with a model if the evidence has a probe, or by CLIP."""
    changes = {"text": "fused"} if evidence.probe else {"text": "fused", "decoder": "clip"}
    settings = params.best.decoding.for_open_set().model_copy(update=changes)
    return decode(evidence, evidence.texts.indices([name]), settings)


def _count_answers(params: Params, evaluator: Evaluator, names: Sequence[str], trained: bool) -> np.ndarray:
    """Return the numerators and the denominators of the four rates that `print_threshold` lists."""
    videos, counts = evaluator.tested_videos("ov"), np.zeros((2, 4))
    evidence, instances = _evidence(params, evaluator, videos, trained), evaluator.truth("ov")
    for name in names[:: math.ceil(len(names) / _MAX_NAMES) or 1]:
        truth = instances[instances.label == evaluator.classes.index(name)]
        reported, hits = _reported(_detect_alone(params, evidence, name), truth)
        absent = np.setdiff1d(videos, truth.video)
        alarms = reported.video[np.isin(reported.video, absent)]
        hours = sum(evaluator.videos[video].duration for video in absent) / 3600
        counts += (hits, hits, len(set(alarms)), len(alarms)), (len(reported), len(truth), len(absent), hours)
    return counts


def _print_sentences(params: Params, evaluator: Evaluator, file: Path) -> None:
    """Ask each sentence of its own test video, and print how often the best detection is correct."""
    indices = {video.name: index for index, video in enumerate(evaluator.videos)}
    rows = [row for row in csv.DictReader(file.read_text("utf-8").splitlines()) if row["video"] in indices]
    names = dict.fromkeys([*evaluator.classes, *(row["label"].rstrip(".") for row in rows)], "")
    encoder = params.features.text
    texts = Prompts.of(names, params.declared.templates, {}).encoded(
        encoder.signature.encoder, lambda sentences: FeatureCache("cpu").of_sentences(encoder, sentences)
    )
    overlaps: dict[str, list[np.ndarray]] = {"the whole video": [], "no model": [], "a model": []}
    for row in rows:
        video = indices[row["video"]]
        duration = evaluator.videos[video].duration
        true_span = np.minimum([float(row["start"]), float(row["end"])], duration)
        overlaps["the whole video"].append(tiou(*np.array([0, duration]), *true_span))
        for title, trained in (("no model", False), ("a model", True)):
            evidence = replace(_evidence(params, evaluator, np.array([video]), trained), texts=texts)
            found = _detect_alone(params, evidence, row["label"].rstrip("."))
            overlaps[title].append(tiou(found.start[:1], found.end[:1], *true_span).sum())
    print(
        f"\n| recall at 1 of {len(rows)} sentences, at tIoU |", *(f"{least} |" for least in _SENTENCE_TIOUS)
    )
    print("|---|--:|--:|--:|")
    for title, values in overlaps.items():
        print(f"| {title} |", *(f"{np.mean(np.array(values) >= least):.1%} |" for least in _SENTENCE_TIOUS))


def print_threshold() -> None:
    """Ask each name alone of every test video, from the features and proposals that the project stores."""
    params = Params.load()
    work = Workspace(params.declared.dataset)
    splits = [split for split in load_splits(work.splits) if split.ratio == params.declared.ratios[0]]
    evaluators = [Evaluator(work, split) for split in splits[:_MAX_SPLITS]]
    questions = {
        "no model": [(evaluators[0], evaluators[0].classes, False)],
        "a new name": [(evaluator, evaluator.split.novel, True) for evaluator in evaluators],
        "a trained name": [(evaluator, evaluator.split.base, True) for evaluator in evaluators],
    }
    print("| question | precision | recall | false alarms: videos | an hour |\n|---|--:|--:|--:|--:|")
    for title, cases in questions.items():
        counts, totals = np.sum([_count_answers(params, *case) for case in cases], axis=0)
        *shares, hourly = counts / totals.clip(min=1e-9)
        print(f"| {title} |", *(f"{share:.0%} |" for share in shares), f"{hourly:.1f} |", flush=True)
    if (params.folder / "sentences.csv").exists():
        _print_sentences(params, evaluators[0], params.folder / "sentences.csv")
