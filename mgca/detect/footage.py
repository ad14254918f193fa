"""What a page plays for a video: the file itself, or a small copy if no browser opens its container."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mgca.data.video_index import PREVIEWS
from mgca.detect.cutting import cut
from mgca.errors import InputError
from mgca.io.files import file_state
from mgca.io.timeline import timeline_of
from mgca.progress import progress_bar

_IN_BROWSERS = ("mov", "matroska")
_SIDE = 480  # pixels, at most


@dataclass(frozen=True)
class Footage:
    file: Path
    codec: str
    origin: float  # the file's own timestamp at mgca's time zero, in seconds

    @classmethod
    def of(cls, video: Path, duration: float, page: Path) -> "Footage":
        with suppress(InputError, OSError):  # the page says so when it cannot play it
            line = timeline_of(video, duration=duration)
            if line.container in _IN_BROWSERS and len(line.pieces) == 1 and not line.first:
                return cls(video, line.codec, line.pieces[0].origin)
            state = hashlib.sha256(repr((file_state(video), duration)).encode()).hexdigest()[:20]
            if not (copy := page.with_suffix(PREVIEWS) / f"{state}.mp4").exists():
                with progress_bar(f"Copying {video.name} for a browser", 1, "video") as bar:
                    cut(video, duration, 0, line.duration, copy, _SIDE)
                    bar.update()
            return cls(copy, "h264", 0)
        return cls(video, "", 0)
