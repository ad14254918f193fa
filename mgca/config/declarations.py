"""The shape of params.yaml, before any override is applied."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, field_validator

from mgca.config.settings import Compute, Count, Frozen, Natural, Share, Task, Whole

T = TypeVar("T")
Overrides = dict[str, Any]


def _distinct(values: tuple[T, ...]) -> tuple[T, ...]:
    if not values or len(set(values)) < len(values):
        raise ValueError("list at least one value, and none twice")
    return values


def _names_a_file(name: str) -> str:
    if not name.isascii() or not name.replace("_", "a").replace("-", "a").isalnum() or name[0] == "-":
        raise ValueError("this becomes a file name, so use letters, digits, _ and -")
    return name


def _has_a_slot(template: str) -> str:
    if "{}" not in template:
        raise ValueError("a template needs {} where the class name goes")
    return template


Distinct = Annotated[tuple[T, ...], AfterValidator(_distinct)]
Name = Annotated[str, AfterValidator(_names_a_file)]
Template = Annotated[str, AfterValidator(_has_a_slot)]
Rows = Annotated[list[Overrides], Field(min_length=1)]


class Templates(Frozen):
    single: Template
    fused: Distinct[Template]


class Sections(Frozen):
    layout: Overrides
    features: Overrides
    network: Overrides
    schedule: Overrides
    supervision: Overrides
    decoding: Overrides
    scoring: Overrides


class DatasetBlock(Sections):
    source: Literal["rendered", "folder"]
    benchmark: Literal["thumos14", "activitynet"] | None  # whose figures the paper reports


class ResultBlock(Frozen):
    title: str = ""
    task: Task
    compare: Literal["mAP_all", "mAP_base", "mAP_novel"] = "mAP_all"  # for open-vocabulary rows
    rows: Rows


class Results(Frozen):
    open_vocabulary: ResultBlock
    zero_shot: ResultBlock


class TableBlock(ResultBlock):
    group: str


class Sweep(Frozen):
    lambda_base: Distinct[Share]
    lambda_retain: Distinct[Share]


class Timelines(Frozen):
    videos: Annotated[Whole, Field(ge=1, le=20)]
    rows: Rows


class Declarations(Compute):
    dataset: Name
    splits: Distinct[Annotated[Whole, Field(ge=0, lt=1000)]]
    ratios: Distinct[Annotated[Whole, Field(gt=0, le=100)]]
    lambda_base: Share
    lambda_retain: Share
    n_coarse: Count
    n_neg: Count
    seed: Natural
    split_seed: Whole
    data_root: Path
    templates: Templates
    defaults: Sections
    datasets: dict[Name, DatasetBlock]
    models: dict[Name, dict[Name, Overrides]]
    best: Overrides = Field(default={"model": "ov"})
    results: Results
    tables: dict[Name, TableBlock]
    sweep: Sweep
    timelines: Timelines

    @field_validator("best")
    @classmethod
    def _names_its_model(cls, keys: Overrides) -> Overrides:
        if "model" not in keys:
            raise ValueError("name its `model`")
        return keys

    @field_validator("models")
    @classmethod
    def _has_the_main_models(cls, groups: dict[str, dict[str, Overrides]]) -> dict[str, dict[str, Overrides]]:
        if not {"ov", "zs"} <= groups.get("main", {}).keys():
            raise ValueError("the group `main` must hold the models `ov` and `zs`")
        names = [name.casefold() for group in groups.values() for name in group]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two models are named {twice[0]}. Rename one")
        return groups
