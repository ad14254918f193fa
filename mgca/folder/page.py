"""The page of a trained model's results: its scorecard, its worst errors, and each test video's timeline."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from mgca.detect.footage import Footage
from mgca.detect.writers import link_to
from mgca.errors import InputError
from mgca.folder.held_out import HeldOut
from mgca.io.files import read_text, write_text
from mgca.report.scorecard import scorecard_cells, scorecard_notes
from mgca.scoring.average_precision import overlaps
from mgca.scoring.figures import HIT, Scorecard, judged
from mgca.segments import Segments, lanes

_TITLE = "How good the model is"
_WORST = 12


def require_own_page(path: Path) -> None:
    if path.exists() and not (path.is_file() and f"<title>{_TITLE}</title>".encode() in path.read_bytes()):
        raise InputError(f"{path} would be replaced by the page of results. Give the model another name.")


def _best_scores(missed: Segments, found: Segments) -> np.ndarray:
    """For each instance, the score of the best detection that would have taken it under no cut."""
    guess, instance, overlap = overlaps(missed, found, same_label=True)
    best = np.zeros(len(missed))
    np.maximum.at(best, instance, found.score[guess] * (overlap >= HIT))
    return best


def write_page(path: Path, scorecard: Scorecard, test: HeldOut, listed: Segments) -> None:
    """`listed` are in order of video, and uncut."""
    truth = test.truth
    found, right, missed = judged(truth, listed[listed.score >= scorecard.trained.cut])
    missed = replace(missed, score=_best_scores(missed, listed))
    false = found[~right]

    def marks(some: Segments, kind: str) -> list[dict[str, Any]]:
        return [
            {
                "video": video,
                "label": test.classes[label],
                "start": test.videos[video].start + start,
                "end": test.videos[video].start + end,
                "score": score,
                "kind": kind,
            }
            for video, label, start, end, score in zip(*(one.tolist() for one in some.columns()), strict=True)
        ]

    def in_lanes(some: list[dict[str, Any]]) -> list[dict[str, Any]]:
        places = lanes(*(np.array([one[edge] for one in some]) for edge in ("start", "end")))
        return [one | {"lane": lane} for one, lane in zip(some, places, strict=True)]

    videos = []
    for index, video in enumerate(test.videos):
        true = marks(truth[truth.video == index], "true")
        lost = {(one["label"], one["start"], one["end"]) for one in marks(missed[missed.video == index], "")}
        true = [
            one | {"kind": "missed"} if (one["label"], one["start"], one["end"]) in lost else one
            for one in true
        ]
        own = marks(found[right & (found.video == index)], "right") + marks(
            false[false.video == index], "false"
        )
        footage = Footage.of(Path(video.path), video.whole_duration, path) if video.path else None
        played = {
            "link": link_to(footage.file, path) if footage else "",
            "origin": footage.origin if footage else 0,
        }
        videos.append(
            {
                "name": video.name,
                "title": video.title if video.cut_from else f"{video.name}, {video.duration:.1f} s",
                "start": video.start,
                "duration": video.duration,
                "tracks": {"true": in_lanes(true), "found": in_lanes(own)},
            }
            | played
        )
    worst = {
        "Worst misses": marks(missed[np.argsort(missed.score, kind="stable")[:_WORST]], "missed"),
        "Worst false alarms": marks(false[np.argsort(-false.score, kind="stable")[:_WORST]], "false"),
    }
    template = jinja2.Template(
        read_text(Path(__file__).with_name("page.html")), autoescape=True, trim_blocks=True
    )
    cells, notes = scorecard_cells(scorecard), scorecard_notes(scorecard)
    write_text(path, template.render(title=_TITLE, cells=cells, notes=notes, worst=worst, videos=videos))
