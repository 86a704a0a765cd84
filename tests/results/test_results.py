import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import OneAtATime

import fastboot as fb


def test_results_are_immutable(rng):
    result = fb.bootstrap((rng.normal(size=(9, 2)),), np.mean, rng=0)
    for name in ("statistic", "confidence_interval", "method"):
        with pytest.raises(AttributeError):
            setattr(result, name, 0)
    for values in (result.bootstrap_distribution, result.confidence_interval.low, result.bias):
        with pytest.raises(ValueError, match="read-only"):
            values[0] = 0


@pytest.mark.parametrize("procedure", [fb.bootstrap, fb.jackknife])
def test_results_pickle_without_their_statistic(procedure, rng):
    result = procedure(rng.normal(size=9), OneAtATime(lambda x: x[:5].mean()))
    copy = pickle.loads(pickle.dumps(result))
    assert repr(copy) == repr(result)
    assert "Engine: python, since" in repr(result)


def test_table_shows_enough_digits_to_tell_the_limits_apart(rng):
    result = fb.bootstrap(1e9 + rng.normal(size=20), np.mean, rng=0)
    _, *shown = repr(result).splitlines()[2].split()
    exact = [result.statistic, *result.confidence_interval]
    np.testing.assert_allclose(np.array(shown[:3], float), exact, rtol=0, atol=0.01)


def test_many_columns_print_briefly_but_are_all_in_the_frame(rng):
    result = fb.bootstrap((rng.normal(size=(9, 500)),), np.mean, n_resamples=99, rng=0)
    assert len(repr(result).splitlines()) < 30
    np.testing.assert_array_equal(result.to_frame()["low"], result.confidence_interval.low)


def test_labels_stay_text_in_html(rng):
    frame = pd.DataFrame({"<script>": rng.normal(size=9)})
    page = fb.bootstrap(frame, np.mean, rng=0)._repr_html_()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


def test_a_distribution_with_a_parameter_for_each_row_prints():
    scheme = fb.Parametric(stats.poisson(np.linspace(2, 4, 30)))
    assert "poisson(...)" in repr(fb.bootstrap(np.arange(30) % 6, np.mean, scheme=scheme, rng=0))


def test_bad_replicates_are_not_sent_to_another_method():
    with pytest.warns(RuntimeWarning, match="do not surround") as caught:
        fb.bootstrap(np.arange(30), lambda x: len(set(x)), n_resamples=99, rng=0)
    assert "percentile" not in str(caught[0].message)
