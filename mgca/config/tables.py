"""The result tables and their rows, after every override in params.yaml is applied."""

import re
from dataclasses import dataclass

from mgca.config.settings import Decoding, Task


def slugify(name: str) -> str:
    """Make a row's name safe to use in a file name."""
    return re.sub(r"[^\w.+-]+|^\.+", "_", name)[:80]


@dataclass(frozen=True)
class Setup:
    """A trained model, a task and the decoding settings, which together determine a result."""

    group: str
    model: str
    task: Task
    decoding: Decoding


@dataclass(frozen=True)
class Row:
    name: str
    setup: Setup
    n_coarse: int | None = None  # This is set only if the row itself overrides it.
    n_neg: int | None = None  # This is set only if the row's model overrides it.
    against: str | None = None  # The row is compared with this one, or else with its task's main result.

    def why_not_applicable(self, base: int, novel: int) -> str | None:
        """Return why the row cannot apply to splits with these numbers of classes, or None if it can."""
        if self.setup.task == "zs" and not novel:
            return "no novel class"
        if self.setup.task == "zs" and int(self.n_coarse or 0) > novel:
            return f"too few novel classes ({novel})"
        if self.setup.decoding.decoder in ("whole_video", "plain_windows") and base + novel == 1:
            return "only one class"
        return f"too few base classes ({base})" if int(self.n_neg or 0) >= base else None

    @property
    def slug(self) -> str:
        return slugify(self.name)


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    compare: str  # Open-vocabulary rows are compared by this measure.
    rows: tuple[Row, ...]
