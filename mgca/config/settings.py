"""The settings of the network, of training and of decoding. params.yaml says what each key means."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from mgca.config.parts import Part, one_of


def _refuse_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


Integer = Annotated[int, BeforeValidator(_refuse_bool)]
Number = Annotated[float, BeforeValidator(_refuse_bool)]
Count = Annotated[Integer, Field(ge=1)]
NonNegativeInteger = Annotated[Integer, Field(ge=0)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
BelowOne = Annotated[Number, Field(ge=0, lt=1)]
Tiou = Annotated[Number, Field(gt=0, le=1)]
Task = Literal["ov", "zs"]  # The tasks are open vocabulary and zero shot.
ScorerSource = Literal["motion", "kinds", "detector", "probe"]
SpanFeature = Literal[
    "name", "name_contrast", "stillness", "motion_contrast", "rest", "direction", "lengths", "shortness",
    "probe_mean", "probe_contrast", "phases", "votes", "actionness", "exclusion",
    "travel_offset", "state_offset", "activity_offset",
]  # fmt: skip
NO_LIMIT = 2**62
OPEN_MIN_SCORE = 1e-6  # An unlikely name still has a best guess.
CLIP_SCALE = 100  # CLIP multiplies cosine similarities by this to get logits.
OPEN_SET_DECODER = {"decoder": "fusion", "voting_tiou": 0.9}


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Compute(Frozen):
    """These settings say where jobs run. A change to them reruns nothing."""

    device: Literal["auto", "cpu", "cuda"]
    workers: Count | None
    cluster: Annotated[str, Field(pattern=r"^[\w.-]+:\d{1,5}$")] | None


class Network(Frozen):
    change_gain: NonNegative
    resize_steps: Count | None
    width: Count
    heads: Count
    levels: Annotated[Integer, Field(ge=1, le=12)]
    window: Count
    global_last_level: bool
    position_encoding: bool
    channel_dropout: BelowOne
    drop_path: BelowOne
    classifier: bool
    predictor: bool
    bf16: bool
    motion_rate: Positive | None = None  # If this is set, the detector also reads the motion stream.
    backbone: Part | None = None  # If this is set, it replaces ActionFormer.
    extra_heads: dict[Annotated[str, Field(pattern=r"^\w+$")], Part] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if taken := self.extra_heads.keys() & {"localizer", "actionness", "classifier", "predictor"}:
            raise ValueError(f"the head {min(taken)} is built in. Give yours another name")
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if self.window % 2 == 0:
            raise ValueError(f"window ({self.window}) must be odd, to be centred on its query")
        return self


class Schedule(Frozen):
    """The optimizer's settings, which the detector and the projection share."""

    epochs: Count
    warmup_epochs: NonNegativeInteger
    batch_size: Count
    learning_rate: Positive
    weight_decay: NonNegative
    weight_average: BelowOne


class Supervision(Frozen):
    """The settings of the detector's training crops, targets and losses."""

    crop_steps: Count
    min_instance_share: BelowOne
    initial_positives: Positive
    label_smoothing: BelowOne
    diou_weight: NonNegative
    aps_target: Literal["tiou", "classification", "mean"]


class Suppression(Frozen):
    """The settings of soft-NMS."""

    nms_sigma: Positive
    voting_tiou: Tiou
    min_score: Annotated[Number, Field(gt=0, lt=1)]
    max_detections: Count
    limit_seconds: Positive | None = None  # A longer video may exceed `max_detections`, in proportion.


class Decoding(Suppression):
    lambda_base: Fraction
    lambda_retain: Fraction
    n_coarse: Count
    text: Literal["fused", "single", "described"]
    fine: bool
    decoder: Annotated[
        str | Part, one_of("paper", "authors", "fusion", "clip", "whole_video", "plain_windows", "random")
    ]
    without: tuple[SpanFeature | ScorerSource, ...] = ()

    @property
    def needs_probe(self) -> bool:
        return self.decoder == "fusion"

    def for_open_set(self) -> "Decoding":
        """Return the settings for names that need not cover every action in the video.

        The paper's and the authors' decoders give every proposal one of the names, so fusion replaces them.
        """
        replacement = OPEN_SET_DECODER if self.decoder in ("paper", "authors") else {}
        return self.model_copy(update=replacement | {"max_detections": NO_LIMIT, "min_score": OPEN_MIN_SCORE})


class Scoring(Frozen):
    tiou: Annotated[tuple[Tiou, ...], Field(min_length=1)]


class Model(Frozen):
    """All the settings that determine the weights of one detector and its projection."""

    network: Network
    schedule: Schedule
    supervision: Supervision
    n_neg: Count
    seed: NonNegativeInteger
    auto: tuple[str, ...] = ()  # This lists the keys that are set to `auto`.

    @model_validator(mode="after")
    def _check_aps_target(self) -> Self:
        if self.network.predictor and not self.network.classifier and self.supervision.aps_target != "tiou":
            raise ValueError(f"aps_target {self.supervision.aps_target} needs `classifier: true`")
        return self
