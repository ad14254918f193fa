"""The model file, which holds the trained weights and all the settings that are needed to use them.

A file from an earlier release is migrated here as it is opened, so no other code has to know its format.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, ValidationError

from mgca.config.declarations import Templates
from mgca.config.params import Params
from mgca.config.retired import pop_retired_keys
from mgca.config.settings import NO_LIMIT, OPEN_MIN_SCORE, OPEN_SET_DECODER, Decoding, Frozen, Network
from mgca.config.sources import (
    DEFAULT_MOTION,
    ClipEncoder,
    EncoderPart,
    FeatureFiles,
    FlowEncoder,
    Signature,
    TextEncoder,
    XClipEncoder,
)
from mgca.data.dataset import Dataset
from mgca.detect.answers import DEFAULT_THRESHOLD
from mgca.errors import InputError, explain
from mgca.io.storage import DETECTOR, MODEL, PROJECTION, read_metadata
from mgca.model.probe import Probe
from mgca.run.workspace import Workspace
from mgca.scoring.scorecard import Scorecard

Weights = dict[str, np.ndarray]
_NEW_SCALE_POWER = 1.7  # Since version 6, a detection's odds are about its earlier odds to this power.


class Card(Frozen):
    """The description of a model, which is stored in its file's header."""

    dataset: str
    classes: tuple[str, ...]  # The model was trained on these.
    descriptions: dict[str, str]
    glosses: dict[str, str] = Field(default_factory=dict)
    network: Network
    inputs: int  # This is the width of the detector's input.
    clip: TextEncoder  # This encodes images and class names.
    video: XClipEncoder | ClipEncoder | FeatureFiles | EncoderPart  # This gives the detector's input.
    motion: FlowEncoder | None
    templates: Templates
    decoding: Decoding  # This is used under `--closed-set`, where the names cover every action.
    open_decoding: Decoding  # This is used otherwise.
    scorecard: Scorecard | None = None  # Only `mgca train` adds one.
    moved_threshold: float | None = None  # This replaces the scorecard's, if that is on an earlier scale.

    @property
    def all_classes(self) -> tuple[str, ...]:
        """Return the trained classes, and any that occurred only in the test videos."""
        return tuple(self.scorecard.instances) if self.scorecard else self.classes

    @property
    def threshold(self) -> float:
        """Return the default score threshold."""
        return self.moved_threshold or (self.scorecard.trained.cut if self.scorecard else DEFAULT_THRESHOLD)


def _moved_threshold(card: dict[str, Any]) -> float | None:
    """Return the threshold that lets about as many detections pass as the stored one did before version 6."""
    if not card.get("scorecard"):
        return None
    if card.get("reset_threshold") or card["open_decoding"]["decoder"] == "open":
        return DEFAULT_THRESHOLD  # It was chosen for a decoder that has nothing in common with ours.
    stored = card["scorecard"]["trained"]["cut"]
    return 1 / (1 + ((1 - stored) / stored) ** _NEW_SCALE_POWER)


def _migrate(card: dict[str, Any]) -> None:
    """Update a stored card in place. Where it asks for a decoder that was removed, `fusion` takes over."""
    # Version 1 stored only the paper's decoding, and derived the decoder `open` from it.
    card.setdefault("open_decoding", card["decoding"] | {"decoder": "open"})
    if "motion" not in card:  # The version is 5 or earlier.
        card["motion"] = DEFAULT_MOTION  # Only new names and examples read it.
        card["moved_threshold"] = _moved_threshold(card)
        card.pop("reset_threshold", None)
    for key in ("decoding", "open_decoding"):
        settings = card[key]
        had_switches = pop_retired_keys(settings)
        if settings["decoder"] == "open" or (settings["decoder"] == "paper" and had_switches):
            settings.update(OPEN_SET_DECODER)
    # Earlier versions stored the limits for closed sets.
    card["open_decoding"].update(max_detections=NO_LIMIT, min_score=OPEN_MIN_SCORE)


def _with_prefix(arrays: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


@dataclass(frozen=True)
class ModelFile:
    card: Card
    detector: Weights
    projection: Weights
    probe: Probe | None = None

    @classmethod
    def assemble(cls, params: Params, work: Workspace, files: list[Path], closed: Decoding) -> "ModelFile":
        """Build a model from the `files` that training wrote. `closed` decodes under `--closed-set`."""
        detector, projection, probe_file = files
        weights, detector_header = DETECTOR.load(detector)
        projection_weights, projection_header = PROJECTION.load(projection)
        trained_on = Signature(**detector_header["features"])
        # The encoders must crop frames as they did in training, whatever params.yaml says now.
        clip = params.features.text.model_copy(update={"frame": projection_header.get("frame", "centre")})
        video = params.features.sources["video"]
        assert not isinstance(video, FlowEncoder)
        if not isinstance(video, FeatureFiles):
            video = video.model_copy(update={"frame": trained_on.frame})
        # A project from before 0.3.0 has no probes, and its params.yaml never asks for `fusion`.
        open_decoding = params.best.decoding.for_open_set()
        is_required = closed.needs_probe or params.best.decoding.needs_probe
        probe = (
            Probe.load(probe_file)
            if is_required or (open_decoding.needs_probe and probe_file.exists())
            else None
        )
        motion = params.features.motion if "motion" in params.features.sources else None
        reads_motion = detector_header["network"].get("motion_rate") or (probe and probe.rate)
        is_same = trained_on == video.signature and projection_header["encoder"] == clip.signature.encoder
        if not is_same or (reads_motion and not motion):
            raise InputError(
                f"{detector} was trained on other features than params.yaml names. Run `dvc repro`."
            )
        dataset = Dataset.load(work.dataset)
        card = Card(
            **{key: detector_header[key] for key in ("classes", "network", "inputs")},
            dataset=params.declared.dataset,
            descriptions=dataset.descriptions,
            glosses=dataset.glosses,
            clip=clip,
            video=video,
            motion=motion,
            templates=params.declared.templates,
            decoding=closed,
            open_decoding=open_decoding,
        )
        return cls(card, weights, projection_weights, probe)

    @classmethod
    def _from_project(cls, path: Path) -> "ModelFile":
        """Build a model around `<project>/work/<dataset>/detectors/<group>/<model>/<split>.safetensors`."""
        # Links are not resolved, because DVC may have linked the file to its cache.
        path = Path(os.path.normpath(path.absolute()))
        folders = [*path.parents, *[Path()] * 6]  # The padding lets a short path reach the error below.
        model, group, dataset, project = folders[0].name, folders[1].name, folders[3].name, folders[5]
        work = Workspace(dataset, project)
        if work.detector(group, model, path.stem) != path or not (project / "params.yaml").exists():
            raise InputError(
                f"{path} is one split's detector, which needs the rest of its project. Use it where it was "
                "trained, or make a standalone file there with `mgca.load(path).save(file)`."
            )
        params = Params.load(project / "params.yaml", dataset, ignore_retired=True)
        projection, probe = work.projection(group, model, path.stem), work.probe(path.stem)
        return cls.assemble(params, work, [path, projection, probe], params.decoding)

    @classmethod
    def load(cls, path: Path) -> "ModelFile":
        """Open a model file of any version, or one split's detector inside a project."""
        if read_metadata(path).get("kind") == "detector":
            return cls._from_project(path)
        arrays, header = MODEL.load(path)
        probe_arrays = _with_prefix(arrays, "probe.")
        try:
            _migrate(header["card"])
            card = Card.model_validate(header["card"])
            probe = Probe.from_arrays(probe_arrays) if probe_arrays else None
        except ValidationError as error:
            raise InputError(f"{path} is damaged ({explain(error)}). Export it again.") from None
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{path} is damaged (a part of it is missing). Export it again.") from None
        return cls(card, _with_prefix(arrays, "detector."), _with_prefix(arrays, "projection."), probe)

    def save(self, path: Path) -> None:
        probe = self.probe.arrays() if self.probe else {}
        parts = {"detector": self.detector, "projection": self.projection, "probe": probe}
        arrays = {
            f"{part}.{name}": array for part, weights in parts.items() for name, array in weights.items()
        }
        MODEL.save(path, arrays, card=self.card)
