"""Reading params.yaml: the paper's defaults, then the dataset's block, then a model's or a row's own keys."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import ValidationError

from mgca.config.declarations import Declarations, Overrides, ResultBlock, Sections
from mgca.config.settings import (
    Decoding,
    Frozen,
    Model,
    Network,
    Schedule,
    Scoring,
    Supervision,
    Task,
)
from mgca.config.sources import Features, Layout
from mgca.config.tables import Row, Setup, Table
from mgca.errors import InputError, explain
from mgca.io.files import read_text, read_yaml

Section = TypeVar("Section", bound=Frozen)
_TRAINED: dict[str, type[Frozen]] = {"network": Network, "schedule": Schedule, "supervision": Supervision}
_TRAINING_KEYS = {"n_neg", "seed"}.union(*(section.model_fields for section in _TRAINED.values()))
_LEAST = {"levels": 4, "crop_steps": 128, "epochs": 40}  # under `auto`
_TOP_DECODING_KEYS = ("lambda_base", "lambda_retain", "n_coarse")
_OPTIONAL_KEYS = {"frame", "backbone", "extra_heads", "without", "limit_seconds", "stretches"}
_BEST_KEYS = {"model", *Decoding.model_fields}
_ROW_KEYS = {"name", "task", "best", "against", *_BEST_KEYS}


def _validated(kind: type[Section], values: object, *place: str) -> Section:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(explain(error, *place)) from None


def _merged(defaults: Overrides, own: Overrides) -> Overrides:
    both = {
        key for key, value in own.items() if isinstance(value, dict) and isinstance(defaults.get(key), dict)
    }
    return defaults | own | {key: defaults[key] | own[key] for key in both}


def _without_auto(keys: Overrides) -> Overrides:
    return keys | {key: least for key, least in _LEAST.items() if keys.get(key) == "auto"}


def _refuse_other_keys(overrides: Overrides, allowed: Collection[str], place: str) -> None:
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


class Params:
    """All of params.yaml is checked at once, so a mistake stops the first stage that runs."""

    def __init__(self, declared: Declarations) -> None:
        self.declared = declared
        if declared.dataset not in declared.datasets:
            choices = ", ".join(declared.datasets)
            raise InputError(
                f"dataset: {declared.dataset} has no block under `datasets`. Use one of {choices}"
            )
        self.block = declared.datasets[declared.dataset]
        self.folder = declared.data_root / declared.dataset
        self.in_force: dict[str, Overrides] = {}  # each section, as the block leaves it
        # A network that resizes each video would see a stretch at another scale than its recording.
        is_resized = (declared.defaults.network | self.block.network).get("resize_steps")
        self.layout = self._section(Layout, "layout", unless_set={"stretches": not is_resized})
        frame = {"frame": "centre" if self.block.benchmark else "whole"}
        self.features = self._section(Features, "features", unless_set=frame)
        self.scoring = self._section(Scoring, "scoring")
        top = declared.model_dump(include=set(_TOP_DECODING_KEYS))
        self.decoding = self._section(Decoding, "decoding", top)
        self._trained = {name: self._section(kind, name).model_dump() for name, kind in _TRAINED.items()}
        self.models = {
            group: {name: self._model(keys, f"models.{group}.{name}") for name, keys in models.items()}
            for group, models in declared.models.items()
        }
        _refuse_other_keys(declared.best, _BEST_KEYS, "best")
        self.best = self.setup(declared.best, "ov", None, "best")
        self.results = {name: self._table(name, block, "main", "results") for name, block in declared.results}
        self.tables = {
            name: self._table(name, block, block.group, "tables") for name, block in declared.tables.items()
        }
        taken = [name.casefold() for name in ("details", "headline", *self.results, *self.tables)]
        if twice := [name for name in taken if taken.count(name) > 1]:
            raise InputError(f"tables: the name {twice[0]} is taken. Choose another")
        self.timelines = self._rows(declared.timelines.rows, "ov", "main", "timelines")
        self.default = {task: self.setup({}, task, "main", "defaults") for task in get_args(Task)}

    @classmethod
    def load(cls, path: Path = Path("params.yaml"), dataset: str | None = None) -> "Params":
        text = read_text(path)
        try:
            declared = _validated(Declarations, read_yaml(text))
            params = cls(declared.model_copy(update={"dataset": dataset or declared.dataset}))
            # The other blocks are checked for keys that could never be right.
            for name, block in declared.datasets.items():
                for section in Sections.model_fields:
                    known = getattr(declared.defaults, section).keys() | _OPTIONAL_KEYS
                    for key in getattr(block, section).keys() - known:
                        raise InputError(
                            f"datasets.{name}.{section}.{key}: unknown key. Correct its spelling"
                        )
            return params
        except (InputError, ValueError, yaml.YAMLError) as error:
            raise InputError(f"{path}: {error}") from None

    def _section(
        self,
        kind: type[Section],
        name: str,
        top: Mapping[str, Any] | None = None,
        unless_set: Overrides | None = None,
    ) -> Section:
        defaults = (unless_set or {}) | getattr(self.declared.defaults, name)
        own, top = getattr(self.block, name), top or {}
        for key in top.keys() & (defaults | own).keys():
            raise InputError(f"{key} is set in a `{name}` section. Set it at the top level alone")
        _validated(kind, _without_auto({**defaults, **top}), "defaults", name)
        self.in_force[name] = _merged(defaults, own)
        return _validated(
            kind, _without_auto({**self.in_force[name], **top}), "datasets", self.declared.dataset, name
        )

    def _model(self, overrides: Overrides, place: str) -> Model:
        _refuse_other_keys(overrides, _TRAINING_KEYS, place)

        def overridden(values: Overrides) -> Overrides:
            return {key: _without_auto(overrides).get(key, value) for key, value in values.items()}

        sections = {name: overridden(values) for name, values in self._trained.items()}
        top = overridden(self.declared.model_dump(include={"n_neg", "seed"}))
        given = {key: value for name in _TRAINED for key, value in self.in_force[name].items()} | overrides
        auto = [key for key in _LEAST if given[key] == "auto"]
        return _validated(Model, sections | top | {"auto": auto}, place)

    def setup(self, overrides: Overrides, task: Task, group: str | None, place: str) -> Setup:
        """A row's setup. It may read the models of `main` and of `group`, or without that, of any group."""
        _refuse_other_keys(overrides, _ROW_KEYS, place)
        if not isinstance(from_best := overrides.get("best", False), bool):
            raise InputError(f"{place}: best must be true or false, not {from_best!r}")
        if from_best:
            overrides = self.declared.best | overrides
        task = overrides.get("task", task)
        if task not in get_args(Task):
            raise InputError(f"{place}: task must be ov or zs, not {task!r}")
        name = str(overrides.get("model", task))
        home = next((one for one, models in self.models.items() if name in models), None)
        if home is None:
            raise InputError(
                f"{place}: model {name} is not under `models`. Add it there, or correct the name"
            )
        if group and home not in ("main", group):
            raise InputError(
                f"{place}: model {name} is in the group {home}. Use it under `tables`, with `group: {home}`"
            )
        values = {key: overrides.get(key, value) for key, value in self.decoding.model_dump().items()}
        decoding, network = _validated(Decoding, values, place), self.models[home][name].network
        if decoding.decoder == "authors" and (network.classifier or network.predictor):
            raise InputError(
                f"{place}: decoder authors has no use for the classifier or predictor of model {name}. "
                "Set it only in a row with `model: zs`"
            )
        if decoding.decoder == "authors" and not decoding.fine:
            raise InputError(f"{place}: decoder authors always takes the fine step. Set `fine: true`")
        return Setup(home, name, task, decoding)

    def model_of(self, setup: Setup) -> Model:
        return self.models[setup.group][setup.model]

    def is_default(self, setup: Setup) -> bool:
        """Whether it computes the main result of its task, under whatever model name."""
        one, other = ((self.model_of(each), each.decoding) for each in (setup, self.default[setup.task]))
        return one == other

    def _rows(self, declared: Sequence[Overrides], task: Task, group: str, owner: str) -> tuple[Row, ...]:
        rows: dict[str, Row] = {}
        for number, keys in enumerate(declared, 1):
            if isinstance(keys.get("name"), bool):
                raise InputError(
                    f"{owner}, row {number}: YAML reads this name as true or false. Put it in quotes"
                )
            values = (str(value) for key, value in keys.items() if key != "against")
            name = str(keys.get("name", " ".join(values))) or "default"
            setup = self.setup(keys, task, group, place := f"{owner}, row {number}")
            row = Row(
                name, setup, keys.get("n_coarse"), self.declared.models[setup.group][setup.model].get("n_neg")
            )
            if rows.setdefault(row.slug.casefold(), row) is not row:
                raise InputError(f"{place}: an earlier row is also named {name}. Give each its own `name`")
        given = list(zip(rows.values(), declared, strict=True))
        return tuple(
            replace(row, against=self._against(row, keys, given, f"{owner}, row {number}"))
            for number, (row, keys) in enumerate(given, 1)
        )

    def _against(
        self, row: Row, keys: Overrides, table: Sequence[tuple[Row, Overrides]], place: str
    ) -> str | None:
        """The row that it names. Or else, if it leaves parts out, a row that is the same but keeps them."""
        others = [(one, own) for one, own in table if one is not row and one.setup.task == row.setup.task]
        if keys.get("against") is not None:
            if (name := str(keys["against"])) not in (names := [one.name for one, _ in others]):
                raise InputError(
                    f"{place}: against names {name}, which is no other row of this table with the task "
                    f"{row.setup.task}. " + (f"Use one of {', '.join(names)}" if names else "Remove it")
                )
            return name
        if not keys.get("without"):
            return None
        kept = {key: value for key, value in keys.items() if key != "without"}
        whole = self.setup(kept, row.setup.task, None, place)
        return next((one.name for one, own in others if one.setup == whole and not own.get("without")), None)

    def _table(self, name: str, block: ResultBlock, group: str, section: str) -> Table:
        if group not in self.models:
            raise InputError(
                f"{section}.{name}: group must be one of {', '.join(self.models)}, not {group!r}"
            )
        rows = self._rows(block.rows, block.task, group, f"{section}.{name}")
        return Table(name, block.title or name, block.compare, rows)
