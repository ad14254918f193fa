"""Handles the settings that were removed: six decoding switches, `decoder: open` and `look_swap`.

A params.yaml of 0.3.0 or 0.4.0 still runs as it was shipped. One that turns a retired setting on is refused.
"""

from collections.abc import Iterator
from typing import Any

from mgca.config.declarations import Declarations, Overrides
from mgca.errors import InputError

# Each retired key, and the value at which it had no effect.
RETIRED_KEYS = {
    "base_competes": False,
    "soft_routing": False,
    "proposal_scores": False,
    "projection": True,
    "clip_for_base": False,
    "logit_scale": 100,
    "look_swap": 0,
}
# The rows that those releases shipped in the table `improvements`.
_RETIRED_ROWS = (
    {"name": "base competes", "base_competes": True},
    {"name": "soft routing", "soft_routing": True},
    {"name": "by proposal", "proposal_scores": True},
    {"name": "no projection", "projection": False},
    {"name": "CLIP for base", "clip_for_base": True},
    {"name": "all switches", "logit_scale": 50}
    | dict.fromkeys(("base_competes", "soft_routing", "proposal_scores", "clip_for_base"), True),
)


def pop_retired_keys(settings: dict[str, Any]) -> list[str]:
    """Remove the retired keys from `settings`, and return the names of those that were turned on."""
    return [key for key, off in RETIRED_KEYS.items() if settings.pop(key, off) != off]


def _all_settings(declared: Declarations) -> Iterator[tuple[str, Overrides]]:
    """Yield every section, model and row, each with its location in the file."""
    for prefix, block in declared.blocks_by_place().items():
        yield f"{prefix}.decoding", block.decoding
        yield f"{prefix}.supervision", block.supervision
    yield "best", declared.best
    for group, models in declared.models.items():
        yield from ((f"models.{group}.{name}", model) for name, model in models.items())
    tables = {f"results.{name}": table.rows for name, table in declared.results}
    tables |= {f"tables.{name}": table.rows for name, table in declared.tables.items()}
    for name, rows in (tables | {"timelines": declared.timelines.rows}).items():
        yield from ((f"{name}, row {number}", row) for number, row in enumerate(rows, 1))


def remove_retired(declared: Declarations) -> dict[str, str]:
    """Remove the retired keys from `declared`, in place. Return {location: name} of the rows to skip."""
    skipped = {}
    for place, settings in _all_settings(declared):
        if place.startswith("tables.improvements,") and settings in _RETIRED_ROWS:
            skipped[place] = settings["name"]
        elif settings.get("decoder") == "open":
            raise InputError(f"{place}: `decoder: open` was removed. Set `decoder: fusion` in its place")
        elif turned_on := pop_retired_keys(settings):
            message = f"{place}: mgca no longer has {', '.join(turned_on)}. Delete that setting"
            if turned_on != ["look_swap"]:
                message += ", and use `decoder: fusion`, which replaces the switches"
            raise InputError(message)
    if skipped and len(skipped) == len(declared.tables["improvements"].rows):
        raise InputError("tables.improvements: every row sets a switch that was removed. Delete the table")
    return skipped


def without_retired(declared: Declarations) -> Declarations:
    """Return a copy with no retired setting and no extra table, which is enough to open a stored detector."""
    declared = declared.model_copy(update={"tables": {}}, deep=True)
    for _, settings in _all_settings(declared):
        pop_retired_keys(settings)
        if settings.get("decoder") == "open":
            settings["decoder"] = "paper"
    return declared
