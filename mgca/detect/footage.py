"""What a player needs to know about a video file."""

from dataclasses import dataclass
from pathlib import Path

from mgca.io.timeline import timeline_of


@dataclass(frozen=True)
class Footage:
    codec: str
    origin: float  # the file's own timestamp at mgca's time zero, in seconds

    @classmethod
    def of(cls, path: Path) -> "Footage":
        line = timeline_of(path)
        return cls(line.codec, line.pieces[0].origin)
