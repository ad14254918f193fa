"""Tables and their rows, with every override applied."""

import re
from dataclasses import dataclass

from mgca.config.settings import Decoding, Task


def slug_of(name: str) -> str:
    """A row's name as part of a file name."""
    return re.sub(r"[^\w.+-]+|^\.+", "_", name)[:80]


@dataclass(frozen=True)
class Setup:
    """All that decides a result: which trained model is read, for which task, and how it is decoded."""

    group: str
    model: str
    task: Task
    decoding: Decoding


@dataclass(frozen=True)
class Row:
    name: str
    setup: Setup
    n_coarse: int | None = None  # if the row itself asks for so many
    n_neg: int | None = None
    against: str | None = None  # the row that it is compared with, in place of its task's default

    def misfit(self, base: int, novel: int) -> str | None:
        """Why it cannot apply to splits with so many classes."""
        if self.setup.task == "zs" and not novel:
            return "no novel class"
        if self.setup.task == "zs" and int(self.n_coarse or 0) > novel:
            return f"too few novel classes ({novel})"
        if self.setup.decoding.decoder in ("whole_video", "plain_windows") and base + novel == 1:
            return "only one class"
        return f"too few base classes ({base})" if int(self.n_neg or 0) >= base else None

    @property
    def slug(self) -> str:
        return slug_of(self.name)


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    compare: str  # the measure that sums up an open-vocabulary row
    rows: tuple[Row, ...]
