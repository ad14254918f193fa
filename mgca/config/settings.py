"""The settings that the library's functions take. params.yaml gives their values and says what they mean."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from mgca.config.parts import Part, one_of


def _no_truth_value(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


Whole = Annotated[int, BeforeValidator(_no_truth_value)]
Real = Annotated[float, BeforeValidator(_no_truth_value)]
Count = Annotated[Whole, Field(ge=1)]
Natural = Annotated[Whole, Field(ge=0)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Share = Annotated[Real, Field(ge=0, le=1)]
Rate = Annotated[Real, Field(ge=0, lt=1)]
Overlap = Annotated[Real, Field(gt=0, le=1)]
Task = Literal["ov", "zs"]  # open vocabulary, zero shot
NO_LIMIT = 2**62
CLIP_SCALE = 100  # what CLIP itself multiplies cosines by


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Compute(Frozen):
    """Where jobs run. None of this is part of what a result is stored under."""

    device: Literal["auto", "cpu", "cuda"]
    workers: Count | None
    cluster: Annotated[str, Field(pattern=r"^[\w.-]+:\d{1,5}$")] | None


class Network(Frozen):
    change_gain: NonNegative
    resize_steps: Count | None
    width: Count
    heads: Count
    levels: Annotated[Whole, Field(ge=1, le=12)]
    window: Count
    global_last_level: bool
    position_encoding: bool
    channel_dropout: Rate
    drop_path: Rate
    classifier: bool
    predictor: bool
    bf16: bool
    backbone: Part | None = None  # in place of ActionFormer
    extra_heads: dict[Annotated[str, Field(pattern=r"^\w+$")], Part] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if taken := self.extra_heads.keys() & {"localizer", "actionness", "classifier", "predictor"}:
            raise ValueError(f"the head {min(taken)} is built in. Give yours another name")
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if self.window % 2 == 0:
            raise ValueError(f"window ({self.window}) must be odd, to be centred on its query")
        return self


class Schedule(Frozen):
    """How the detector and the projection are both optimized."""

    epochs: Count
    warmup_epochs: Natural
    batch_size: Count
    learning_rate: Positive
    weight_decay: NonNegative
    weight_average: Rate


class Supervision(Frozen):
    """What the detector is shown, and how its losses are formed."""

    crop_steps: Count
    min_instance_share: Rate
    initial_positives: Positive
    label_smoothing: Rate
    diou_weight: NonNegative
    aps_target: Literal["tiou", "classification", "mean"]
    look_swap: Rate = 0


class Suppression(Frozen):
    nms_sigma: Positive
    voting_tiou: Overlap
    min_score: Annotated[Real, Field(gt=0, lt=1)]
    max_detections: Count
    limit_seconds: Positive | None = None  # A longer video may have more detections, in proportion.


class Decoding(Suppression):
    lambda_base: Share
    lambda_retain: Share
    n_coarse: Count
    text: Literal["fused", "single", "described"]
    fine: bool
    decoder: Annotated[
        str | Part,
        one_of("paper", "authors", "open", "fusion", "clip", "whole_video", "plain_windows", "random"),
    ]
    without: tuple[Literal["motion", "kinds", "detector", "probe", "lengths", "exclusion"], ...] = ()
    # Our improvements. Each default is the paper's method.
    base_competes: bool = False
    soft_routing: bool = False
    proposal_scores: bool = False
    projection: bool = True
    clip_for_base: bool = False
    logit_scale: Annotated[Real, Field(gt=0, le=300)] = CLIP_SCALE

    @property
    def needs_probe(self) -> bool:
        return self.decoder == "fusion"

    def for_any_question(self) -> "Decoding":
        """Each proposal must itself beat the background prompts, on one scale for every model."""
        if self.decoder not in ("paper", "authors", "open"):
            return self.model_copy(update={"max_detections": NO_LIMIT})
        fixed = {"decoder": "open", "proposal_scores": True, "soft_routing": True, "logit_scale": CLIP_SCALE}
        return self.model_copy(update=fixed | {"max_detections": NO_LIMIT})


class Scoring(Frozen):
    tiou: Annotated[tuple[Overlap, ...], Field(min_length=1)]


class Model(Frozen):
    """Everything that decides the weights of one detector and its projection."""

    network: Network
    schedule: Schedule
    supervision: Supervision
    n_neg: Count
    seed: Natural
    auto: tuple[str, ...] = ()  # those of `levels`, `crop_steps` and `epochs` that follow the training set

    @model_validator(mode="after")
    def _has_a_target(self) -> Self:
        if self.network.predictor and not self.network.classifier and self.supervision.aps_target != "tiou":
            raise ValueError(f"aps_target {self.supervision.aps_target} needs `classifier: true`")
        return self
