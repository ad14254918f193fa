"""Where a dataset's annotations and features come from."""

from pathlib import PurePosixPath
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from mgca.config.parts import Part, one_of
from mgca.config.settings import Count, Frozen, Positive, Rate, Real
from mgca.limits import FRAMES_A_SECOND

Kind = Literal["image", "video"]  # image features name proposals; video features feed the detector
Frame = Literal["whole", "centre"]  # what an encoder sees. A file that does not say has the central square


def _inside(path: str) -> str:
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError(
            "give a path inside the dataset's folder, where DVC sees changes; link the files there"
        )
    return path


Inside = Annotated[str, AfterValidator(_inside)]
FrameRate = Annotated[Positive, Field(le=FRAMES_A_SECOND)]


class Layout(Frozen):
    annotations: Inside | None = None
    videos: Inside = "videos"
    fps: Positive | None = None
    test_share: Annotated[Real, Field(gt=0, lt=1)] = 0.3
    validation_share: Rate = 0
    stretches: bool = True  # A drawn test set may hold stretches of long recordings.
    skip_videos: tuple[str, ...] = ()
    skip_labels: tuple[str, ...] = ()
    drop_bad_instances: bool = False
    max_unusable_share: Rate = 0


class Signature(Frozen):
    """What stored features record of how they were made. Features mix only where these are equal."""

    encoder: str
    clock: str
    frame: Frame = "centre"

    def __str__(self) -> str:
        return f"{self.encoder} ({self.clock}{', the whole frame' * (self.frame == 'whole')})"


def _windows(fps: float | None, window: int, stride: int) -> str:
    rate = "each video's own fps" if fps is None else f"{fps:g} fps"
    return f"{rate}, window {window}, stride {stride}"


class ClipEncoder(Frozen):
    model: str
    pretrained: str | None
    fps: FrameRate
    frame: Frame = "centre"
    precision: Literal["auto", "float32", "int8"] = "auto"  # of the pictures' features
    window: ClassVar[int] = 1
    stride: ClassVar[int] = 1
    use: ClassVar[str] = "mgca.features.encoders.clip.clip_images"

    @model_validator(mode="after")
    def _has_weights(self) -> Self:
        if not self.pretrained and not self.model.startswith(("hf-hub:", "local-dir:")):
            raise ValueError(f"{self.model} needs `pretrained`, such as openai, or its weights are random")
        return self

    @property
    def signature(self) -> Signature:
        name = f"{self.model}/{self.pretrained}" if self.pretrained else self.model
        return Signature(encoder=name, clock=_windows(self.fps, self.window, self.stride), frame=self.frame)


class XClipEncoder(Frozen):
    model: str
    fps: FrameRate
    window: Count
    stride: Count
    frame: Frame = "centre"
    use: ClassVar[str] = "mgca.features.encoders.xclip.XClip"

    @property
    def signature(self) -> Signature:
        return Signature(
            encoder=self.model, clock=_windows(self.fps, self.window, self.stride), frame=self.frame
        )


class EncoderPart(Part):
    fps: FrameRate
    window: Count = 1
    stride: Count = 1
    frame: Frame = "whole"

    @property
    def signature(self) -> Signature:
        name = " ".join([self.use, *(f"{key}={value}" for key, value in sorted(self.keys.items()))])
        return Signature(encoder=name, clock=_windows(self.fps, self.window, self.stride), frame=self.frame)


class FeatureFiles(Frozen):
    path: Inside
    encoder: str
    clock: Literal["fixed", "own", "spread"]
    fps: Positive | None = None
    window: Count = 1
    stride: Count = 1
    key: str | None = None

    @model_validator(mode="after")
    def _has_one_clock(self) -> Self:
        if (self.clock == "fixed") != (self.fps is not None):
            raise ValueError("give `fps` with `clock: fixed`, and with no other clock")
        return self

    @property
    def signature(self) -> Signature:
        clock = (
            "spread over the video"
            if self.clock == "spread"
            else _windows(self.fps, self.window, self.stride)
        )
        return Signature(encoder=self.encoder, clock=clock)


TextEncoder = ClipEncoder | EncoderPart
Encoder = ClipEncoder | XClipEncoder | EncoderPart
Source = Encoder | FeatureFiles


class Features(Frozen):
    image: Annotated[str | EncoderPart, one_of("clip", "files", or_a=EncoderPart)]
    video: Annotated[str | EncoderPart, one_of("clip", "xclip", "files", or_a=EncoderPart)]
    clip: ClipEncoder
    video_clip: ClipEncoder | None
    xclip: XClipEncoder
    image_files: FeatureFiles | None
    video_files: FeatureFiles | None
    frame: Frame

    @model_validator(mode="before")
    @classmethod
    def _shares_its_frame(cls, keys: dict[str, Any]) -> dict[str, Any]:
        encoders = {
            name: keys[name]
            for name in ("clip", "video_clip", "xclip", "image", "video")
            if isinstance(keys.get(name), dict)
        }
        return keys | {name: {"frame": keys.get("frame")} | own for name, own in encoders.items()}

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        made_by, text = self.sources["image"].signature.encoder, self.text.signature.encoder
        if made_by != text:
            raise ValueError(
                f"image_files are from {made_by}, but class names are encoded by {text}. "
                "Set `clip` to the model that made the files"
            )
        return self

    def _source(self, kind: Kind, choices: dict[str, Source | None]) -> Source:
        if isinstance(given := getattr(self, kind), EncoderPart):
            return given
        if (chosen := choices[given]) is None:
            raise ValueError(f"`{kind}: files` needs `{kind}_files`, with their path, encoder and clock")
        return chosen

    @property
    def files(self) -> dict[Kind, FeatureFiles]:
        return {kind: source for kind, source in self.sources.items() if isinstance(source, FeatureFiles)}

    @property
    def text(self) -> TextEncoder:
        return self.image if isinstance(self.image, EncoderPart) else self.clip

    @property
    def sources(self) -> dict[Kind, Source]:
        video = self.video_clip or self.clip
        return {
            "image": self._source("image", {"clip": self.clip, "files": self.image_files}),
            "video": self._source("video", {"clip": video, "xclip": self.xclip, "files": self.video_files}),
        }
