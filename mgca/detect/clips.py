"""`--clips`: a file for each detection, in a folder for each class."""

from collections.abc import Collection, Iterable
from pathlib import Path

from mgca.data.names import as_file_name
from mgca.data.video_index import CLIPS_MARK
from mgca.detect.api import Answer
from mgca.detect.cutting import cut
from mgca.detect.overwriting import is_replaceable, not_ours, remember, require_no_input
from mgca.errors import InputError
from mgca.io.files import require_writable, write_text
from mgca.progress import progress_bar


def prepare_folder(folder: Path, classes: Iterable[str]) -> None:
    """Make the folder before any video is read, and mark it so that its clips are not taken for videos."""
    try:
        write_text(folder / CLIPS_MARK, "")
    except OSError as error:
        raise InputError(f"{folder} cannot hold clips ({error.strerror}). Give --clips a folder.") from None
    for own in filter(Path.exists, (folder / as_file_name(name) for name in classes)):
        require_writable(own / "clip.mp4")


def write_clips(
    folder: Path, name: str, answer: Answer, inputs: Collection[Path], force: bool = False
) -> list[Path]:
    """Every detection of `answer`, as `<label>/<name>_<start>-<end>.mp4`. An edited clip stops no other."""
    clips = {
        folder / as_file_name(one.label) / f"{as_file_name(name)}_{one.start:.2f}-{one.end:.2f}.mp4": one
        for one in answer.detections
    }
    for own in {clip.parent for clip in clips}:
        if not own.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{own} is a link out of {folder}. Give --clips another folder.")
    require_no_input(clips, [answer.video, *inputs], "--clips")
    kept = []
    if clips:
        with progress_bar(f"Cutting {name}", len(clips), "clip") as bar:
            for clip, one in clips.items():
                if force or is_replaceable(clip):
                    cut(answer.video, answer.duration, one.start, one.end, clip)
                    remember(clip)
                else:
                    kept.append(clip)
                bar.update()
    if kept:
        raise not_ours(kept[0], "--clips")
    return list(clips)
