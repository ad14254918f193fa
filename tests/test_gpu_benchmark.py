"""The command for a GPU, at a tiny size on the CPU."""

import sys

import pytest
import torch
from builders import params

from benchmarks import gpu, plain, thumos, timing, workloads
from mgca.errors import InputError


def test_it_writes_every_row_and_fails_if_the_tests_do(monkeypatch, tmp_path):
    tiny = {"dataset": "thumos14", "device": "cpu", "workers": 2, "defaults.schedule.epochs": 1}
    tiny = params(tiny | {"defaults.network.width": 8, "defaults.network.levels": 2})
    for module, values in {
        workloads: {
            "PARAMS": tiny,
            "MODEL": tiny.models["main"]["zs"],
            "TEST_LENGTHS": [70],
            "TRAINING_BATCHES": [(70, 90)],
        },
        thumos: {"VIDEOS_A_CLASS": 1, "CLASSES": 8, "_FEW_EPOCHS": 2},
        plain: {"PADDED_STEPS": 96},
        timing: {"_ROUNDS": 1},
        gpu: {"find_devices": lambda _: ["cpu"], "frames_a_second": lambda _: {"from video": 12}},
        torch.cuda: {"get_device_name": lambda _: "Toy"},
    }.items():
        for name, value in values.items():
            monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(gpu, "_TABLE", tmp_path / "gpu.md")
    monkeypatch.setattr(gpu, "_TESTS", [sys.executable, "-c", "exit(1)"])
    assert gpu.main() == 1
    table = (tmp_path / "gpu.md").read_text(encoding="utf-8")
    for row in ("**fail**", "step, fp32", "video, fp32", "2 whole trainings", "100 detectors", "12 frames"):
        assert row in table


def test_weights_that_cannot_be_fetched_cost_only_their_rows(monkeypatch, tmp_path, capsys):
    def rows(_):
        yield "a step", "9 ms", ""
        raise InputError("CLIP cannot be loaded")

    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Toy")
    passing = [sys.executable, "-c", ""]
    given = {"find_devices": lambda _: ["cpu"], "rows": rows, "_TABLE": tmp_path / "t", "_TESTS": passing}
    for name, value in given.items():
        monkeypatch.setattr(gpu, name, value)
    with pytest.raises(SystemExit, match="error: CLIP cannot be loaded"):
        gpu.main()
    assert "| a step | 9 ms |" in capsys.readouterr().out


def test_a_projected_training_starts_once():
    assert thumos._projected(lambda epochs: 20 + 3 * epochs, 35) == 125


def test_both_sides_multiply_in_one_precision():
    seen = set()

    def workload(*_):
        return lambda: seen.add((torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32))

    timing.against_plain(workload, 1, "cpu")
    assert seen == {(True, True)}
    assert not torch.backends.cuda.matmul.allow_tf32
