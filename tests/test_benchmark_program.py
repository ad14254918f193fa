import numpy as np
import pytest
from builders import segments

from benchmarks.__main__ import main
from benchmarks.scorer import fit, mean_ap
from benchmarks.scorer_data import Table


def test_a_tiny_row_is_timed(capsys):
    main(["--rows", "score", "--scale", "0.01", "--rounds", "1"])
    title, *figures = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert title == "score × 0.01"
    assert len(figures) == 3
    assert all(float(figure) > 0 for figure in figures)


def test_the_scorer_s_fit_recovers_a_known_model():
    """Separate spans are instances with log-odds of name - 2 × rest - 1. `phases` is noise."""
    rng, count = np.random.default_rng(0), 3000
    features = dict(zip(("name", "rest", "phases"), rng.normal(size=(3, count)).astype("f4"), strict=True))
    is_true = rng.logistic(size=count) < features["name"] - 2 * features["rest"] - 1
    spans = segments(*((0, at % 3, 100 * at, 100 * at + 2) for at in range(count)))
    table = Table("falls", "name alone", spans[is_true], spans, features)
    fitted = fit([table])
    found = [*map(fitted.weights.get, features), fitted.biases["name alone"]]
    assert found == pytest.approx([1, -2, 0, -1 + np.log(1.4)], abs=0.25)  # A miss costs 1.4.
    assert mean_ap(table, fitted) > mean_ap(table, fitted._replace(weights={"name": 1})) + 20
