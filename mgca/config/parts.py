"""Loads a researcher's own backbone, head, encoder or decoder, named in params.yaml by its import path."""

import inspect
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from mgca.errors import InputError


class Part(BaseModel):
    """`use` names a class or a function, which gets the other keys as keyword arguments."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)
    use: Annotated[str, Field(pattern=r"^[^\W\d]\w*(\.\w+)+$")]

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_path(cls, value: object) -> object:
        return {"use": value} if isinstance(value, str) else value

    @property
    def keys(self) -> dict[str, Any]:
        return self.model_extra or {}

    def load(self) -> Callable[..., Any]:
        """Import the part from an installed package or from the current folder, and bind its keys."""
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            target = resolve_name(":".join(self.use.rsplit(".", 1)))
            inspect.signature(target).bind_partial(**self.keys)
        except (ImportError, AttributeError, TypeError) as error:
            raise InputError(f"{self.use} cannot be used ({error}). Correct its path or its keys.") from None
        return partial(target, **self.keys)


def one_of(*names: str, part_type: type[Part] = Part) -> BeforeValidator:
    """Return a validator that accepts one of the built-in `names`, or a part."""

    def validate(value: object) -> object:
        if value in names:
            return value
        if isinstance(value, dict | Part) or "." in str(value):
            return part_type.model_validate(value)
        raise ValueError(f"give {', '.join(names)} or an import path")

    return BeforeValidator(validate)


def find_parts(settings: object) -> Iterator[Part]:
    """Yield every part that `settings` names, at any depth."""
    if isinstance(settings, Part):
        yield settings
    elif isinstance(settings, BaseModel | dict):
        yield from find_parts(list(dict(settings).values()))
    elif isinstance(settings, list | tuple):
        for value in settings:
            yield from find_parts(value)
