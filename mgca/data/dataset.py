"""A checked dataset, as every stage after the first sees it."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

from pydantic import Field

from mgca.config.settings import Frozen
from mgca.config.sources import Kind
from mgca.io.clock import Clock
from mgca.io.files import read_text, write_json

Subset = Literal["train", "test"]


class Instance(Frozen):
    label: str
    start: float
    end: float


class Array(Frozen):
    """A video's features in a file of the user's."""

    path: str
    member: str
    clock: Clock
    steps: int | None = None
    width: int
    digest: str


class Media(Frozen):
    duration: float
    path: str | None = None  # of the video file, if there is one
    digest: str | None = None  # of that file, if it was read
    arrays: dict[Kind, Array] = Field(default_factory=dict)


class Video(Media):
    """A whole recording, or a stretch of one. A stretch's times count from its own start."""

    name: str
    subset: Subset
    instances: tuple[Instance, ...]
    is_background: bool = False  # it is listed as holding no action at all
    start: float = 0  # of a stretch, in its recording
    cut_from: float | None = None  # for a stretch, the duration of its recording

    @property
    def whole_duration(self) -> float:
        return self.cut_from or self.duration

    @property
    def title(self) -> str:
        end = self.start + self.duration
        return f"{self.name}, {self.start:.0f} to {end:.0f} s" if self.cut_from else self.name

    def stretch(self, start: float, end: float, instances: Iterable[Instance]) -> "Video":
        """The part from `start` to `end`, with these instances. All times are given as in this video."""
        moved = tuple(
            Instance(label=one.label, start=one.start - start, end=one.end - start) for one in instances
        )
        if (start, end) == (0, self.duration):
            return self.model_copy(update={"instances": moved})
        place = {"start": self.start + start, "duration": end - start, "cut_from": self.whole_duration}
        return self.model_copy(update=place | {"instances": moved})


class Dataset(Frozen):
    version: Literal[1] = 1
    classes: tuple[str, ...]
    descriptions: dict[str, str] = Field(default_factory=dict)  # each takes its name's place
    glosses: dict[str, str] = Field(
        default_factory=dict
    )  # each is read beside its name, by `text: described`
    videos: tuple[Video, ...]

    def __str__(self) -> str:
        def count(subset: Subset) -> str:
            videos = self.subset(subset)
            stretches, instances = (
                sum(bool(one.cut_from) for one in videos),
                sum(len(one.instances) for one in videos),
            )
            parts = f" ({stretches} cut from recordings)" * bool(stretches)
            return f"{len(videos)} {subset} videos{parts} with {instances} instances"

        return f"{len(self.classes)} classes, {count('train')}, {count('test')}"

    @classmethod
    def load(cls, path: Path) -> "Dataset":
        return cls.model_validate_json(read_text(path))

    def save(self, path: Path) -> None:
        write_json(path, self)

    def subset(self, subset: Subset) -> list[Video]:
        return [video for video in self.videos if video.subset == subset]

    def annotated(self, subset: Subset) -> set[str]:
        """The classes that have an instance in the subset."""
        return {instance.label for video in self.subset(subset) for instance in video.instances}

    def holding(self, subset: Subset, classes: Collection[str]) -> list[Video]:
        """The videos with an instance of one of `classes`, stripped of every other class's instances."""
        wanted = set(classes)
        return [
            video.model_copy(update={"instances": kept})
            for video in self.subset(subset)
            if (kept := tuple(instance for instance in video.instances if instance.label in wanted))
        ]
