"""The settings that say where a dataset's files are, and which encoders or files give its features."""

from pathlib import PurePosixPath
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from mgca.config.parts import Part, one_of
from mgca.config.settings import BelowOne, Count, Frozen, Number, Positive
from mgca.limits import MAX_FPS

# Image features name the actions, video features feed the detector, and motion features help with both.
Kind = Literal["image", "video", "motion"]
Frame = Literal["whole", "centre"]  # An encoder sees the whole frame, or only its central square.


def _check_relative(path: str) -> str:
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError(
            "give a path inside the dataset's folder, where DVC sees changes. You can link the files there"
        )
    return path


RelativePath = Annotated[str, AfterValidator(_check_relative)]
FrameRate = Annotated[Positive, Field(le=MAX_FPS)]


class Layout(Frozen):
    annotations: RelativePath | None = None
    videos: RelativePath = "videos"
    fps: Positive | None = None
    test_share: Annotated[Number, Field(gt=0, lt=1)] = 0.3
    validation_share: BelowOne = 0
    stretches: bool = True  # A drawn test set may hold stretches of long recordings.
    skip_videos: tuple[str, ...] = ()
    skip_labels: tuple[str, ...] = ()
    drop_bad_instances: bool = False
    max_unusable_share: BelowOne = 0


class Signature(Frozen):
    """A record of how stored features were made. Features can be mixed only if their signatures are equal."""

    encoder: str
    clock: str
    frame: Frame = "centre"

    def __str__(self) -> str:
        frame = ", the whole frame" if self.frame == "whole" else ""
        return f"{self.encoder} ({self.clock}{frame})"


def _signature(encoder: str, source: "Source", frame: Frame) -> Signature:
    rate = "each video's own fps" if source.fps is None else f"{source.fps:g} fps"
    clock = f"{rate}, window {source.window}, stride {source.stride}"
    return Signature(encoder=encoder, clock=clock, frame=frame)


class ClipEncoder(Frozen):
    model: str
    pretrained: str | None
    fps: FrameRate
    frame: Frame = "centre"
    precision: Literal["auto", "float32", "int8"] = "auto"  # This applies to images, and not to text.
    window: ClassVar[int] = 1
    stride: ClassVar[int] = 1
    use: ClassVar[str] = "mgca.features.encoders.clip.clip_images"

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if not self.pretrained and not self.model.startswith(("hf-hub:", "local-dir:")):
            raise ValueError(f"{self.model} needs `pretrained`, such as openai, or its weights are random")
        return self

    @property
    def signature(self) -> Signature:
        name = f"{self.model}/{self.pretrained}" if self.pretrained else self.model
        return _signature(name, self, self.frame)


class XClipEncoder(Frozen):
    model: str
    fps: FrameRate
    window: Count
    stride: Count
    frame: Frame = "centre"
    use: ClassVar[str] = "mgca.features.encoders.xclip.XClip"

    @property
    def signature(self) -> Signature:
        return _signature(self.model, self, self.frame)


class FlowEncoder(Frozen):
    fps: FrameRate
    frame: ClassVar[Frame] = "whole"
    window: ClassVar[int] = 2
    stride: ClassVar[int] = 1
    use: ClassVar[str] = "mgca.features.encoders.flow.Flow"

    @property
    def signature(self) -> Signature:
        return _signature("optical flow", self, self.frame)


class EncoderPart(Part):
    fps: FrameRate
    window: Count = 1
    stride: Count = 1
    frame: Frame = "whole"

    @property
    def signature(self) -> Signature:
        name = " ".join([self.use, *(f"{key}={value}" for key, value in sorted(self.keys.items()))])
        return _signature(name, self, self.frame)


class FeatureFiles(Frozen):
    """Features that another program has extracted."""

    path: RelativePath
    encoder: str
    clock: Literal["fixed", "own", "spread"]
    fps: Positive | None = None
    window: Count = 1
    stride: Count = 1
    key: str | None = None

    @model_validator(mode="after")
    def _check_clock(self) -> Self:
        if (self.clock == "fixed") != (self.fps is not None):
            raise ValueError("give `fps` with `clock: fixed`, and with no other clock")
        return self

    @property
    def signature(self) -> Signature:
        if self.clock == "spread":
            return Signature(encoder=self.encoder, clock="spread over the video")
        return _signature(self.encoder, self, "centre")


TextEncoder = ClipEncoder | EncoderPart
Encoder = ClipEncoder | XClipEncoder | FlowEncoder | EncoderPart
Source = Encoder | FeatureFiles
DEFAULT_MOTION = FlowEncoder(fps=16)


class Features(Frozen):
    image: Annotated[str | EncoderPart, one_of("clip", "files", part_type=EncoderPart)]
    video: Annotated[str | EncoderPart, one_of("clip", "xclip", "files", part_type=EncoderPart)]
    clip: ClipEncoder
    video_clip: ClipEncoder | None
    xclip: XClipEncoder
    image_files: FeatureFiles | None
    video_files: FeatureFiles | None
    frame: Frame
    motion: FlowEncoder | None = DEFAULT_MOTION

    @model_validator(mode="before")
    @classmethod
    def _pass_on_frame(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """Give `frame` to each encoder that does not set its own."""
        encoders = ("clip", "video_clip", "xclip", "image", "video")
        frame = {"frame": keys.get("frame")}
        return keys | {name: frame | keys[name] for name in encoders if isinstance(keys.get(name), dict)}

    @model_validator(mode="after")
    def _check_text_encoder(self) -> Self:
        image, text = self.sources["image"].signature.encoder, self.text.signature.encoder
        if image != text:
            raise ValueError(
                f"image_files are from {image}, but class names are encoded by {text}. "
                "Set `clip` to the model that made the files"
            )
        return self

    def _source(self, kind: Kind, choices: dict[str, Source | None]) -> Source:
        choice = getattr(self, kind)
        source = choice if isinstance(choice, EncoderPart) else choices[choice]
        if source is None:
            raise ValueError(f"`{kind}: files` needs `{kind}_files`, with their path, encoder and clock")
        return source

    @property
    def files(self) -> dict[Kind, FeatureFiles]:
        return {kind: source for kind, source in self.sources.items() if isinstance(source, FeatureFiles)}

    @property
    def text(self) -> TextEncoder:
        return self.image if isinstance(self.image, EncoderPart) else self.clip

    @property
    def sources(self) -> dict[Kind, Source]:
        video = self.video_clip or self.clip
        sources: dict[Kind, Source] = {
            "image": self._source("image", {"clip": self.clip, "files": self.image_files}),
            "video": self._source("video", {"clip": video, "xclip": self.xclip, "files": self.video_files}),
        }
        reads_videos = not all(isinstance(source, FeatureFiles) for source in sources.values())
        return sources | {"motion": self.motion} if self.motion and reads_videos else sources
