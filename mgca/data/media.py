"""Check that each annotated video has its video and feature files, and that their durations agree."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mgca.config.sources import FeatureFiles, Kind, Layout
from mgca.data.dataset import Array, Media
from mgca.data.findings import Findings, first_few
from mgca.data.ground_truth import Listing
from mgca.data.video_files import FileIndex, MediaFile, VideoIndex
from mgca.errors import InputError
from mgca.io import arrays
from mgca.io.clock import Clock
from mgca.io.files import file_state, write_text
from mgca.io.storage import array_digest, read_metadata
from mgca.io.timeline import read_timeline
from mgca.io.video import decode_all, video_digest
from mgca.limits import require_short
from mgca.progress import progress_bar
from mgca.resources import usable_cores
from mgca.run.reuse import key_of

FileInfo = dict[str, Any]

_MAX_THREADS = 4
_TRANSPOSED = "Channels seem to come first. Save arrays as steps × channels."


def array_info(file: MediaFile, values: np.ndarray) -> FileInfo:
    """Return the `steps`, `width` and `digest` of a file's array, and its `signature` if mgca wrote it."""
    metadata = read_metadata(file.path) if file.path.suffix.lower() == ".safetensors" else {}
    shape = {"steps": len(values), "width": values.shape[1]}
    return {**shape, "digest": array_digest(values), "signature": metadata.get("signature")}


class FileInfoCache:
    """Measures videos and feature files. This is slow, so each result is kept until its file changes.

    Results are appended to the JSON Lines file `path`, if one is given. With `thorough`, a dataset's check
    decodes every video to its end.
    """

    def __init__(self, path: Path | None = None, thorough: bool = False) -> None:
        self._path, self.thorough = path, thorough
        self._known: dict[str, FileInfo] = {}
        self._used: dict[str, FileInfo] = {}
        if path:
            self._code_key = key_of(FileInfoCache)  # This parses code, which is unsafe once threads run.
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            for line in path.read_bytes().splitlines():
                with suppress(ValueError):  # An interrupted run may have left half a line.
                    self._known |= json.loads(line)

    def _cached(self, file: MediaFile, query: object, measure: Callable[[], FileInfo]) -> FileInfo:
        try:
            state = file_state(file.path)
        except OSError as error:
            raise InputError(f"{file} cannot be read ({error.strerror}). Restore or remove it.") from None
        if not self._path:
            return measure()
        key = key_of(self._code_key, str(file), query, state)
        if key not in self._known:
            self._known[key] = measure()
            with self._path.open("a") as log:
                log.write(f"\n{json.dumps({key: self._known[key]})}")
        self._used[key] = self._known[key]
        return self._known[key]

    def video(self, file: MediaFile, fps: float | None = None) -> FileInfo:
        """Return the `duration`, `held`, `fps` and `bare` of the video's Timeline, and its `digest`."""

        def measure() -> FileInfo:
            timeline = read_timeline(file.path, fps=fps)
            info = {name: getattr(timeline, name) for name in ("duration", "held", "fps", "bare")}
            return info | {"digest": video_digest(file.path)}

        return self._cached(file, ("video", fps), measure)

    def require_decodable(self, file: MediaFile) -> None:
        self._cached(file, "decodable", lambda: {"frames": decode_all(file.path)})

    def array(self, file: MediaFile, key: str | None) -> FileInfo:
        def measure() -> FileInfo:
            return array_info(file, arrays.read_array(file.path, file.member, key))

        return self._cached(file, ("array", key), measure)

    def prune(self) -> None:
        """Rewrite the cache's file with only the results that this run has used."""
        if self._path:
            write_text(self._path, json.dumps(self._used))


@dataclass(frozen=True)
class FeatureInputs:
    """Says whether features are extracted from the videos, and which are read from files."""

    raw_video: bool
    files: Mapping[Kind, FeatureFiles]


def _lengths_differ(length: float, duration: float, held: float, tolerance: float = 0) -> bool:
    """Allow 5% plus two seconds or `tolerance`. `length` may also omit the `held` seconds at the end."""
    return max(length - duration, duration - held - length) > max(2, tolerance) + 0.05 * duration


def feature_clock(
    file: MediaFile,
    info: FileInfo,
    files: FeatureFiles,
    duration: float | None,
    fps: float | None,
    held: float = 0,
) -> tuple[Clock, float]:
    """Return a feature file's clock and the video's duration, which comes from the features if it is None."""
    recorded = info["signature"] and {key: info["signature"].get(key) for key in ("encoder", "clock")}
    if recorded not in (None, files.signature.model_dump(exclude={"frame"})):
        raise InputError(f"{file} records {recorded}, but params.yaml says {files.signature}. Correct one.")
    if files.clock == "spread":
        if duration is None:
            raise InputError(
                f"{file} has `clock: spread`, which needs a duration. Add it to the annotations."
            )
        return Clock.spread(duration - held, info["steps"]), duration
    fps = files.fps or fps
    if fps is None:
        raise InputError(f"{file} has `clock: own`, which needs the video's fps. Add it to the annotations.")
    clock = Clock.windowed(fps, files.window, files.stride)
    length = clock.span(info["steps"])
    if duration is not None and _lengths_differ(length, duration, held, 2 * clock.span(1)):
        raise InputError(
            f"{file} has {info['steps']} steps of width {info['width']}, which last {length:.1f} s at "
            f"{files.signature.clock}, but the video lasts {duration:.1f} s. Correct the clock in "
            "params.yaml, or save the array as steps × channels."
        )
    return clock, duration or length


def _width_errors(folder: Path, features: Mapping[str, Array]) -> dict[str, str]:
    """Return an error message for each video whose features differ in width from the majority."""
    widths = Counter(array.width for array in features.values())
    if len(widths) < 2:
        return {}
    [(usual, count)] = widths.most_common(1)
    if count <= len(features) / 2 and len({array.steps for array in features.values()}) == 1:
        raise InputError(f"{folder}: the arrays are equally long, and differ in width. {_TRANSPOSED}")
    errors = {}
    for name, array in features.items():
        if array.width != usual:
            advice = _TRANSPOSED if array.steps == usual else "Extract it in the same way as the others."
            errors[name] = f"{array.path}: {name} has width {array.width}, and most have {usual}. {advice}"
    return errors


class MediaReader:
    """Finds and checks the files of a dataset's videos."""

    def __init__(self, root: Path, layout: Layout, inputs: FeatureInputs, cache: FileInfoCache) -> None:
        self._layout, self._inputs, self._cache = layout, inputs, cache
        self._videos = VideoIndex(root / layout.videos)
        self._features = {
            kind: FileIndex(root / files.path, arrays.SUFFIXES) for kind, files in inputs.files.items()
        }
        self._main_index = self._videos if inputs.raw_video else next(iter(self._features.values()))

    def identity(self, name: str) -> object:
        """Return a value that is equal for all names of one video."""
        matches = self._main_index.matches(name)
        return matches[0] if len(matches) == 1 else name

    def warn_of_unused_files(self, names: Iterable[str], findings: Findings) -> None:
        if self._inputs.raw_video:
            findings.warnings += self._videos.skipped_warnings()
        unused = self._main_index.items.difference(*map(self._main_index.matches, names))
        if unused:
            findings.warnings.append(
                f"{min(unused)}: not in the annotations, so not used ({len(unused)} such in all). "
                "To use a video that has no instance, list it with an empty label, start and end."
            )

    def _read(self, name: str, listing: Listing) -> Media:
        raw_video, feature_files = self._inputs.raw_video, self._inputs.files
        video = self._videos.find(name) if raw_video or self._videos.matches(name) else None
        stated_fps = listing.fps or self._layout.fps
        if video and video.path.is_dir() and not (stated_fps or raw_video):
            video = None  # These frames cannot be timed, and the features do not need them.

        duration, fps, held, digest = listing.duration, listing.fps, 0.0, None
        needs_fps = fps is None and any(files.clock == "own" for files in feature_files.values())
        if video and (raw_video or duration is None or needs_fps):
            info = self._cache.video(video, stated_fps)
            if duration and _lengths_differ(duration, info["duration"], info["held"]):
                raise InputError(
                    f"{video} lasts {info['duration']:.1f} s, but the annotations say {duration:g} s. "
                    "Replace the video, or correct its duration."
                )
            if not duration or info["bare"]:
                duration, held = info["duration"], info["held"]
            fps, digest = fps or info["fps"], info["digest"]
        # A damaged video can be left out only if it is found before extraction.
        if video and (self._cache.thorough or (raw_video and self._layout.max_unusable_share)):
            self._cache.require_decodable(video)

        features: dict[Kind, Array] = {}
        # A spread clock needs the duration, which the other features may supply, so it comes last.
        for kind, files in sorted(feature_files.items(), key=lambda pair: pair[1].clock == "spread"):
            file = self._features[kind].find(name)
            info = self._cache.array(file, files.key)
            clock, duration = feature_clock(file, info, files, duration, fps, held)
            measured = {key: info[key] for key in ("steps", "width", "digest")}
            features[kind] = Array(path=file.path.as_posix(), member=file.member, clock=clock, **measured)
        assert duration is not None
        require_short(duration, name)
        path = video.path.as_posix() if video else None
        return Media(duration=duration, path=path, digest=digest, fps=fps, arrays=features)

    def read_all(self, listings: Mapping[str, Listing], findings: Findings) -> dict[str, Media]:
        """Return the usable videos. The others are errors, unless they are within `max_unusable_share`."""

        def try_read(name: str) -> Media | str:
            try:
                return self._read(name, listings[name])
            except InputError as error:
                return f"{listings[name].place}: {error}"

        usable, errors, threads = {}, [], min(_MAX_THREADS, usable_cores())
        with ThreadPoolExecutor(threads) as pool, progress_bar("checking", len(listings), "video") as bar:
            for name, result in zip(listings, pool.map(try_read, listings), strict=True):
                if isinstance(result, str):
                    errors.append(result)
                else:
                    usable[name] = result
                bar.update()
        self._cache.prune()
        for kind, index in self._features.items():
            wrong_width = _width_errors(
                index.root, {name: media.arrays[kind] for name, media in usable.items()}
            )
            usable = {name: media for name, media in usable.items() if name not in wrong_width}
            errors += wrong_width.values()
        if len(errors) > self._layout.max_unusable_share * len(listings):
            findings.errors += errors
        elif errors:
            summary = f"{len(errors)} of {len(listings)} videos cannot be used, and are left out:"
            findings.warnings.append("\n  ".join([summary, *first_few(errors, 5)]))
        return usable
