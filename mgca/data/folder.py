"""Reading and checking a dataset's folder. Nothing here writes to it."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from mgca.config.sources import Layout
from mgca.data.annotations import FOLDERS, read_truth
from mgca.data.dataset import Dataset, Instance, Subset, Video
from mgca.data.documents import SUFFIXES, Document
from mgca.data.entries import Listing, Truth
from mgca.data.findings import Findings, first_few
from mgca.data.instances import sound_entries
from mgca.data.media import MediaReader, Needs
from mgca.data.names import in_any_case, is_class, is_code, name_key, spellings
from mgca.data.probes import Probes
from mgca.data.sheet import read_sheet
from mgca.data.subsets import copies_among, stated_subsets, with_drawn_test, without_copies
from mgca.errors import InputError
from mgca.io.files import read_text
from mgca.limits import require_few_classes


def _annotation_files(root: Path) -> list[Path]:
    """The one to read comes first."""
    names = [*(f"annotations{suffix}" for suffix in SUFFIXES), *FOLDERS]
    return [path for name in names if (path := in_any_case(root, name)).exists()]


def annotation_file(root: Path, layout: Layout) -> Path:
    """annotations.csv stands for whatever it was converted from, unless that is a dataset's own JSON."""
    if layout.annotations:
        return root / layout.annotations
    first, *others = _annotation_files(root) or [root / "annotations.csv"]
    if others and others[0].suffix.lower() == ".json" and '"database"' in read_text(others[0]):
        raise InputError(
            f"{root} has two annotation files. Remove one, or name one as `annotations` in params.yaml."
        )
    return first


def read_annotations(root: Path, layout: Layout, described: Collection[str], findings: Findings) -> Truth:
    path = annotation_file(root, layout)
    if others := [] if layout.annotations else _annotation_files(root)[1:]:
        findings.warnings.append(f"{path} is read, and not {' or '.join(map(str, others))}.")
    return read_truth(path, findings, root / layout.videos, {*described, *map(name_key, layout.skip_labels)})


def missing_parts(root: Path, layout: Layout, needs: Needs) -> dict[Path, str]:
    """Each path that must exist and does not, with what belongs there."""
    parts = {annotation_file(root, layout): "the annotations"}
    parts |= {root / layout.videos: "the videos"} if needs.raw_video else {}
    parts |= {root / files.path: f"the {files.encoder} features" for files in needs.files.values()}
    return {path: what for path, what in parts.items() if not path.exists()}


def _wanted(truth: Truth, layout: Layout, reader: MediaReader, findings: Findings) -> Truth:
    """Without what the layout skips, and with one name for each video."""
    skipped, labels = set(map(reader.identity, layout.skip_videos)), set(map(name_key, layout.skip_labels))
    first: dict[object, str] = {}
    names: dict[str, str] = {}
    videos: dict[str, Listing] = {}
    for name, listing in truth.videos.items():
        if (identity := reader.identity(name)) not in skipped:
            names[name] = known = first.setdefault(identity, name)
            with findings.collecting():
                videos[known] = videos.setdefault(known, listing).merged(listing, name)
    entries = [one for one in truth.entries if one.video in names and name_key(one.label) not in labels]
    return Truth(
        videos, [e if names[e.video] == e.video else replace(e, video=names[e.video]) for e in entries]
    )


def read_descriptions(path: Path, findings: Findings) -> dict[str, tuple[str, str]]:
    """Each listed class's spelling and description, by its key."""
    listed: dict[str, tuple[str, str]] = {}
    if path.exists():
        with findings.collecting():
            sheet = read_sheet(Document.of(path), ["label"], findings, ["description"])
            for row in sheet.rows:
                with findings.collecting():
                    label, description = sheet.text(row, "label"), row.cells.get("description", "")
                    if listed.setdefault(name_key(label), (label, description))[1] != description:
                        raise sheet.error(row, f"{label} has another description above. Keep one.")
    return {key: one for key, one in listed.items() if is_class(key)}


def _remark_on_files(reader: MediaReader, listed: Mapping[str, Listing], findings: Findings) -> None:
    findings.warnings += reader.passed_over()
    if unlisted := reader.unlisted(listed):
        findings.warnings.append(
            f"{unlisted[0]}: not in the annotations, so not used ({len(unlisted)} such in all). "
            "List a video that has no instance with an empty label, start and end."
        )


def _remark_on_classes(dataset: Dataset, path: Path, findings: Findings) -> None:
    effects: dict[Subset, str] = {"train": "novel in every split", "test": "left out of every mAP"}
    for subset, effect in effects.items():
        annotated = dataset.annotated(subset)
        if not annotated and not findings.errors:
            findings.errors.append(f"{path}: no {subset} video has an instance. Add some.")
        elif annotated and (others := [name for name in dataset.classes if name not in annotated]):
            findings.warnings.append(
                f"{path}: with no {subset} instance, these are {effect}: {', '.join(first_few(others, 10))}"
            )
    if codes := [name for name in dataset.classes if is_code(name) and name not in dataset.descriptions]:
        findings.warnings.append(
            f"{path}: novel classes need words, and these labels are codes. Describe each in classes.csv "
            f"(label,description), or name it in classes.txt (7 BaseballPitch): "
            f"{', '.join(first_few(codes, 10))}"
        )


def _exact_copies(dataset: Dataset) -> dict[str, str]:
    trained = defaultdict(list)
    for video in dataset.subset("train"):
        trained[video.digest].append(video)
    return copies_among(dataset, lambda video: trained[video.digest] if video.digest else [])


def _what_was_drawn(before: Dataset, after: Dataset) -> str:
    tested = after.subset("test")
    if not any(video.cut_from for video in after.videos):
        return f"{len(tested)} videos are drawn for testing"
    lost = sum(len(one.instances) for one in before.videos) - sum(len(one.instances) for one in after.videos)
    margins = f". The margins between stretches leave out {lost} instances" * (lost > 0)
    return f"these are drawn for testing: {'; '.join(first_few([one.title for one in tested], 10))}{margins}"


def read_folder(
    root: Path, layout: Layout, needs: Needs, seed: int, probes: Probes, findings: Findings
) -> Dataset:
    """All that is sound of the dataset. It is fit for use only if `findings` gains no error."""
    path = annotation_file(root, layout)
    described = read_descriptions(in_any_case(root, "classes.csv"), findings)
    listed = read_annotations(root, layout, described, findings)
    reader = MediaReader(root, layout, needs, probes)
    _remark_on_files(reader, listed.videos, findings)
    truth = _wanted(listed, layout, reader, findings)
    glosses = read_descriptions(in_any_case(root, "descriptions.csv"), findings)
    require_few_classes(len({*map(name_key, {entry.label for entry in truth.entries}), *described}), root)
    stated = any(video.subset for video in truth.videos.values())
    subsets = stated_subsets(truth, findings) if stated else {}
    if stated and not findings.errors:  # after an error, the unused videos may be the mistake: check them too
        truth = Truth(
            {name: truth.videos[name] for name in subsets}, [e for e in truth.entries if e.video in subsets]
        )

    missing = missing_parts(root, layout, needs)
    findings.errors += [f"{place} is missing. Put {what} there." for place, what in missing.items()]
    media = {} if missing else reader.read_all(truth.videos, findings)
    entries = sound_entries(path, truth, media, layout.drop_bad_instances, findings)

    labels = spellings(entry.label for entry in truth.entries)
    labels |= {key: label for key, (label, _) in described.items()}
    instances = defaultdict(set)
    for entry in entries:
        instances[entry.video].add(
            Instance(label=labels[name_key(entry.label)], start=entry.start, end=entry.end)
        )
    if not stated:
        subsets = dict.fromkeys(media, "train")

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
                instances=tuple(sorted(instances[name], key=lambda one: (one.start, one.end, one.label))),
            )
            for name in sorted(media.keys() & subsets.keys(), key=lambda name: (name.casefold(), name))
        ),
    )
    if not stated:
        whole, dataset = dataset, with_drawn_test(dataset, layout.test_share, seed, layout.stretches)
        findings.warnings.append(f"{path}: gives no subsets, so {_what_was_drawn(whole, dataset)}.")
    if layout.validation_share:
        dataset = with_drawn_test(dataset, layout.validation_share, seed, layout.stretches)
        findings.warnings.append(
            f"{path}: validation_share is set, so training videos stand in for the test ones."
        )
    dataset = without_copies(dataset, _exact_copies(dataset), findings)
    _remark_on_classes(dataset, path, findings)
    return dataset
