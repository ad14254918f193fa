"""The schema of params.yaml as it is written, before any override is applied."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, field_validator

from mgca.config.settings import Compute, Count, Fraction, Frozen, Integer, NonNegativeInteger, Task

T = TypeVar("T")
Overrides = dict[str, Any]


def _check_distinct(values: tuple[T, ...]) -> tuple[T, ...]:
    if not values or len(set(values)) < len(values):
        raise ValueError("list at least one value, and none twice")
    return values


def _check_file_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]*", name, re.ASCII):
        raise ValueError("this becomes a file name, so use letters, digits, _ and -")
    return name


def _check_template(template: str) -> str:
    if "{}" not in template:
        raise ValueError("a template needs {} where the class name goes")
    return template


Distinct = Annotated[tuple[T, ...], AfterValidator(_check_distinct)]
Name = Annotated[str, AfterValidator(_check_file_name)]
Template = Annotated[str, AfterValidator(_check_template)]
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
    benchmark: Literal["thumos14", "activitynet"] | None  # The paper reports figures for these two.


class ResultBlock(Frozen):
    title: str = ""
    task: Task
    compare: Literal["mAP_all", "mAP_base", "mAP_novel"] = "mAP_all"
    rows: Rows


class Results(Frozen):
    open_vocabulary: ResultBlock
    zero_shot: ResultBlock


class TableBlock(ResultBlock):
    group: str


class Sweep(Frozen):
    lambda_base: Distinct[Fraction]
    lambda_retain: Distinct[Fraction]


class Timelines(Frozen):
    videos: Annotated[Integer, Field(ge=1, le=20)]
    rows: Rows


class Declarations(Compute):
    """The top level of params.yaml."""

    dataset: Name
    splits: Distinct[Annotated[Integer, Field(ge=0, lt=1000)]]
    ratios: Distinct[Annotated[Integer, Field(gt=0, le=100)]]
    lambda_base: Fraction
    lambda_retain: Fraction
    n_coarse: Count
    n_neg: Count
    seed: NonNegativeInteger
    split_seed: Integer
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

    def blocks_by_place(self) -> dict[str, Sections]:
        """Return `defaults` and every dataset's block, each under its dotted key in the file."""
        blocks: dict[str, Sections] = {f"datasets.{name}": block for name, block in self.datasets.items()}
        return {"defaults": self.defaults} | blocks

    @field_validator("best")
    @classmethod
    def _check_best(cls, keys: Overrides) -> Overrides:
        if "model" not in keys:
            raise ValueError("name its `model`")
        return keys

    @field_validator("models")
    @classmethod
    def _check_models(cls, groups: dict[str, dict[str, Overrides]]) -> dict[str, dict[str, Overrides]]:
        if not {"ov", "zs"} <= groups.get("main", {}).keys():
            raise ValueError("the group `main` must hold the models `ov` and `zs`")
        names = [name.casefold() for group in groups.values() for name in group]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two models are named {repeated[0]}. Rename one")
        return groups
