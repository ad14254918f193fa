"""The input of every decoder: the proposals and features of some videos, and the classes' text features."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from mgca.features.streams import Stream
from mgca.features.text import ClassTexts
from mgca.io.storage import Arrays
from mgca.model.probe import Probe
from mgca.model.proposals import Proposals

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Evidence:
    """`proposals.video` indexes `images` and `durations`. Labels are indices into `texts.classes`."""

    proposals: Proposals
    images: Sequence[Stream]
    durations: np.ndarray
    texts: ClassTexts
    projection: Arrays  # These are the weights of φ_proj.
    base: np.ndarray  # This gives the label of each of the classifier's outputs.
    probe: Probe | None = None
    memo: dict[Hashable, Any] = field(default_factory=dict, init=False)


def shared(function: Function) -> Function:
    """Cache `function(evidence, *arguments)` on the evidence, so that all the rows of a table share it."""

    @wraps(function)
    def cached(evidence: Evidence, *arguments: Hashable) -> Any:
        key = (function, *arguments)
        if key not in evidence.memo:
            evidence.memo[key] = function(evidence, *arguments)
        return evidence.memo[key]

    return cast(Function, cached)
