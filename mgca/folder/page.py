"""Writes a trained model's results page: its scores, its worst errors, and each test video's timeline."""

from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from mgca.data.dataset import Dataset, true_segments
from mgca.detect.review.page import PlayableVideo, link_to
from mgca.errors import InputError
from mgca.io.files import read_text, write_text
from mgca.scoring.average_precision import overlaps
from mgca.scoring.scorecard import MATCH_TIOU, Scorecard, match_detections, scorecard_cells, scorecard_notes
from mgca.segments import Segments, lanes

_TITLE = "How good the model is"  # Pages of earlier runs are recognized by this title.
_WORST_ROWS = 12

Mark = dict[str, Any]  # a segment as the template draws it


def require_own_page(path: Path) -> None:
    """Refuse to replace anything but an earlier results page."""
    if path.exists() and not (path.is_file() and f"<title>{_TITLE}</title>".encode() in path.read_bytes()):
        raise InputError(f"{path} would be replaced by the page of results. Give the model another name.")


def _best_scores(missed: Segments, found: Segments) -> np.ndarray:
    """For each missed instance, return the best score of a detection that matches it, at any threshold."""
    detection, instance, overlap = overlaps(missed, found, same_label=True)
    best = np.zeros(len(missed))
    np.maximum.at(best, instance, found.score[detection] * (overlap >= MATCH_TIOU))
    return best


def _marks(segments: Segments, kind: str, dataset: Dataset) -> list[Mark]:
    """A mark's times count from the start of the file, also where the test video is a part of it."""
    offsets, marks = [video.start for video in dataset.subset("test")], []
    for video, label, start, end, score in zip(
        *(column.tolist() for column in segments.columns()), strict=True
    ):
        times = {"start": offsets[video] + start, "end": offsets[video] + end}
        marks.append({"video": video, "label": dataset.classes[label], "score": score, "kind": kind, **times})
    return marks


def _track(all_marks: list[Mark], video: int) -> list[Mark]:
    """Return one video's marks, each in a lane in which it overlaps no other."""
    marks = [mark for mark in all_marks if mark["video"] == video]
    starts, ends = np.array([mark["start"] for mark in marks]), np.array([mark["end"] for mark in marks])
    return [mark | {"lane": lane} for mark, lane in zip(marks, lanes(starts, ends), strict=True)]


def write_page(path: Path, scorecard: Scorecard, dataset: Dataset, detections: Segments) -> None:
    """`detections` are those of the test videos, in order of video and before the threshold."""
    truth = true_segments(dataset.subset("test"), dataset.classes)
    found, is_correct, missed = match_detections(truth, detections[detections.score >= scorecard.trained.cut])
    misses = _marks(replace(missed, score=_best_scores(missed, detections)), "missed", dataset)
    false_alarms = _marks(found[~is_correct], "false", dataset)
    predicted = _marks(found[is_correct], "right", dataset) + false_alarms
    labelled = _marks(truth, "true", dataset)
    identity = itemgetter("video", "label", "start", "end")
    missed_identities = set(map(identity, misses))
    for mark in labelled:
        if identity(mark) in missed_identities:
            mark["kind"] = "missed"

    sections = []
    for index, video in enumerate(dataset.subset("test")):
        tracks = {"labels": _track(labelled, index), "model": _track(predicted, index)}
        section: dict[str, object] = {"video": video, "tracks": tracks}
        if video.path:
            playable = PlayableVideo.of(Path(video.path), video.whole_duration, path)
            section |= {"link": link_to(playable.file, path), "origin": playable.origin}
        sections.append(section)
    worst = {
        "Worst misses": sorted(misses, key=itemgetter("score"))[:_WORST_ROWS],
        "Worst false alarms": sorted(false_alarms, key=itemgetter("score"), reverse=True)[:_WORST_ROWS],
    }
    template = jinja2.Template(
        read_text(Path(__file__).with_name("page.html")), autoescape=True, trim_blocks=True
    )
    cells, notes = scorecard_cells(scorecard), scorecard_notes(scorecard)
    write_text(path, template.render(title=_TITLE, cells=cells, notes=notes, worst=worst, sections=sections))
