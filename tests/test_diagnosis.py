import numpy as np
from builders import segments

from mgca.decoding.paper import Route
from mgca.model.proposals import Proposals
from mgca.report.error_analysis import OUTCOMES, ROUTES, instance_routes, miss_rates, outcomes, within_budget

TRUTH = segments((0, 0, 0, 10), (0, 1, 20, 30))


def test_each_kind_of_false_positive_by_hand():
    found = segments(
        *[(0, 0, *bounds) for bounds in [(0, 10), (1, 10), (20, 29), (0, 2), (20, 22), (9.5, 15)]],
        (1, 0, 0, 10),
    )
    assert [OUTCOMES[index] for index in outcomes(TRUTH, found, [0.5])[0]] == [*OUTCOMES, "background"]


def test_the_kind_depends_on_the_threshold():
    assert outcomes(TRUTH, segments((0, 0, 0, 6)), [0.5, 0.7]).tolist() == [
        [0],
        [OUTCOMES.index("localization")],
    ]


def test_a_segment_with_two_labels_is_judged_by_the_predicted_one():
    truth = segments((0, 0, 0, 10), (0, 1, 0, 10))
    assert outcomes(truth, segments((0, 0, 0, 3), (0, 1, 0, 3)), [0.5]).tolist() == [[3, 3]]


def test_the_budget_is_a_multiple_of_the_instances_of_each_class():
    found = segments(*[(0, label, 0, 1) for label in (0, 0, 0, 1, 2)])
    assert within_budget(TRUTH, found, 2).tolist() == [True, True, False, True, False]


def test_misses_are_a_share_of_the_thresholds():
    assert miss_rates(TRUTH, segments((0, 0, 0, 6)), [0.3, 0.5, 0.7, 0.9]).tolist() == [0.5, 1]


def test_an_instance_follows_its_most_confident_covering_proposal():
    start, end, actionness = np.array([(0, 10, 0.2), (0, 6, 0.6), (0, 4, 0.9), (20, 23, 0.9)]).T
    none = np.zeros((4, 0))
    proposals = Proposals(np.zeros(4, dtype=int), start, end, actionness, none, none, none)
    routes = np.array([Route.BASE, Route.NOVEL, Route.DROPPED, Route.BASE])
    assert [ROUTES[index] for index in instance_routes(TRUTH, proposals, routes)] == [
        "routed as novel",
        "no proposal",
    ]
