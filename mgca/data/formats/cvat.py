"""Reads "CVAT for video 1.1" exports of jobs, tasks or projects.

An action is a track, for as long as it is not `outside`. CVAT counts a video's decoded frames from 0.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from mgca.data.documents import Document
from mgca.data.formats.reading import UNLABELLED, Reading
from mgca.data.ground_truth import SUBSET_NAMES, Listing
from mgca.errors import InputError

NAME = "CVAT's export"
_TRACK_LABEL = "track-label"  # the name by which --tiers chooses a track's label instead of an attribute
_UNSET_VALUES = ("", "false", "__undefined__")
_MAX_UNLABELLED = 0.5  # seconds of a video that may lie outside its tasks


@dataclass(eq=False)
class _Task:
    """A task or a job. Either may hold only a part of its video."""

    document: Document
    video: str
    subset: str | None
    frames: range  # empty if the export gives no size
    offset: int  # A project numbers the frames of a subset's tasks consecutively.
    tracks: list[Element] = field(default_factory=list)


@dataclass
class _Segment:
    start: int
    stop: int  # the frame after the last
    label: str
    place: str
    task: _Task


def recognizes(document: Document) -> bool:
    return document.xml.tag == "annotations" and document.xml.find("meta") is not None


def _parse_frame(text: str, place: object) -> int:
    if not re.fullmatch(r"\d{1,15}", text.strip()):
        raise InputError(f"{place}: {text!r} is not a frame number. Export the file again.")
    return int(text)


def _video_name(document: Document, task: Element) -> str:
    """Return the video that the export names, or else the name of the file or of the zip that holds it."""
    name = task.findtext("source") or document.xml.findtext("meta/source") or task.findtext("name")
    file = document.path.parent if document.path.parent.is_file() else document.path
    if not name and file.stem.casefold() == "annotations":
        raise InputError(f"{document} names no video. Export the task, or name the file after its video.")
    return name or file.stem


def _parse_tasks(document: Document) -> list[_Task]:
    root = document.xml
    if root.find("image") is not None:
        raise InputError(f"{document} is CVAT's export for images. Export it as 'CVAT for video 1.1'.")
    tasks: dict[str | None, _Task] = {}  # by id, which is None outside a project
    project_tasks = root.findall("meta/project/tasks/task")
    offset, previous_subset = 0, None
    for task in project_tasks or root.findall("meta/task") or root.findall("meta/job"):
        start = _parse_frame(task.findtext("start_frame") or "0", document)
        size = _parse_frame(task.findtext("size") or "0", document)
        step = _parse_frame(task.findtext("frame_filter", "").partition("step=")[2] or "1", document) or 1
        frames = range(start, start + step * size, step)
        subset = task.findtext("subset", "")
        if subset != previous_subset:  # To CVAT, `Train` and `train` are different subsets.
            offset, previous_subset = 0, subset
        role = subset.casefold() if subset.casefold() in SUBSET_NAMES else None
        task_id = task.findtext("id") if project_tasks else None
        tasks[task_id] = _Task(document, _video_name(document, task), role, frames, offset)
        offset += frames.stop
    for track in root.iterfind("track"):
        owner = tasks.get(track.get("task_id")) or tasks.get(None)
        if not owner:
            place = f"{document}, track {track.get('id')}"
            raise InputError(f"{place} belongs to no task under <meta>. Export the file again.")
        owner.tracks.append(track)
    return list(tasks.values())


def _require_one_label_source(documents: Sequence[Document], reading: Reading) -> None:
    """Ask for --tiers if an attribute varies under one label, such as `person`, as it may be the action."""
    values, numeric = defaultdict(set), set()
    for document in documents:
        for attribute in document.xml.iterfind("meta//attribute[input_type='number']"):
            numeric.add(attribute.findtext("name"))
        for track in document.xml.iterfind("track"):
            for attribute in track.iterfind("*/attribute"):
                values[track.get("label"), attribute.get("name", "")].add(attribute.text)
    varying = {name for (_, name), texts in values.items() if len(texts) > 1} - numeric
    if varying:
        choices = ", ".join([_TRACK_LABEL, *sorted(varying)])
        problem = f"is CVAT's export, and any of these could hold the actions: {choices}"
        raise reading.missing_option(reading.source, problem, "--tiers NAME")


def _shape_labels(track: Element, shape: Element, reading: Reading) -> set[str]:
    """Return the labels that hold on the shape's frame. A ticked checkbox gives its own name."""
    parts = shape.findall("points") if shape.tag == "skeleton" else [shape]
    if all(part.get("outside") == "1" for part in parts):
        return set()
    labels = {track.get("label", "")} if reading.selects_tier(_TRACK_LABEL) else set()
    for attribute in shape.iterfind("attribute"):
        name, value = attribute.get("name", ""), (attribute.text or "").strip()
        if reading.selects_tier(name, by_default=False) and value.casefold() not in _UNSET_VALUES:
            labels.add(name if value.casefold() == "true" else value)
    return labels


def _track_segments(task: _Task, track: Element, reading: Reading) -> list[_Segment]:
    """Return each run of frames over which a label holds."""
    place = f"{task.document}, track {track.get('id')}"
    labels_by_frame = {
        _parse_frame(shape.get("frame", ""), place) - task.offset: _shape_labels(track, shape, reading)
        for shape in track
    }
    if not any(labels_by_frame.values()):
        reading.leave_out(UNLABELLED, place)
        return []
    first, last = min(labels_by_frame), max(labels_by_frame)
    if task.frames and (first < task.frames.start or last > task.frames.stop):
        raise InputError(f"{place} lies outside the frames of its task. Export that task alone.")
    labels_by_frame[last + task.frames.step] = set()
    segments, starts = [], dict[str, int]()
    for frame, labels in sorted(labels_by_frame.items()):
        for label, start in starts.items():
            if label not in labels:
                segments.append(_Segment(start, frame, label, place, task))
        starts = {label: starts.get(label, frame) for label in sorted(labels)}
    return segments


def _joined_segments(tasks: Sequence[_Task], reading: Reading) -> list[_Segment]:
    """Return a video's segments. An action that continues from one task into the next is one segment."""
    joined: list[_Segment] = []
    for task in sorted(tasks, key=lambda task: task.frames.start):
        ongoing = [old for old in joined if old.task.frames.start < task.frames.start <= old.stop]
        segments = [segment for track in task.tracks for segment in _track_segments(task, track, reading)]
        for new in segments:
            for old in ongoing:
                if old.label == new.label and new.start <= old.stop and old.start <= new.stop:
                    old.start, old.stop = min(old.start, new.start), max(old.stop, new.stop)
                    ongoing.remove(old)
                    break
            else:
                joined.append(new)
    return joined


def _frame_times(task: _Task, reading: Reading) -> tuple[Callable[[int], float], int]:
    """Return a function from a frame to its time, and the number of frames, which is 0 if unknown.

    The video's own timestamps are preferred to --fps, because a phone's frames are not evenly spaced.
    """
    file, fps = reading.find_video(task.video), reading.options.fps
    if not file and fps:
        reading.uses_fps = True
        return lambda frame: frame / fps, 0
    if not file:
        where = f", which is not in {reading.options.videos}" if reading.index else ""
        problem = f"is CVAT's export, in frames of {task.video}{where}"
        raise reading.missing_option(task.document, problem, "--videos DIR")
    from mgca.io.timeline import read_timeline

    timeline = read_timeline(file, fps=fps)
    if not timeline.timed:
        reading.uses_fps = True
    times = sorted(timeline.times[timeline.shown].tolist())

    def to_seconds(frame: int) -> float:
        if not 0 <= frame <= len(times) + task.frames.step:
            raise InputError(
                f"{task.document} reaches frame {frame}, but {file} has {len(times)} frames. "
                "Give the video that was labelled."
            )
        return times[frame] if frame < len(times) else timeline.duration

    return to_seconds, len(times)


def _require_full_coverage(tasks: Sequence[_Task], to_seconds: Callable[[int], float], count: int) -> None:
    """Refuse a video with frames outside every task, since those would be taken for background."""
    if not all(task.frames for task in tasks):
        return
    spans = sorted((task.frames.start, task.frames.stop) for task in tasks)
    covered = 0
    for start, stop in [*spans, (count, count)]:
        gap_start, gap_end = to_seconds(covered), to_seconds(start)
        if gap_end - gap_start > _MAX_UNLABELLED:
            raise InputError(
                f"{tasks[0].document}: no task or job holds {gap_start:g} to {gap_end:g} s of "
                f"{tasks[0].video}, and what was not labelled would count as background. Give a folder with "
                "the exports of all its parts, or trim the video and label it in a task of its own."
            )
        covered = max(covered, stop)


def _add_video(tasks: Sequence[_Task], reading: Reading) -> None:
    if not any(task.tracks for task in tasks):
        reading.leave_out("tasks with no track", f"{tasks[0].document}, {tasks[0].video}")
        return
    video = reading.register_path(tasks[0].video)
    to_seconds, count = _frame_times(tasks[0], reading)
    _require_full_coverage(tasks, to_seconds, count)
    for segment in _joined_segments(tasks, reading):
        if segment.stop - segment.start <= segment.task.frames.step:
            reading.leave_out("shapes on a single frame, which are point events", segment.place)
            continue
        reading.add(segment.place, video, segment.label, to_seconds(segment.start), to_seconds(segment.stop))
        if video in reading.truth.videos:
            reading.list_video(video, Listing(segment.place, segment.task.subset))


def read(documents: Sequence[Document], reading: Reading) -> None:
    """Read all the documents together, because the jobs of one video may be in several files."""
    tasks_by_video = defaultdict(list)
    for document in documents:
        for task in _parse_tasks(document):
            tasks_by_video[task.video].append(task)
    if not reading.options.tiers:
        _require_one_label_source(documents, reading)
    for tasks in tasks_by_video.values():
        with reading.findings.collecting():
            _add_video(tasks, reading)
