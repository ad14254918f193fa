"""A checked dataset: its classes, videos and instances. The `prepare` stage saves it for all later stages."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field

from mgca.config.settings import Frozen
from mgca.config.sources import Kind
from mgca.io.clock import Clock
from mgca.io.files import read_text, write_json
from mgca.segments import Segments

Subset = Literal["train", "test"]


class Instance(Frozen):
    label: str
    start: float
    end: float


class Array(Frozen):
    """A video's precomputed features, in a file that the user supplies."""

    path: str
    member: str
    clock: Clock
    steps: int | None = None
    width: int
    digest: str


class Media(Frozen):
    duration: float
    path: str | None = None  # the video file, if there is one
    digest: str | None = None  # that file's hash, if it was read
    fps: float | None = None  # that file's frame rate
    arrays: dict[Kind, Array] = Field(default_factory=dict)


class Video(Media):
    """A whole recording, or a stretch of one. A stretch's instances are timed from the stretch's start."""

    name: str
    subset: Subset
    instances: tuple[Instance, ...]
    is_background: bool = False  # The annotations state that it shows no action.
    start: float = 0  # where a stretch starts in its recording
    cut_from: float | None = None  # the duration of the whole recording, if this is a stretch

    @property
    def whole_duration(self) -> float:
        return self.cut_from or self.duration

    @property
    def title(self) -> str:
        end = self.start + self.duration
        return f"{self.name}, {self.start:.0f} to {end:.0f} s" if self.cut_from else self.name

    def stretch(self, start: float, end: float, instances: Iterable[Instance]) -> "Video":
        """Return the part from `start` to `end` with these instances. Give all times as in this video."""
        shifted = tuple(Instance(label=i.label, start=i.start - start, end=i.end - start) for i in instances)
        if (start, end) == (0, self.duration):
            return self.model_copy(update={"instances": shifted})
        extent = {"start": self.start + start, "duration": end - start, "cut_from": self.whole_duration}
        return self.model_copy(update=extent | {"instances": shifted})


def count_instances(videos: Iterable[Video]) -> int:
    return sum(len(video.instances) for video in videos)


def true_segments(videos: Sequence[Video], classes: Sequence[str]) -> Segments:
    labels = {name: index for index, name in enumerate(classes)}
    rows = [
        (index, labels[instance.label], instance.start, instance.end, 1.0)
        for index, video in enumerate(videos)
        for instance in video.instances
    ]
    return Segments.from_rows(rows)


class Dataset(Frozen):
    version: Literal[1] = 1
    classes: tuple[str, ...]
    # A description replaces its class's name in prompts. `text: described` adds a gloss beside the name.
    descriptions: dict[str, str] = Field(default_factory=dict)
    glosses: dict[str, str] = Field(default_factory=dict)
    videos: tuple[Video, ...]

    def __str__(self) -> str:
        def describe(subset: Subset) -> str:
            videos = self.subset(subset)
            recordings = {video.name for video in videos}
            return f"{len(recordings)} {subset} videos with {count_instances(videos)} instances"

        return f"{len(self.classes)} classes, {describe('train')}, {describe('test')}"

    @classmethod
    def load(cls, path: Path) -> "Dataset":
        return cls.model_validate_json(read_text(path))

    def save(self, path: Path) -> None:
        write_json(path, self)

    def subset(self, subset: Subset) -> list[Video]:
        return [video for video in self.videos if video.subset == subset]

    @property
    def training_instances(self) -> list[Instance]:
        return [instance for video in self.subset("train") for instance in video.instances]

    def annotated_classes(self, subset: Subset) -> set[str]:
        return {instance.label for video in self.subset(subset) for instance in video.instances}

    def videos_with(self, subset: Subset, classes: Collection[str]) -> list[Video]:
        """Return the videos that have an instance of one of `classes`, without their other instances."""
        wanted = set(classes)
        return [
            video.model_copy(update={"instances": kept})
            for video in self.subset(subset)
            if (kept := tuple(instance for instance in video.instances if instance.label in wanted))
        ]
