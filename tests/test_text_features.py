import numpy as np
from numpy.testing import assert_allclose

from mgca.config.declarations import Templates
from mgca.features.prompts import Prompts


def test_text_features_by_hand():
    directions = {
        "A pour": [3, 4],
        "B pour": [10, 0],
        "B pouring liquid into a glass": [0, 1],
        "B mine": [0, -1],
    }
    wording = Prompts.of(
        {"Pour": "", "Clap": "mine.", "unlisted": ""},
        Templates(single="A {}", fused=("A {}", "B {}")),
        {"Pour": "pouring liquid into a glass"},
    )
    texts = wording.encoded("toy", lambda all: np.array([directions.get(one, [0, 2]) for one in all], "f4"))
    fused = np.array([0.6 + 1, 0.8]) / np.hypot(1.6, 0.8)
    described = fused + np.array([0, 1])
    assert_allclose(texts.single[0], [0.6, 0.8])
    assert_allclose(texts.fused[0], fused, rtol=1e-6)
    assert_allclose(texts.described[0], described / np.linalg.norm(described), rtol=1e-6)
    # A class with no gloss is read by its description, or else by its name.
    assert wording.sentences["glossed"][1:] == [["A mine", "B mine"], ["A unlisted", "B unlisted"]]
