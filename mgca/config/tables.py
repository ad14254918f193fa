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

    @property
    def slug(self) -> str:
        return slug_of(self.name)


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    compare: str  # the measure that sums up an open-vocabulary row
    rows: tuple[Row, ...]
