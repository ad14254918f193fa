"""CVAT for video 1.1, of jobs, tasks or projects. An action is a track, while it is not `outside`.

Frames are those that the video decodes to, counted from 0.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from mgca.data.documents import Document
from mgca.data.entries import Listing
from mgca.data.formats.reading import UNLABELLED, Reading
from mgca.data.names import ROLES
from mgca.errors import InputError

NAME = "CVAT's export"
_OWN_LABEL = "track-label"  # what `--tiers` calls a track's label, beside its attributes
_UNSET = ("", "false", "__undefined__")
_SLACK = 0.5  # seconds of a video that may lie outside its tasks


@dataclass(eq=False)
class _Task:
    """A task or a job. Either may hold only a part of its video."""

    document: Document
    video: str
    subset: str | None
    frames: range  # of the video; empty if the export gives no size
    offset: int  # in a project, the frames of a subset's tasks are numbered in one run
    tracks: list[Element] = field(default_factory=list)


@dataclass
class _Run:
    first: int
    after: int
    label: str
    place: str
    task: _Task


def recognizes(document: Document) -> bool:
    root = document.xml
    return root is not None and root.tag == "annotations" and root.find("meta") is not None


def _whole(text: str | None, place: object) -> int:
    if not re.fullmatch(r"\d{1,15}", (text or "").strip()):
        raise InputError(f"{place}: {text!r} is no number of a frame. Export the file again.")
    return int(text or "")


def _tasks(document: Document) -> list[_Task]:
    root = document.xml
    assert root is not None
    if root.find("image") is not None:
        raise InputError(f"{document} is CVAT's export for images. Export it as 'CVAT for video 1.1'.")
    tasks: dict[str | None, _Task] = {}  # by id, which the tracks of a lone task or job do not give
    offset, previous, of_project = 0, None, root.findall("meta/project/tasks/task")
    for task in of_project or root.findall("meta/task") or root.findall("meta/job"):
        video = task.findtext("source") or root.findtext("meta/source") or task.findtext("name")
        own_name = document.path.parent.stem if document.path.parent.is_file() else document.path.stem
        if not video and own_name.casefold() == "annotations":
            raise InputError(f"{document} names no video. Export the task, or name the file after its video.")
        step = _whole((task.findtext("frame_filter") or "").partition("step=")[2] or "1", document) or 1
        start, size = (_whole(task.findtext(name) or "0", document) for name in ("start_frame", "size"))
        subset = task.findtext("subset") or ""  # to CVAT, `Train` and `train` are two
        offset, previous = offset if subset == previous else 0, subset
        role = subset.casefold() if subset.casefold() in ROLES else None
        frames, key = range(start, start + step * size, step), task.findtext("id") if of_project else None
        tasks[key] = _Task(document, video or own_name, role, frames, offset)
        offset += frames.stop
    for track in root.iterfind("track"):
        if not (owner := tasks.get(track.get("task_id")) or tasks.get(None)):
            raise InputError(
                f"{document}, track {track.get('id')} belongs to no task under <meta>. Export the file again."
            )
        owner.tracks.append(track)
    return list(tasks.values())


def _require_choice(tasks: Sequence[_Task], reading: Reading) -> None:
    """Where an attribute tells more than the label does, as of a `person`, it may be the action."""
    values: dict[tuple[str | None, str], set[str | None]] = defaultdict(set)
    numbers: set[str | None] = set()
    for root in {task.document.xml for task in tasks}:
        assert root is not None
        numbers |= {one.findtext("name") for one in root.iterfind("meta//attribute[input_type='number']")}
        for track in root.iterfind("track"):
            for one in track.iterfind("*/attribute"):
                values[track.get("label"), one.get("name", "")].add(one.text)
    if names := sorted({name for (_, name), own in values.items() if len(own) > 1} - numbers):
        problem = (
            f"is CVAT's export, and any of these could hold the actions: {', '.join([_OWN_LABEL, *names])}"
        )
        raise reading.needs(reading.source, problem, "--tiers NAME")


def _labels(track: Element, shape: Element, reading: Reading) -> set[str]:
    """Those that hold on the shape's frame. A ticked checkbox gives its own name."""
    parts = shape.findall("points") if shape.tag == "skeleton" else [shape]
    if all(part.get("outside") == "1" for part in parts):
        return set()
    labels = {track.get("label", "")} if reading.takes_tier(_OWN_LABEL) else set()
    for one in shape.iterfind("attribute"):
        name, value = one.get("name", ""), (one.text or "").strip()
        if reading.takes_tier(name, by_default=False) and value.casefold() not in _UNSET:
            labels.add(name if value.casefold() == "true" else value)
    return labels


def _runs(task: _Task, track: Element, reading: Reading) -> list[_Run]:
    """Each stretch of a track for which a label holds."""
    place, step = f"{task.document}, track {track.get('id')}", task.frames.step
    labels = {_whole(one.get("frame"), place) - task.offset: _labels(track, one, reading) for one in track}
    if not any(labels.values()):
        reading.leave_out(UNLABELLED, place)
        return []
    if task.frames and not task.frames.start <= min(labels) <= max(labels) <= task.frames.stop:
        raise InputError(f"{place} lies outside the frames of its task. Export that task alone.")
    labels[max(labels) + step] = set()
    runs, begun = [], dict[str, int]()
    for frame, own in sorted(labels.items()):
        runs += [_Run(first, frame, label, place, task) for label, first in begun.items() if label not in own]
        begun = {label: begun.get(label, frame) for label in sorted(own)}
    return runs


def _joined_runs(tasks: Sequence[_Task], reading: Reading) -> list[_Run]:
    """An action that goes on from one part of a video into the next is one instance."""
    joined: list[_Run] = []
    for task in sorted(tasks, key=lambda one: one.frames.start):
        unfinished = [one for one in joined if one.task.frames.start < task.frames.start <= one.after]
        for run in (one for track in task.tracks for one in _runs(task, track, reading)):
            for one in unfinished:
                if one.label == run.label and run.first <= one.after and one.first <= run.after:
                    one.first, one.after = min(one.first, run.first), max(one.after, run.after)
                    unfinished.remove(one)
                    break
            else:
                joined.append(run)
    return joined


def _clock(task: _Task, reading: Reading) -> tuple[Callable[[int], float], int | None]:
    """The time at which a frame appears, and how many there are. A phone's are not evenly spaced."""
    if not (file := reading.file_of(task.video)):
        if fps := reading.options.fps:
            reading.uses_fps = True
            return lambda frame: frame / fps, None
        where = f", which is not in {reading.options.videos}" if reading.index else ""
        problem = f"is CVAT's export, in frames of {task.video}{where}"
        raise reading.needs(task.document, problem, "--videos DIR")
    from mgca.io.timeline import timeline_of

    if not (line := timeline_of(file, fps=reading.options.fps)).timed:
        reading.uses_fps = True
    edges = [*sorted(line.times[line.shown].tolist()), line.duration]

    def seconds(frame: int) -> float:
        if not 0 <= frame < len(edges) + task.frames.step:
            raise InputError(
                f"{task.document} reaches frame {frame}, but {file} has {len(edges) - 1} frames. "
                "Give the video that was labelled."
            )
        return edges[min(frame, len(edges) - 1)]

    return seconds, len(edges) - 1


def _require_whole(tasks: Sequence[_Task], seconds: Callable[[int], float], count: int | None) -> None:
    """The frames that no task or job holds were not labelled, and would be taken for background."""
    if not all(task.frames for task in tasks):
        return
    spans, reached = sorted((task.frames.start, task.frames.stop) for task in tasks), 0
    for start, stop in [*spans, (count or 0, 0)]:
        if seconds(start) - seconds(reached) > _SLACK:
            raise InputError(
                f"{tasks[0].document}: no task or job holds {seconds(reached):g} to {seconds(start):g} s of "
                f"{tasks[0].video}, and what was not labelled would count as background. Give a folder with "
                "the exports of all its parts, or cut the video and label the cut in a task of its own."
            )
        reached = max(reached, stop)


def _add_video(tasks: Sequence[_Task], reading: Reading) -> None:
    if not any(task.tracks for task in tasks):
        reading.leave_out("tasks with no track", f"{tasks[0].document}, {tasks[0].video}")
        return
    video, (seconds, count) = reading.video_at(tasks[0].video), _clock(tasks[0], reading)
    _require_whole(tasks, seconds, count)
    for run in _joined_runs(tasks, reading):
        if run.after - run.first <= run.task.frames.step:
            reading.leave_out("shapes on a single frame, which are point events", run.place)
            continue
        reading.add(run.place, video, run.label, seconds(run.first), seconds(run.after))
        if video in reading.truth.videos:
            reading.list_video(video, Listing(run.place, run.task.subset))


def read_together(documents: Sequence[Document], reading: Reading) -> None:
    tasks, by_video = [task for document in documents for task in _tasks(document)], defaultdict(list)
    if not reading.options.tiers:
        _require_choice(tasks, reading)
    for task in tasks:
        by_video[task.video].append(task)
    for own in by_video.values():
        with reading.findings.collecting():
            _add_video(own, reading)
