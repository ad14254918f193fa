"""Collect errors and warnings, so that one pass over the input can report all of its problems."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from mgca.errors import InputError


def sorted_naturally(texts: Iterable[str]) -> list[str]:
    """Sort without duplicates, and compare numbers by value, so that line 9 comes before line 10."""
    return sorted(set(texts), key=lambda text: re.sub(r"\d+", lambda digits: digits[0].zfill(12), text))


def first_few(texts: Iterable[str], limit: int = 20) -> list[str]:
    """Return the first `limit` texts in natural order, followed by a count of the rest."""
    ordered = sorted_naturally(texts)
    return ordered if len(ordered) <= limit else [*ordered[:limit], f"... and {len(ordered) - limit} more."]


@dataclass
class Findings:
    """An error stops a run. A warning says what was left out or adjusted."""

    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Record an InputError that the block raises, and continue after the block."""
        try:
            yield
        except InputError as error:
            self.errors.append(str(error))

    def stop_on_errors(self) -> None:
        if self.errors:
            raise InputError("\n".join(first_few(self.errors)))
