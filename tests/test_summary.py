import numpy as np
from pytest import approx

from mgca.data.splits import Split
from mgca.scoring.results import Scores

SPLITS = [
    Split(ratio=50, number=n, base=tuple(b), novel=tuple(v))
    for n, b, v in [(0, "ab", "cd"), (3, "ac", "bd"), (4, "bc", "ad")]
]


def scores(*by_split, task="ov"):
    """Each class has the given AP at tIoU 0.3, and half of it at 0.7. Class d has no test instance."""
    ap = [{name: np.array([x, x / 2]) for name, x in zip("abc", values, strict=True)} for values in by_split]
    return Scores(task, [0.3, 0.7], dict(zip(SPLITS, ap, strict=False)))


DEFAULT = scores((80, 40, 20), (80, 40, 60), (60, 40, 80))


def test_means_by_hand():
    measures = DEFAULT.measures(DEFAULT)
    novel = measures["mAP_novel"]
    assert (novel.mean, novel.std) == (30, 15)
    assert novel.by_split == {0: 15, 3: 30, 4: 45}
    assert novel.by_tiou == {"0.3": 40, "0.7": 20}
    assert measures["mAP_base"].by_class == {"a": 60, "b": 30, "c": 52.5}
    assert measures["mAP_all"].by_split[0] == 35  # a mean over classes, not of the two means


def test_the_difference_is_paired_by_split():
    # Novel mAP gains 3, 6 and 9: a standard error of 3 / √3, and Student's t for 2 degrees is 4.3027.
    novel = scores((80, 40, 24), (80, 48, 60), (72, 40, 80)).measures(DEFAULT)["mAP_novel"]
    assert (novel.diff, novel.ci95) == approx((6, 4.3027 * 3**0.5), abs=1e-3)


def test_one_split_has_no_spread():
    one = scores((80, 40, 20), task="zs")
    [(name, measure)] = one.measures(one).items()
    assert (name, measure.mean, measure.std, measure.ci95) == ("mAP", 15, None, None)
