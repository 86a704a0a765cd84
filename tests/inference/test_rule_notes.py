"""A printed result names each rule that moved a limit, and no other."""

import pickle

import numpy as np
import pins
import pytest
from support import normal, quietly

import fastboot as fb
from fastboot._inference.default import NOTES


def named_rules(result):
    lines = str(result).splitlines()
    return [
        name for name, note in NOTES.items() if any(line.endswith(f"{note}.") for line in lines)
    ]


EXPECTED = {
    "no rule": [],
    "few rows": ["few units", "long side"],
    "few rows, heavy tail": ["beyond the replicates", "long side"],
    "range of a spread": ["few units", "long side"],
    "range of a correlation": ["few units", "long side"],
    "no events": ["no events"],
    "no events in one arm": ["no events"],
    "ratio to no events": ["infinite estimate"],
    "quantile beyond the data": ["quantile beyond the data"],
    "replicates on one side": ["replicates on one side"],
    "a large cluster": ["large clusters", "few units", "long side", "bias"],
}
# Where an expression shows more than calls do.
COMPILED = EXPECTED | {
    "range of a spread": ["few units", "long side", "bounds"],
    "range of a correlation": ["few units", "long side", "bounds"],
    "no events in one arm": ["few events", "no events"],
    "ratio to no events": ["few events", "infinite replicates"],
}


@pytest.mark.parametrize("engine", ["compiled", "called"])
@pytest.mark.parametrize("case", EXPECTED)
def test_the_rules_of_a_bootstrap(case, engine):
    with quietly():
        result = pins.CALLS[f"default: {case}, {engine}"]()
    expected = (COMPILED if engine == "compiled" else EXPECTED)[case]
    assert named_rules(result) == named_rules(pickle.loads(pickle.dumps(result))) == expected


@pytest.mark.parametrize(
    ("case", "rule"),
    [
        ("a rare level", "high leverage"),
        ("importance near zero", "near zero"),
        ("denominator near zero, compiled", "denominator near zero"),
    ],
)
def test_further_rules(case, rule):
    with quietly():
        assert rule in named_rules(pins.CALLS[f"default: {case}"]())


def test_infinite_limits_that_no_rule_made_have_a_reason_too():
    x, y = normal(2, 40)
    with quietly():
        ratio = fb.bootstrap((x**2, np.arange(40) < 2), fb.stat.mean_ratio, method="BCa", rng=0)
        wild = fb.regression(x, y, scheme=fb.Wild("rademacher", np.arange(40) % 3), rng=0)
    assert ratio.confidence_interval.high == wild.confidence_interval.high[1] == np.inf
    assert named_rules(ratio) == ["infinite replicates"]
    assert named_rules(wild) == ["nothing rejected"]


def test_a_note_names_its_entries_and_goes_with_them():
    x = np.r_[normal(30), np.zeros(30)]
    result = fb.bootstrap(x, np.mean, by=np.repeat(["some", "<none>"], 30), rng=0)
    assert "No events (<none>): " in str(result)
    assert "No events (&lt;none&gt;): " in result._repr_html_()
    assert "No events: " in str(result["<none>"])
    assert named_rules(result["some"]) == []


def test_a_rule_that_moved_only_the_side_that_is_not_shown_is_not_named():
    far = {"data": normal(50), "statistic": fb.stat.quantile(0.99), "rng": 0}
    assert named_rules(fb.bootstrap(**far, alternative="less")) == ["quantile beyond the data"]
    assert named_rules(fb.bootstrap(**far, alternative="greater")) == ["bias"]


def test_an_infinite_limit_has_only_its_own_reason():
    assert named_rules(fb.bootstrap([1, 2, 4, 7, 11], np.median, rng=0)) == [
        "quantile beyond the data"
    ]


def test_a_named_method_has_no_rules():
    assert named_rules(fb.bootstrap(normal(4), np.mean, method="BCa", rng=0)) == []
