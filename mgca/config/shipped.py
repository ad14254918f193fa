"""The project's files that come with the package."""

from pathlib import Path

from mgca.config.params import Params

PACKED = "_project"
# A copy of params.yaml as it is released. Experiments rewrite a clone's own, so that one cannot serve.
SHIPPED_PARAMS = Path(__file__).with_name("shipped.yaml")


def shipped_root() -> Path:
    """In a wheel, or in a checkout."""
    library = Path(__file__).parent.parent
    return library / PACKED if (library / PACKED).is_dir() else library.parent


def params_for_a_folder(path: Path | None) -> Params:
    """By the file's own `dataset`, or by `custom` where that is the rendered demo."""
    params = Params.load(path := path or SHIPPED_PARAMS)
    return Params.load(path, "custom") if params.block.source == "rendered" else params
