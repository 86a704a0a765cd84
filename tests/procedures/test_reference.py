"""Agreement with values computed in R on published data."""

import numpy as np
import pytest
from scipy.special import ndtri
from support import assert_near_simulated, both_engines, case, table

import fastboot as fb

METHODS = {
    "normal": "normal_biascorrected",
    "basic": "basic",
    "percentile": "percentile",
    "BCa": "bca_jack",
    "studentized": "student_delta",
}


def groups(name, value, by, *levels):
    frame = table(name)
    return [frame[value][frame[by] == level] for level in levels]


# The data, the statistic, whether it is paired, and the step between its possible values.
STUDIES = {
    "law_corr": lambda: ([table("law").LSAT, table("law").GPA], fb.stat.pearson, True, 0),
    "aircondit_mean": lambda: ([table("aircondit").hours], np.mean, False, 1 / 12),
    "city_ratio": lambda: ([table("city").x, table("city").u], fb.stat.mean_ratio, True, 0),
    "mouse_diff": lambda: (
        groups("mouse", "days", "group", "treatment", "control"),
        fb.stat.mean_difference,
        False,
        1 / 63,
    ),
    "bumpus_diff": lambda: (
        groups("bumpus", "humerus", "status", "survived", "perished"),
        fb.stat.mean_difference,
        False,
        1e-3 / 840,
    ),
    "aspirin_ratio": lambda: (
        [np.arange(11_037) < 119, np.arange(11_034) < 98],
        fb.stat.mean_ratio,
        False,
        0,
    ),
}


@both_engines
@pytest.mark.parametrize("study", list(STUDIES)[:5])
def test_point_values(study, engine):
    data, statistic, paired, _ = STUDIES[study]()
    expected = case(f"{study}.point")["values"]
    jackknife = fb.jackknife(data, engine(statistic), paired=paired)
    drawn = fb.bootstrap(data, engine(statistic), paired=paired, rng=0)._run.replicates
    assert jackknife.statistic == pytest.approx(expected["estimate"], rel=1e-10)
    assert jackknife.standard_error == pytest.approx(expected["se_jack"], rel=1e-10)
    assert drawn.facts.acceleration == pytest.approx(expected["a_jack"], rel=1e-8)


@pytest.mark.parametrize("study", list(STUDIES)[:3])
def test_jackknife(study):
    data, statistic, paired, _ = STUDIES[study]()
    expected = case(f"{study}.jackknife")["values"]
    result = fb.jackknife(data, statistic, paired=paired)
    np.testing.assert_allclose(result.values, expected["leave_one_out"], rtol=1e-10)
    assert result.bias == pytest.approx(expected["bias"], abs=1e-10)
    assert result.standard_error == pytest.approx(expected["se"], rel=1e-10)


@pytest.mark.filterwarnings("ignore:.*replicates are undefined")
@pytest.mark.parametrize("study", STUDIES)
def test_bootstrap(study):
    data, statistic, paired, step = STUDIES[study]()
    simulated, n = case(f"{study}.boot"), 200_000
    exact = case("aspirin_ratio.exact" if study == "aspirin_ratio" else f"{study}.point")["values"]
    result = fb.bootstrap(
        data, statistic, paired=paired, method="studentized", n_resamples=n, rng=0
    )
    assert result.statistic == pytest.approx(exact["estimate"], rel=1e-10)
    assert result._run.replicates.observed_se == pytest.approx(exact["se_delta"], rel=1e-6)
    assert_near_simulated(result.standard_error, simulated, "se", n)
    assert_near_simulated(result.bias, simulated, "bias", n)
    strictly_below = np.mean(result.bootstrap_distribution < result.statistic - 1e-12)
    assert_near_simulated(ndtri(strictly_below), simulated, "z0", n)
    for method, name in METHODS.items():
        if f"{name}_lo" in simulated["values"]:
            for limit, side in zip(result.interval(method=method), ("lo", "hi"), strict=True):
                assert_near_simulated(limit, simulated, f"{name}_{side}", n, step)


@pytest.mark.parametrize("score", ["score", "glu"])
def test_auc(score):
    pima = table("pima")
    labels = pima.diabetes == pima.diabetes.max()
    expected = case(f"pima_auc_{score}.delong")["values"]
    result = fb.jackknife((labels, pima[score]), fb.stat.auc, paired=True)
    assert result.statistic == pytest.approx(expected["auc"], rel=1e-10)
    assert result.standard_error == pytest.approx(expected["se"], rel=0.01)
