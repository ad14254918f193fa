"""Finds the project files that are installed with the package, and the params for `mgca train`."""

from pathlib import Path

from mgca.config.params import Params

PACKED = "_project"  # A wheel holds the project's files in this subfolder of the package.
# This is a copy of the released params.yaml. A clone's own file cannot serve, since experiments rewrite it.
SHIPPED_PARAMS = Path(__file__).with_name("shipped.yaml")


def shipped_root() -> Path:
    """Return the folder that holds dvc.yaml and stages/, whether mgca is a wheel or a checkout."""
    package = Path(__file__).parent.parent
    return package / PACKED if (package / PACKED).is_dir() else package.parent


def load_folder_params(path: Path | None) -> Params:
    """Load the params for training on a user's folder. If they select the demo, use `custom` instead."""
    path = path or SHIPPED_PARAMS
    params = Params.load(path)
    params.report_skipped_rows()
    return Params.load(path, "custom") if params.block.source == "rendered" else params
