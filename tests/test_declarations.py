"""dvc.yaml against the code: a stage must rerun for the code that it uses, and for no other."""

import pytest
import yaml
from imports import ROOT, files_used_by, has_code

from mgca import inference
from mgca.features import keys
from mgca.training import lesson

STAGES = yaml.safe_load((ROOT / "dvc.yaml").read_text(encoding="utf-8"))["stages"]


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_declares_exactly_the_code_that_it_imports(name):
    stage = STAGES[name].get("do", STAGES[name])
    paths = [ROOT / dep for dep in stage["deps"] if dep.startswith(("mgca/", "stages/"))]
    assert all(path.exists() for path in paths)
    files = [file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])]
    declared = {
        file.relative_to(ROOT).as_posix() for file in files if file.suffix == ".py" and has_code(file)
    }
    assert declared == files_used_by(stage["cmd"].split()[2])


# These read, write or check. What they hand to a job is in its key as data.
PLUMBING = (
    "mgca/config/",
    "mgca/data/",
    "mgca/jobs/",
    "mgca/features/tokens.py",
    "mgca/features/keys.py",
    "mgca/features/containers.py",
)
PLUMBING += tuple(f"mgca/{name}.py" for name in ("errors", "files", "limits", "progress", "storage"))


@pytest.mark.parametrize(
    ("module", "keyed_by", "unused"),
    [
        ("training.detector", lesson._CODE, {"features/text.py"}),
        ("training.projection", lesson._CODE, {"features/text.py"}),
        ("inference", inference._CODE, {"features/text.py"}),
        (
            "features.encoding",
            keys._ENCODING,
            {"features/store.py", "features/streams.py", "features/text.py"},
        ),
    ],
)
def test_a_stored_job_is_keyed_by_all_the_code_that_shapes_it(module, keyed_by, unused):
    used = {
        file.removeprefix("mgca/")
        for file in files_used_by(f"mgca.{module}")
        if not file.startswith(PLUMBING)
    }
    assert {file for file in used if not file.startswith(keyed_by)} == unused


def test_dvc_reports_to_no_one():
    config = (ROOT / ".dvc" / "config").read_text()
    assert "analytics = false" in config
    assert "check_update = false" in config
