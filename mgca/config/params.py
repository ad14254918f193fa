"""Reads and checks params.yaml.

A setting comes from `defaults`, unless the dataset's block overrides it. A model or a row overrides both.
"""

import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar, get_args

import yaml
from pydantic import ValidationError

from mgca.config.declarations import Declarations, Overrides, ResultBlock
from mgca.config.retired import remove_retired, without_retired
from mgca.config.settings import Decoding, Frozen, Model, Network, Schedule, Scoring, Supervision, Task
from mgca.config.sources import Features, Layout
from mgca.config.tables import Row, Setup, Table
from mgca.errors import InputError, explain
from mgca.io.files import read_text, read_yaml

Section = TypeVar("Section", bound=Frozen)
_SECTIONS: dict[str, type[Frozen]] = {
    "layout": Layout,
    "features": Features,
    "network": Network,
    "schedule": Schedule,
    "supervision": Supervision,
    "decoding": Decoding,
    "scoring": Scoring,
}
_MODEL_SECTIONS = {name: _SECTIONS[name] for name in ("network", "schedule", "supervision")}
_TRAINING_KEYS = {"n_neg", "seed"}.union(*(section.model_fields for section in _MODEL_SECTIONS.values()))
_TOP_LEVEL_DECODING_KEYS = {"lambda_base", "lambda_retain", "n_coarse"}
_BEST_KEYS = {"model", *Decoding.model_fields}
_ROW_KEYS = {"name", "task", "best", "against", *_BEST_KEYS}
# A key that is set to `auto` starts at this value. Training raises it to suit the training set.
_AUTO_MINIMUMS = {"levels": 4, "crop_steps": 128, "epochs": 40, "motion_rate": 4}


def _validate(kind: type[Section], values: object, *place: str) -> Section:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(explain(error, *place)) from None


def _merge(defaults: Overrides, overrides: Overrides) -> Overrides:
    """Apply `overrides` to `defaults`. A nested mapping, such as `clip`, is merged key by key."""
    merged = defaults | overrides
    for key, value in overrides.items():
        if isinstance(value, dict) and isinstance(defaults.get(key), dict):
            merged[key] = defaults[key] | value
    return merged


def _replace_auto(keys: Overrides) -> Overrides:
    return keys | {key: minimum for key, minimum in _AUTO_MINIMUMS.items() if keys.get(key) == "auto"}


def _check_keys(overrides: Overrides, allowed: Collection[str], place: str) -> None:
    for key in overrides.keys() - allowed:
        if key in _TRAINING_KEYS:
            advice = "is a training key. Set it in a model under `models`, and name that model in the row"
        elif key in Decoding.model_fields:
            advice = "is a decoding key. Set it in a row of a table"
        elif close := get_close_matches(key, allowed, n=1):
            advice = f"is not a known key. Did you mean {close[0]}?"
        else:
            advice = f"is not a known key. Choose from {', '.join(sorted(allowed))}"
        raise InputError(f"{place}: {key} {advice}")


def _check_section_keys(declared: Declarations) -> None:
    """Refuse misspelled and misplaced keys in every dataset's block, also those that are not in use."""
    for place, block in declared.blocks_by_place().items():
        for section, kind in _SECTIONS.items():
            for key in getattr(block, section).keys() - kind.model_fields.keys():
                raise InputError(f"{place}.{section}.{key}: unknown key. Correct its spelling or remove it")
        for key in block.decoding.keys() & _TOP_LEVEL_DECODING_KEYS:
            raise InputError(f"{key} is set in {place}.decoding. Set it at the top level alone")


class Params:
    """The settings, models and tables of one dataset.

    The whole file is checked at once, so a mistake stops the first stage that runs.
    """

    def __init__(self, declared: Declarations) -> None:
        self.declared = declared = declared.model_copy(deep=True)
        self._skipped_rows = remove_retired(declared)
        _check_section_keys(declared)
        if declared.dataset not in declared.datasets:
            choices = ", ".join(declared.datasets)
            raise InputError(
                f"dataset: {declared.dataset} has no block under `datasets`. Use one of {choices}"
            )
        self.block = declared.datasets[declared.dataset]
        self.folder = declared.data_root / declared.dataset

        self.in_force: dict[str, Overrides] = {}  # This holds each section after the dataset's overrides.
        # A network that resizes each video would see a part of a recording at another time scale.
        is_resized = (declared.defaults.network | self.block.network).get("resize_steps")
        self.layout = self._section(Layout, "layout", stretches=not is_resized)
        frame = "centre" if self.block.benchmark else "whole"
        if self.block.benchmark:  # The benchmarks keep the paper's features.
            declared.defaults.features.setdefault("motion", None)
        self.features = self._section(Features, "features", frame=frame)
        self.scoring = self._section(Scoring, "scoring")
        self.decoding = self._section(Decoding, "decoding")
        for name, kind in _MODEL_SECTIONS.items():
            self._section(kind, name)
        self.models = {
            group: {name: self._model(keys, f"models.{group}.{name}") for name, keys in models.items()}
            for group, models in declared.models.items()
        }

        _check_keys(declared.best, _BEST_KEYS, "best")
        self.best = self.setup(declared.best, "ov", None, "best")
        self.results = {name: self._table(name, block, "main", "results") for name, block in declared.results}
        self.tables = {
            name: self._table(name, block, block.group, "tables") for name, block in declared.tables.items()
        }
        folder_names = [name.casefold() for name in ("details", "headline", *self.results, *self.tables)]
        if repeated := [name for name in folder_names if folder_names.count(name) > 1]:
            raise InputError(f"tables: the name {repeated[0]} is taken. Choose another")
        self.timelines = self._rows(declared.timelines.rows, "ov", "main", "timelines")
        self.default = {task: self.setup({}, task, "main", "defaults") for task in get_args(Task)}

    @classmethod
    def load(
        cls, path: Path = Path("params.yaml"), dataset: str | None = None, ignore_retired: bool = False
    ) -> "Params":
        """Read the file. If `dataset` is given, it replaces the file's own."""
        text = read_text(path)
        try:
            declared = _validate(Declarations, read_yaml(text))
            if ignore_retired:
                declared = without_retired(declared)
            return cls(declared.model_copy(update={"dataset": dataset or declared.dataset}))
        except (InputError, ValueError, yaml.YAMLError) as error:
            raise InputError(f"{path}: {error}") from None

    def report_skipped_rows(self) -> None:
        """Tell the user which rows of an earlier release's file were skipped. Call this once in a run."""
        if self._skipped_rows:
            print(
                "note: These rows of tables.improvements are skipped, because their switches were removed: "
                f"{', '.join(self._skipped_rows.values())}. Delete them from your params file.",
                file=sys.stderr,
            )

    def model_for(self, setup: Setup) -> Model:
        return self.models[setup.group][setup.model]

    def is_default(self, setup: Setup) -> bool:
        """Return whether `setup` computes the main result of its task, even under another model name."""
        default = self.default[setup.task]
        return self.model_for(setup) == self.model_for(default) and setup.decoding == default.decoding

    def _section(self, kind: type[Section], name: str, **fallbacks: object) -> Section:
        """Validate a section. `fallbacks` gives the values of keys that are missing or null."""
        top_level = self.declared.model_dump(include=_TOP_LEVEL_DECODING_KEYS) if kind is Decoding else {}
        # The defaults are checked alone first, so that a fault is reported where it was written.
        layers = {"defaults": {}, f"datasets.{self.declared.dataset}": getattr(self.block, name)}
        for place, overrides in layers.items():
            values = _merge(getattr(self.declared.defaults, name), overrides)
            values |= {key: value for key, value in fallbacks.items() if values.get(key) is None}
            section = _validate(kind, _replace_auto(values) | top_level, place, name)
        self.in_force[name] = values
        return section

    def _model(self, overrides: Overrides, place: str) -> Model:
        _check_keys(overrides, _TRAINING_KEYS, place)
        model = {key: overrides.get(key, getattr(self.declared, key)) for key in ("n_neg", "seed")}
        written: Overrides = {}
        for name, kind in _MODEL_SECTIONS.items():
            values = self.in_force[name] | {
                key: overrides[key] for key in overrides.keys() & kind.model_fields
            }
            model[name] = _replace_auto(values)
            written |= values
        model["auto"] = [key for key in _AUTO_MINIMUMS if written.get(key) == "auto"]
        return _validate(Model, model, place)

    def setup(self, overrides: Overrides, task: Task, group: str | None, place: str) -> Setup:
        """Resolve a row. It may use the models of `main` and of `group`, or any model if `group` is None."""
        _check_keys(overrides, _ROW_KEYS, place)
        from_best = overrides.get("best", False)
        if not isinstance(from_best, bool):
            raise InputError(f"{place}: best must be true or false, not {from_best!r}")
        if from_best:
            overrides = self.declared.best | overrides
        task = overrides.get("task", task)
        if task not in get_args(Task):
            raise InputError(f"{place}: task must be ov or zs, not {task!r}")

        model = str(overrides.get("model", task))
        model_group = next((name for name, models in self.models.items() if model in models), None)
        if model_group is None:
            raise InputError(
                f"{place}: model {model} is not under `models`. Add it there, or correct the name"
            )
        if group and model_group not in ("main", group):
            raise InputError(
                f"{place}: model {model} is in the group {model_group}. "
                f"Use it under `tables`, with `group: {model_group}`"
            )

        values = {key: overrides.get(key, value) for key, value in self.decoding.model_dump().items()}
        decoding = _validate(Decoding, values, place)
        network = self.models[model_group][model].network
        if decoding.decoder == "authors" and (network.classifier or network.predictor):
            raise InputError(
                f"{place}: decoder authors cannot use the classifier or predictor of model {model}. "
                "Set it only in a row with `model: zs`"
            )
        if decoding.decoder == "authors" and not decoding.fine:
            raise InputError(f"{place}: decoder authors always takes the fine step. Set `fine: true`")
        return Setup(model_group, model, task, decoding)

    def _rows(self, declared: Sequence[Overrides], task: Task, group: str, table: str) -> tuple[Row, ...]:
        rows: list[tuple[Row, Overrides]] = []
        places = []
        for number, keys in enumerate(declared, 1):
            place = f"{table}, row {number}"
            if place in self._skipped_rows:
                continue
            if isinstance(keys.get("name"), bool):
                raise InputError(f"{place}: YAML reads this name as true or false. Put it in quotes")
            values = " ".join(str(value) for key, value in keys.items() if key != "against")
            name = str(keys.get("name", values)) or "default"
            setup = self.setup(keys, task, group, place)
            n_neg = self.declared.models[setup.group][setup.model].get("n_neg")
            row = Row(name, setup, keys.get("n_coarse"), n_neg)
            if any(row.slug.casefold() == earlier.slug.casefold() for earlier, _ in rows):
                raise InputError(f"{place}: an earlier row is also named {name}. Give each its own `name`")
            rows.append((row, keys))
            places.append(place)
        return tuple(
            replace(row, against=self._reference_row(row, keys, rows, place))
            for (row, keys), place in zip(rows, places, strict=True)
        )

    def _reference_row(
        self, row: Row, keys: Overrides, table: Sequence[tuple[Row, Overrides]], place: str
    ) -> str | None:
        """Return the row named by `against`, or else the row that is the same but has no `without`."""
        task = row.setup.task
        others = [
            (other, its_keys) for other, its_keys in table if other is not row and other.setup.task == task
        ]
        if keys.get("against") is not None:
            name, names = str(keys["against"]), [other.name for other, _ in others]
            if name not in names:
                advice = f"Use one of {', '.join(names)}" if names else "Remove it"
                raise InputError(
                    f"{place}: against names {name}, but no other row of this table has that name and the "
                    f"task {task}. {advice}"
                )
            return name
        if keys.get("without"):
            complete = self.setup({key: keys[key] for key in keys if key != "without"}, task, None, place)
            for other, its_keys in others:
                if other.setup == complete and not its_keys.get("without"):
                    return other.name
        return None

    def _table(self, name: str, block: ResultBlock, group: str, section: str) -> Table:
        place = f"{section}.{name}"
        if group not in self.models:
            raise InputError(f"{place}: group must be one of {', '.join(self.models)}, not {group!r}")
        rows = self._rows(block.rows, block.task, group, place)
        return Table(name, block.title or name, block.compare, rows)
