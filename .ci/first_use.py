"""What a new user does first, with the installed package and in the current folder."""

import json
import subprocess
from pathlib import Path

import yaml

PROJECT = Path("project")
RENDERED = PROJECT / "work/demo/prepared"  # videos/ and annotations.csv, like a user's own folder
ACTIONS = {"cycling": "🚴", "swimming": "🏊", "weight lifting": "🏋️", "horse racing": "🏇"}
LEAST_MAP = 50  # random scores reach 17 on these videos, and a sound install about 90


def run(*command: object, folder: Path = Path()) -> str:
    print("$", *command, flush=True)
    done = subprocess.run(list(map(str, command)), cwd=folder, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


def change(file: Path, **values: object) -> None:
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_bytes()) | values, sort_keys=False))


def require_map(found: float) -> None:
    print(f"mAP {found:.1f}", flush=True)
    assert found > LEAST_MAP, f"The mAP should be above {LEAST_MAP}."


def detected_map(*options: object) -> float:
    run("mgca", "detect", *RENDERED.glob("videos/test_*"), "--min-score", 0, "-o", "found.csv", *options)
    scores = run("mgca", "score", RENDERED / "annotations.csv", "found.csv", "--subset", "test", "--json")
    return json.loads(scores)["mAP"]


run("mgca", "init", PROJECT)
change(PROJECT / "data/demo/recipe.yaml", train_videos=8, test_videos=4, actions=ACTIONS)
change(PROJECT / "params.yaml", splits=[0], ratios=[75])
assert "Report: plots/demo/report.html" in run("dvc", "repro", folder=PROJECT)
best = json.loads((PROJECT / "metrics/demo/improvements/75_best.json").read_text())
require_map(best["mAP_all"])
assert "75_best.json" in run("dvc", "metrics", "show", folder=PROJECT)

require_map(detected_map("--classes", *ACTIONS))

run("mgca", "train", RENDERED, "-o", "model.safetensors")
require_map(detected_map("--model", "model.safetensors"))
