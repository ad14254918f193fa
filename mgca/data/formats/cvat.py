"""CVAT for video 1.1, of a job, a task or a project. An action is a track, while it is not `outside`.

Frames are the video's own, counted from 0.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from mgca.data.documents import Document
from mgca.data.entries import Listing
from mgca.data.formats.reading import Reading
from mgca.data.names import ROLES
from mgca.errors import InputError

NAME = "CVAT's export"


@dataclass(frozen=True)
class _Task:
    video: str
    subset: str | None
    step: int  # it shows every so many frames
    offset: int  # in a project, the frames of a subset's tasks are numbered in one run


def recognizes(document: Document) -> bool:
    root = document.xml
    return root is not None and root.tag == "annotations" and root.find("meta") is not None


def _whole(text: str | None, place: object) -> int:
    if not re.fullmatch(r"\d{1,15}", (text or "").strip()):
        raise InputError(f"{place}: {text!r} is no number of a frame. Export the file again.")
    return int(text or "")


def _tasks(document: Document, root: Element) -> dict[str | None, _Task]:
    """By id, which the tracks of a lone task or job do not give."""
    tasks: dict[str | None, _Task] = {}
    offset, previous, of_project = 0, None, root.findall("meta/project/tasks/task")
    for task in of_project or root.findall("meta/task") or root.findall("meta/job"):
        video = task.findtext("source") or root.findtext("meta/source") or task.findtext("name")
        own_name = document.path.parent.stem if document.path.parent.is_file() else document.path.stem
        if not video and own_name.casefold() == "annotations":
            raise InputError(f"{document} names no video. Export the task, or name the file after its video.")
        step = _whole((task.findtext("frame_filter") or "").partition("step=")[2] or "1", document) or 1
        subset = (task.findtext("subset") or "").casefold()
        offset, previous = offset if subset == previous else 0, subset
        key = task.findtext("id") if of_project else None
        tasks[key] = _Task(video or own_name, subset if subset in ROLES else None, step, offset)
        start, size = (_whole(task.findtext(name) or "0", document) for name in ("start_frame", "size"))
        offset += start + step * size
    return tasks


def _runs(track: Element, step: int, place: str) -> Iterator[tuple[int, int]]:
    """The first frame of each stay in the picture, and the first after it."""

    def is_outside(shape: Element) -> bool:
        parts = shape.findall("points") if shape.tag == "skeleton" else [shape]
        return all(part.get("outside") == "1" for part in parts)

    first = None
    shapes = sorted((_whole(shape.get("frame"), place), is_outside(shape)) for shape in track)
    for frame, outside in [*shapes, (shapes[-1][0] + step, True)] if shapes else []:
        if first is None and not outside:
            first = frame
        elif first is not None and outside:
            yield first, frame
            first = None


def _clock(document: Document, task: _Task, reading: Reading) -> Callable[[int], float]:
    """The time at which a frame appears. A phone's frames are not evenly spaced."""
    if not (file := reading.file_of(task.video)):
        if fps := reading.options.fps:
            reading.uses_fps = True
            return lambda frame: frame / fps
        where = f", which is not in {reading.options.videos}" if reading.index else ""
        raise reading.needs(document, f"is CVAT's export, in frames of {task.video}{where}", "--videos DIR")
    from mgca.io.timeline import timeline_of

    if not (line := timeline_of(file, fps=reading.options.fps)).timed:
        reading.uses_fps = True
    edges = [*sorted(line.times[line.shown].tolist()), line.duration]

    def seconds(frame: int) -> float:
        if not 0 <= frame < len(edges) + task.step:
            raise InputError(
                f"{document} labels frame {frame}, but {file} has {len(edges) - 1} frames. "
                "Give the video that was labelled."
            )
        return edges[min(frame, len(edges) - 1)]

    return seconds


def read(document: Document, reading: Reading) -> None:
    root = document.xml
    assert root is not None
    if root.find("image") is not None:
        raise InputError(f"{document} is CVAT's export for images. Export it as 'CVAT for video 1.1'.")
    tasks, clocks = _tasks(document, root), {}
    for track in root.iterfind("track"):
        place = f"{document}, track {track.get('id')}"
        if not (task := tasks.get(track.get("task_id")) or tasks.get(None)):
            raise InputError(f"{place} belongs to no task under <meta>. Export the file again.")
        if task not in clocks:
            clocks[task] = _clock(document, task, reading)
        for first, after in _runs(track, task.step, place):
            if after - first <= task.step:
                reading.leave_out("shapes on a single frame, which are point events", place)
                continue
            video, times = (
                reading.video_at(task.video),
                (clocks[task](n - task.offset) for n in (first, after)),
            )
            reading.add(place, video, track.get("label", ""), *times)
            if video in reading.truth.videos:
                reading.list_video(video, Listing(place, task.subset))
    for task in tasks.values():
        if task not in clocks:
            reading.leave_out("tasks with no track", f"{document}, {task.video}")
