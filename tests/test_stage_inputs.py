"""Which stages a change to params.yaml reruns, and which changes would do nothing."""

import pytest
import yaml
from builders import ROOT, params, raw_params

from mgca.run.reuse import key_of
from stages.support import experiments
from stages.support.inputs import stage_names, stage_settings

SHIPPED = raw_params()
SCORING = {"evaluate", "sweep", "diagnose", *(f"table@{name}" for name in SHIPPED["tables"])}
DECODING = {*SCORING, "timelines", "export"}
TRAIN, PROJECT, INFER = (
    {f"{stage}@{group}" for group in SHIPPED["models"]} for stage in ("train", "project", "infer")
)


def keys(changes):
    changed = params(changes)
    return {stage: key_of(stage_settings(stage, changed)) for stage in stage_names(changed)}


@pytest.mark.parametrize(
    ("changes", "stale"),
    [
        ({"lambda_retain": 0.6}, DECODING),
        ({"n_coarse": 3}, DECODING),
        ({"defaults.decoding.nms_sigma": 0.9}, DECODING),
        ({"defaults.scoring.tiou": [0.5]}, SCORING),
        ({"n_neg": 2}, {*PROJECT, "learn", "table@n_neg"}),
        ({"seed": 1}, {*TRAIN, *PROJECT, "learn"}),
        ({"defaults.schedule.weight_decay": 0}, {*TRAIN, *PROJECT, "learn"}),
        ({"defaults.network.drop_path": 0}, {*TRAIN, *INFER, "learn"}),
        ({"defaults.supervision.diou_weight": 2}, {*TRAIN, "learn"}),
        ({"models.ablation.aps_mean": {"diou_weight": 3}}, {"train@ablation"}),
        ({"best.nms_sigma": 0.9}, {"table@improvements", "export"}),
        ({"templates.single": "{}"}, {"text", "export"}),
        ({"defaults.features.clip.pretrained": "other"}, {"features", "text", "export"}),
        ({"defaults.features.frame": "centre"}, {"features", "export"}),
        ({"defaults.layout.skip_labels": ["golf"]}, {"prepare"}),
        ({"split_seed": 1}, {"prepare", "splits"}),
        ({"splits": [0]}, {"splits"}),
        ({"tables.n_coarse.rows": [{"n_coarse": 4}]}, {"table@n_coarse"}),
        ({"device": "cpu", "workers": 1, "cluster": "127.0.0.1:1", "datasets.custom.network": {}}, None),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_each_kind_of_param_outdates_just_its_stages(changes, stale):
    before = keys({})
    changed = {stage for stage, key in keys(changes).items() if key != before[stage]}
    assert changed == (set() if stale is None else {*stale, "report"})


def test_every_stage_depends_on_its_own_inputs_and_on_no_list_of_code():
    stages = yaml.safe_load((ROOT / "dvc.yaml").read_text(encoding="utf-8"))["stages"]
    assert stages.keys() == {"locate", *(stage.partition("@")[0] for stage in keys({}))}
    for name, stage in list(stages.items())[1:]:
        deps = stage.get("do", stage)["deps"]
        assert deps[0] == "work/${dataset}/inputs/" + name + "@${key}" * ("do" in stage)
        assert not [dep for dep in deps if dep.endswith(".py")]


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"defaults.network.width": 256}, "datasets.demo.network.width takes its place"),
        ({"defaults.features.clip.fps": 3}, "datasets.demo.features.clip.fps takes its place"),
        ({"datasets.custom.network.width": 8}, "Set dataset=custom"),
        ({"defaults.network.width": 256, "dataset": "thumos14"}, None),
        ({"defaults.network.drop_path": 0, "datasets.demo.network.width": 8}, None),
        ({"datasets.mine": SHIPPED["datasets"]["custom"]}, None),
    ],
)
def test_a_change_that_this_run_would_not_read_is_found(changes, advice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(experiments, "git", lambda *_: yaml.safe_dump(SHIPPED))
    (tmp_path / "params.yaml").write_text(yaml.safe_dump(now := raw_params(changes)))
    messages = experiments.ineffective_changes(now["dataset"])
    assert [advice in message for message in messages] == [True] * bool(advice)


def test_dvc_analytics_and_update_checks_are_off():
    config = (ROOT / ".dvc" / "config").read_text()
    assert "analytics = false" in config
    assert "check_update = false" in config
