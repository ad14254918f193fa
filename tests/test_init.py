"""`mgca init`. The pipeline's tests all run in projects that it lays out."""

import os
import subprocess
import sys
import zipfile

import pytest
from builders import ROOT
from hatchling.builders.wheel import WheelBuilder
from project import Project

from mgca.cli.main import main
from mgca.config.shipped import SHIPPED_PARAMS


def committed(folder):
    names = Project(folder).run("git", "ls-files").splitlines()
    return {name: (folder / name).read_bytes() for name in names}


def test_a_wheel_lays_out_the_same_project_as_a_checkout(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    code = "import mgca.cli.main as m; assert '/site/mgca' in m.__file__; m.main(['init', 'from wheel'])"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    main(["init", str(tmp_path / "from checkout")])
    files = committed(tmp_path / "from wheel")
    assert files == committed(tmp_path / "from checkout")
    assert files["params.yaml"] == SHIPPED_PARAMS.read_bytes()
    for name in (
        "dvc.yaml",
        ".dvc/config",
        "stages/charts/rows.json",
        "mgca/report/page.html",
    ):
        assert files[name] == (ROOT / name).read_bytes()


def test_an_experiment_in_a_clone_changes_neither_a_new_project_nor_mgca_train(tmp_path):
    clone = Project.create(tmp_path / "clone", {"dataset": "thumos14", "lambda_base": 0.6})
    code = (
        "from mgca.cli.main import main; main(['init', '../new']); "
        "from mgca.config.shipped import load_folder_params, shipped_root; "
        "declared = load_folder_params(None).declared; "
        "print(shipped_root().name, declared.dataset, declared.lambda_base)"
    )
    assert clone.run("python", "-c", code).endswith("clone custom 0.5\n")
    assert "\nlambda_base: 0.5 " in (tmp_path / "new/params.yaml").read_text(encoding="utf-8")


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    with pytest.raises(SystemExit, match=r"already holds params\.yaml"):
        main(["init", str(tmp_path)])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
