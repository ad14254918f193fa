"""Read a dataset's folder into a checked Dataset, for `mgca check`, `mgca train` and the `prepare` stage.

Problems are collected, so that one pass reports them all. Nothing is written to the folder.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mgca.config.params import Params
from mgca.config.sources import Layout
from mgca.data.annotations import annotation_file, read_annotations, read_descriptions
from mgca.data.benchmarks import BENCHMARKS
from mgca.data.class_names import is_code, name_key, spellings
from mgca.data.copies import find_exact_copies, without_copies
from mgca.data.dataset import Dataset, Instance, Media, Subset, Video, count_instances
from mgca.data.findings import Findings, first_few
from mgca.data.formats.recognition import conversion_advice
from mgca.data.ground_truth import Listing, Truth, require_seconds, segment_error
from mgca.data.media import FeatureInputs, FileInfoCache, MediaReader
from mgca.data.splits import PUBLISHED_RATIOS, Split, make_splits, split_file
from mgca.data.step_rate import too_short_warnings
from mgca.data.subsets import stated_subsets, with_drawn_test
from mgca.errors import InputError
from mgca.io.files import find_ignoring_case
from mgca.limits import require_few_classes

_OVERRUN_TOLERANCE = 0.25  # A segment may end this many seconds after its video without a warning.


@dataclass(frozen=True)
class DatasetSpec:
    """The settings by which a dataset is read. The defaults suit a folder of videos outside any project."""

    layout: Layout = field(default_factory=Layout)
    needs: FeatureInputs = field(default_factory=lambda: FeatureInputs(raw_video=True, files={}))
    benchmark: str | None = None
    ratios: Sequence[int] = (75, 50)
    splits: Sequence[int] = range(10)
    split_seed: int = 0
    motion_fps: float | None = None  # This is set if the motion stream's rate is fixed.

    @classmethod
    def from_params(cls, params: Params) -> "DatasetSpec":
        given, features = params.declared, params.features
        needs = FeatureInputs(len(features.files) < len(features.sources), features.files)
        splitting = given.ratios, given.splits, given.split_seed
        motion_fps = features.motion.fps if features.motion and needs.raw_video else None
        return cls(params.layout, needs, params.block.benchmark, *splitting, motion_fps)

    def make_splits(self, dataset: Dataset, root: Path, findings: Findings) -> list[Split]:
        published = self.benchmark is not None
        return make_splits(dataset, root, self.ratios, self.splits, self.split_seed, published, findings)


def _missing_parts(root: Path, spec: DatasetSpec) -> dict[Path, str]:
    """Map each required path that does not exist to a description of what belongs there."""
    parts = {annotation_file(root, spec.layout): "the annotations"}
    if spec.needs.raw_video:
        parts[root / spec.layout.videos] = "the videos"
    for files in spec.needs.files.values():
        parts[root / files.path] = f"the {files.encoder} features"
    for ratio in spec.ratios:
        if spec.benchmark and ratio in PUBLISHED_RATIOS:
            parts[split_file(root, ratio, 0).parent] = "the published class splits"
    return {path: description for path, description in parts.items() if not path.exists()}


def require_parts(root: Path, spec: DatasetSpec) -> None:
    """If the annotations or any part of a benchmark is missing, raise one error that lists all that is."""
    missing = _missing_parts(root, spec)
    if (missing and spec.benchmark) or annotation_file(root, spec.layout) in missing:
        advice = BENCHMARKS[spec.benchmark].advice(root) if spec.benchmark else conversion_advice(root)
        advice = advice or "Put them there. docs/datasets.md shows the layout."
        lines = [f"  {path}: {description}" for path, description in sorted(missing.items())]
        raise InputError("\n".join([f"{root} lacks:", *lines, advice]))


def _apply_layout(truth: Truth, layout: Layout, reader: MediaReader, findings: Findings) -> Truth:
    """Drop the videos and labels that the layout skips, and merge different names of one video."""
    skipped_videos = set(map(reader.identity, layout.skip_videos))
    skipped_labels = set(map(name_key, layout.skip_labels))
    first_names: dict[object, str] = {}
    renamed: dict[str, str] = {}
    videos: dict[str, Listing] = {}
    for name, listing in truth.videos.items():
        identity = reader.identity(name)
        if identity not in skipped_videos:
            renamed[name] = first = first_names.setdefault(identity, name)
            with findings.collecting():
                videos[first] = videos.setdefault(first, listing).merged(listing, name)
    entries = [
        replace(entry, video=renamed[entry.video])
        for entry in truth.entries
        if entry.video in renamed and name_key(entry.label) not in skipped_labels
    ]
    return Truth(videos, entries)


def _valid_instances(
    truth: Truth, media: Mapping[str, Media], labels: Mapping[str, str], drop_bad: bool, findings: Findings
) -> dict[str, list[Instance]]:
    """Return each usable video's instances, in order of time and clipped to the video's end."""
    instances = defaultdict(set)
    for entry in truth.entries:
        duration = media[entry.video].duration if entry.video in media else float("inf")
        error = segment_error(entry, duration)
        if error and drop_bad:
            findings.warnings.append(
                f"{entry.place}: left out, as it is empty, reversed or outside its video."
            )
        elif error:
            findings.errors.append(f"{entry.place}: {error}, or set `drop_bad_instances` in params.yaml.")
        else:
            if entry.end > duration + _OVERRUN_TOLERANCE:
                findings.warnings.append(
                    f"{entry.place}: ends at {entry.end:g} s; clipped to the video's {duration:g} s."
                )
            label, end = labels[name_key(entry.label)], min(entry.end, duration)
            instances[entry.video].add(Instance(label=label, start=entry.start, end=end))
    return {name: sorted(instances[name], key=lambda i: (i.start, i.end, i.label)) for name in media}


def _describe_draw(before: Dataset, after: Dataset) -> str:
    test_videos = after.subset("test")
    if not any(video.cut_from for video in after.videos):
        return f"{len(test_videos)} videos are drawn for testing"
    text = f"these are drawn for testing: {'; '.join(first_few([video.title for video in test_videos], 10))}"
    lost = count_instances(before.videos) - count_instances(after.videos)
    return f"{text}. The margins between stretches leave out {lost} instances" if lost > 0 else text


def _check_classes(dataset: Dataset, path: Path, findings: Findings) -> None:
    """Report classes that are missing from a subset, and classes that are only codes."""
    effects: dict[Subset, str] = {"train": "novel in every split", "test": "left out of every mAP"}
    for subset, effect in effects.items():
        annotated = dataset.annotated_classes(subset)
        absent = ", ".join(first_few(set(dataset.classes) - annotated, 10))
        if not annotated and not findings.errors:
            findings.errors.append(f"{path}: no {subset} video has an instance. Add some.")
        elif annotated and absent:
            findings.warnings.append(f"{path}: with no {subset} instance, these are {effect}: {absent}")
    if codes := [name for name in dataset.classes if is_code(name) and name not in dataset.descriptions]:
        findings.warnings.append(
            f"{path}: novel classes need words, and these labels are codes. Describe each in classes.csv "
            f"(label,description), or name it in classes.txt (7 BaseballPitch): "
            f"{', '.join(first_few(codes, 10))}"
        )


def _read_folder(root: Path, spec: DatasetSpec, cache: FileInfoCache, findings: Findings) -> Dataset:
    layout, path = spec.layout, annotation_file(root, spec.layout)
    described = read_descriptions(find_ignoring_case(root, "classes.csv"), findings)
    listed = read_annotations(root, layout, described, findings)
    reader = MediaReader(root, layout, spec.needs, cache)
    reader.warn_of_unused_files(listed.videos, findings)
    truth = _apply_layout(listed, layout, reader, findings)
    glosses = read_descriptions(find_ignoring_case(root, "descriptions.csv"), findings)
    require_few_classes(len({*map(name_key, {entry.label for entry in truth.entries}), *described}), root)

    has_subsets = any(video.subset for video in truth.videos.values())
    subsets: dict[str, Subset] = dict.fromkeys(truth.videos, "train")
    if has_subsets:
        subsets = stated_subsets(truth, findings)
    if not findings.errors:  # After an error, check the unused videos too, since they may be the mistake.
        entries = [entry for entry in truth.entries if entry.video in subsets]
        truth = Truth({name: truth.videos[name] for name in subsets}, entries)

    missing = _missing_parts(root, spec)
    findings.errors += [
        f"{part} is missing. Put {description} there." for part, description in missing.items()
    ]
    media = {} if missing else reader.read_all(truth.videos, findings)
    require_seconds(path, truth.entries, {name: media[name].duration for name in media})
    labels = spellings(entry.label for entry in truth.entries)
    labels |= {key: label for key, (label, _) in described.items()}
    instances = _valid_instances(truth, media, labels, layout.drop_bad_instances, findings)

    labelled = {reader.identity(name) for name in listed.videos.keys() - listed.empty}
    dataset = Dataset(
        classes=tuple(labels[key] for key in sorted(labels)),
        descriptions={label: description for label, description in sorted(described.values()) if description},
        glosses={labels[key]: text for key, (_, text) in sorted(glosses.items()) if text and key in labels},
        videos=tuple(
            Video(
                **dict(media[name]),
                name=name,
                subset=subsets[name],
                is_background=reader.identity(name) not in labelled,
                instances=tuple(instances[name]),
            )
            for name in sorted(media.keys() & subsets.keys(), key=lambda name: (name.casefold(), name))
        ),
    )
    if not has_subsets:
        drawn = with_drawn_test(dataset, layout.test_share, spec.split_seed, layout.stretches)
        findings.warnings.append(f"{path}: gives no subsets, so {_describe_draw(dataset, drawn)}.")
        dataset = drawn
    if layout.validation_share:
        dataset = with_drawn_test(dataset, layout.validation_share, spec.split_seed, layout.stretches)
        findings.warnings.append(
            f"{path}: validation_share is set, so training videos replace the test ones."
        )
    dataset = without_copies(dataset, find_exact_copies(dataset), findings)
    _check_classes(dataset, path, findings)
    findings.warnings += [f"{path}: {text}" for text in too_short_warnings(dataset, spec.motion_fps)]
    return dataset


def check_dataset(root: Path, spec: DatasetSpec, cache: FileInfoCache) -> tuple[Dataset | None, Findings]:
    """Return as much of the dataset as could be read, and its problems. Use it only if there is no error."""
    dataset, findings = None, Findings()
    with findings.collecting():
        require_parts(root, spec)
        dataset = _read_folder(root, spec, cache, findings)
    return dataset, findings
