"""`--clips`: a file for each detection, in a folder for each class."""

import os
from collections.abc import Collection
from pathlib import Path

from mgca.data.names import as_file_name
from mgca.detect.api import Answer
from mgca.detect.cutting import cut
from mgca.detect.overwriting import require_no_input
from mgca.errors import InputError
from mgca.progress import progress_bar


def prepare_folder(folder: Path, searched: Collection[Path]) -> list[str]:
    """Make the folder before any video is read. Returns warnings."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} cannot hold clips ({error.strerror}). Give --clips a folder.") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder} cannot be written to. Give --clips another folder.")
    return [
        f"{folder} is within {place}, so a later run there would take the clips for videos. Move them first."
        for place in searched
        if folder.resolve().is_relative_to(place.resolve())
    ]


def write_clips(folder: Path, name: str, answer: Answer, inputs: Collection[Path]) -> list[Path]:
    """Every detection of `answer`, as `<label>/<name>_<start>-<end>.mp4`."""
    clips = {
        folder / as_file_name(one.label) / f"{as_file_name(name)}_{one.start:.2f}-{one.end:.2f}.mp4": one
        for one in answer.detections
    }
    for clip in clips:
        if not clip.parent.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{clip.parent} is a link out of {folder}. Give --clips another folder.")
        require_no_input(clip, [answer.video, *inputs], "Give --clips another folder.")
    if clips:
        with progress_bar(f"Cutting {name}", len(clips), "clip") as bar:
            for clip, one in clips.items():
                cut(answer.video, answer.duration, one.start, one.end, clip)
                bar.update()
    return list(clips)
