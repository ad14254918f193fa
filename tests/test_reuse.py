"""An edit that cannot change a result reuses it, and one that can does not."""

import os
import shutil
from dataclasses import dataclass

import pytest
from builders import ROOT, decoding, params

from mgca.cli.main import main
from mgca.decoding.decode import reset_unused_settings
from mgca.errors import InputError
from mgca.features.encoding import video_inputs
from mgca.io.storage import ARRAY
from mgca.run import code_hash
from mgca.run.code_hash import code_digest, forget_code
from mgca.run.job import ThisProcess
from mgca.run.reuse import Store, build, key_of, key_of_recipe

FILES = {
    "toy/__init__.py": "",
    "toy/job.py": '''"""About."""
import numpy as np
from toy import tables
from toy.deep.inner import scaled
from .star import *
import toy.patching

LIMIT = 3
OTHER = 4


class Base:
    def size(self):
        return 10


class Job(Base):
    def run(self, x):
        """Runs."""
        from toy.late import late

        if x < 0:
            raise ValueError("negative")
        return np.minimum(scaled(x), LIMIT) + late() + tables.ONE + starred(), "page.html"


def unrelated():
    return OTHER
''',
    "toy/deep/__init__.py": "",
    "toy/deep/inner.py": "SIZES = {}\nSIZES['a'] = 2\ndef scaled(x): return x * SIZES\ndef z(): return 5",
    "toy/late.py": "def late(): return 6",
    "toy/tables.py": "ONE = 1",
    "toy/star.py": "def starred(): return 7",
    "toy/patching.py": "import numpy\nnumpy.seterr('warn')\ndef idle(): return 8",
    "toy/page.html": "<p>",
    "toy/apart.py": "APART = 9",
}


@pytest.fixture(autouse=True)
def fresh_code(tmp_path, monkeypatch):
    monkeypatch.setenv("MGCA_CACHE", str(tmp_path / "cache"))
    forget_code()
    yield
    forget_code()


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    forget_code()


@pytest.mark.parametrize(
    ("file", "old", "new", "matters"),
    [
        ("job.py", "LIMIT = 3", "LIMIT = (  # a comment\n    3\n)", False),
        ("job.py", "About.", "More.", False),
        ("job.py", '        """Runs."""\n', "", False),
        ("job.py", '"negative"', 'f"{x} is below zero"', False),
        ("job.py", '"page.html"', "'page.html'", False),
        ("job.py", "OTHER = 4", "OTHER = 5\nimport json\ndef new(): pass", False),
        ("deep/inner.py", "return 5", "return 0", False),
        ("patching.py", "return 8", "return 0", False),
        ("apart.py", "9", "0", False),
        ("job.py", "LIMIT = 3", "LIMIT = 3.0", True),
        ("job.py", "x < 0", "x <= 0", True),
        ("job.py", "return 10", "return 11", True),
        ("job.py", "numpy as np", "cupy as np", True),
        ("job.py", "OTHER = 4", "LIMIT += 1", True),
        ("job.py", "OTHER = 4", "Job.size = len", True),
        ("job.py", "def unrelated", "@register\ndef unrelated", True),
        ("job.py", "OTHER = 4", "_ = np.seterr('raise')", True),
        ("deep/inner.py", "x * ", "x + ", True),
        ("deep/inner.py", "= 2", "= 3", True),
        ("deep/__init__.py", "", "print()", True),
        ("late.py", "6", "0", True),
        ("tables.py", "1", "0", True),
        ("star.py", "7", "0", True),
        ("patching.py", "warn", "raise", True),
        ("page.html", "p", "b", True),
    ],
)
def test_only_an_edit_to_reachable_code_changes_its_hash(file, old, new, matters, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(text)
    before = code_digest("toy.job.Job")
    edit(tmp_path / "toy" / file, old, new)
    assert (code_digest("toy.job.Job") != before) == matters


def test_a_later_process_takes_the_hash_from_the_cache_and_survives_a_damaged_one(tmp_path, monkeypatch):
    path = "mgca.run.job.Worker"
    first = code_digest(path)
    [file] = (tmp_path / "cache").iterdir()
    file.write_text("{")
    forget_code()
    assert code_digest(path) == first
    forget_code()
    monkeypatch.setattr(code_hash, "_compute_hash", None)
    assert code_digest(path) == first


def job_keys():
    return {
        "render": code_digest("mgca.data.demo.Rendering"),
        "extract": key_of(video_inputs("", 1, params().features.clip)),
        "train": code_digest("mgca.training.detector.DetectorTraining"),
        "project": code_digest("mgca.training.projection.ProjectionTraining"),
        "infer": code_digest("mgca.training.inference.Inference"),
        "decode": code_digest("mgca.scoring.evaluator.Evaluator"),
    }


@pytest.mark.parametrize(
    ("file", "old", "new", "redone"),
    [
        ("io/video.py", "\n\n\ndef ", "\n\n\n# A comment.\ndef ", set()),
        ("io/storage.py", '"model", ', '"model", 1 + ', set()),
        ("features/encoders/xclip.py", "0.485", "0.5", set()),
        ("features/encoders/torch_clip.py", "_TEXT_BATCH_SIZE = 64", "_TEXT_BATCH_SIZE = 8", set()),
        ("features/encoders/clip_graph.py", "_CLIP_SIGMAS = 4", "_CLIP_SIGMAS = 3", {"extract"}),
        ("features/encoding.py", "BICUBIC", "NEAREST", {"extract"}),
        ("io/video.py", "_EPSILON = 1e-6", "_EPSILON = 1", {"extract"}),
        ("data/demo.py", "_DRIFT = 16", "_DRIFT = 8", {"render"}),
        ("model/mgca_net.py", "gamma=2", "gamma=1", {"train"}),
        ("model/mgca_net.py", "width // 2", "width // 4", {"project"}),
        ("model/actionformer.py", "nn.GELU", "nn.ReLU", {"train", "infer"}),
        ("training/trainer.py", "NORM = 1.0", "NORM = 2.0", {"train", "project"}),
        ("decoding/paper.py", "// 8", "// 4", {"decode"}),
    ],
)
def test_an_edit_to_mgca_redoes_just_its_jobs(file, old, new, redone, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "mgca", tmp_path / "mgca", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(code_hash, "_LIBRARY", tmp_path)
    before = job_keys()
    edit(tmp_path / "mgca" / file, old, new)
    assert {job for job, key in job_keys().items() if key != before[job]} == redone


@dataclass(frozen=True)
class Square:
    number: int
    ticks: int = 1

    def inputs(self):
        return self.number

    def make(self, target, worker):
        ARRAY.save(target, {}, value=self.number**2)


def squares(store, **numbers):
    outputs = {store.folder.parent / f"{name}.safetensors": Square(one) for name, one in numbers.items()}
    build(outputs, store, "squares", "job", lambda: ThisProcess("cpu"))


def test_equal_recipes_are_made_once_and_kept(tmp_path, capsys):
    store = Store(tmp_path / "store")
    squares(store, a=2, b=2)
    squares(store, c=2, d=3)
    (store.folder / f"{key_of_recipe(Square(3))}.safetensors").write_bytes(b"cut short")
    squares(store, c=2, d=3)
    assert capsys.readouterr().out == "squares: 1 to make, 1 reused\n" * 3
    assert [ARRAY.metadata(tmp_path / f"{name}.safetensors")["value"] for name in "abcd"] == [4, 4, 4, 9]


class ChangingInputs(Square):
    def inputs(self):
        return os.urandom(8).hex()  # as when a worker imports other code than its stage did


def test_nothing_is_stored_under_a_key_that_its_worker_disagrees_with(tmp_path):
    with pytest.raises(InputError, match="changed during this run"):
        build(
            {tmp_path / "a.safetensors": ChangingInputs(2)},
            Store(tmp_path),
            "squares",
            "job",
            lambda: ThisProcess("cpu"),
        )
    assert not list(tmp_path.glob("*.safetensors"))


def test_clean_frees_what_neither_the_last_run_nor_the_workspace_uses(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dvc.yaml").touch()
    store = Store(tmp_path / "work/toy/store")
    squares(store, a=1, b=2)
    squares(store, a=3)
    (store.folder.parent / "a.safetensors").unlink()  # as DVC does when the dataset changes

    def held():
        return sorted(ARRAY.metadata(file)["value"] for file in store.folder.glob("*.safetensors"))

    main(["clean", "--dry-run"])
    assert held() == [1, 4, 9]
    main(["clean"])
    assert held() == [4, 9]
    assert "work/toy/store" in capsys.readouterr().out


@pytest.mark.parametrize(("decoder", "matters"), [("paper", True), ("fusion", False), ("clip", False)])
def test_a_score_is_redone_only_for_a_threshold_that_its_decoder_names(decoder, matters):
    one, other = (reset_unused_settings(decoding(decoder=decoder, lambda_base=value)) for value in (0.4, 0.6))
    assert (one != other) == matters
