"""`errors="undefined"` counts the resamples on which a function raises an error."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression
from support import OneAtATime, normal, quietly

import fastboot as fb

X = normal(20)
K = {"n_resamples": 200, "rng": 0}
MESSAGE = "LinAlgError: too large"


def fragile(x, axis=None):
    means = np.mean(x, axis=axis)
    x *= 0  # a function may change its arguments before it fails
    if np.any(means > X.mean() + 0.2):
        raise np.linalg.LinAlgError("too large\nand more")
    return means


def careful(x):
    return x.mean() if x.mean() <= X.mean() + 0.2 else np.nan


def simulated_test(f, **options):
    rvs = stats.norm(X.mean()).rvs
    return fb.monte_carlo_test(X, partial(rvs, random_state=0), f, n_resamples=200, **options)


JOBS = {
    "bootstrap": partial(fb.bootstrap, X, **K),
    "columns": partial(fb.bootstrap, (np.c_[X, X],), **K),
    "clusters": partial(fb.bootstrap, X, scheme=fb.Cluster(np.arange(20) % 7), **K),
    "parametric": partial(fb.bootstrap, X, scheme=fb.Parametric(stats.norm), **K),
    "permutation": partial(fb.permutation_test, X, permutation_type="samples", **K),
    "fitted null": partial(fb.bootstrap_test, X, null=fb.Parametric(stats.norm), **K),
    "monte carlo": simulated_test,
}


@pytest.mark.parametrize("function", [fragile, OneAtATime(fragile)], ids=["batches", "singly"])
@pytest.mark.parametrize("job", JOBS)
def test_an_error_is_the_same_as_returning_nan(job, function):
    with pytest.warns(RuntimeWarning, match="undefined"):
        result = JOBS[job](function, errors="undefined")
    with quietly():
        expected = JOBS[job](careful)
    name = "null_distribution" if hasattr(result, "exact") else "bootstrap_distribution"
    np.testing.assert_allclose(getattr(result, name), getattr(expected, name))
    assert np.all(result.n_undefined > 10)
    assert pickle.loads(pickle.dumps(result)).first_error == MESSAGE
    assert MESSAGE in str(result)
    assert expected.first_error is None

    with pytest.raises(np.linalg.LinAlgError) as error:
        JOBS[job](function)
    assert "`errors='undefined'`" in error.value.__notes__[0]


def test_an_error_on_the_data_always_ends_the_run():
    with pytest.raises(np.linalg.LinAlgError) as error:
        fb.bootstrap(X + 1, fragile, errors="undefined")
    assert not hasattr(error.value, "__notes__")
    with pytest.raises(ValueError, match="`errors` must be"):
        fb.bootstrap(X, np.mean, errors="ignore")


def test_a_compiled_function_that_raises():
    d = pd.DataFrame({"x": 1.0 * (np.arange(20) < 2), "y": X})

    def slope(d):
        design = np.column_stack([np.ones(len(d)), d.x])
        return np.linalg.solve(design.T @ design, design.T @ d.y.to_numpy())[1]

    with quietly():
        result = fb.bootstrap(d, slope, errors="undefined", **K)
    assert result.n_undefined == np.sum(np.min(list(fb.indices(20, **K)), axis=1) >= 2)
    assert result.first_error == "LinAlgError: Singular matrix"


def test_the_error_comes_back_from_an_executor():
    def rarely(x):
        if x.mean() > X.mean() + 0.5:
            raise KeyError("far out")
        return x.mean()

    with quietly(), ThreadPoolExecutor(2) as executor:
        options = {"errors": "undefined", "workers": executor, "method": "percentile", "rng": 0}
        result = fb.bootstrap(X, OneAtATime(rarely), n_resamples=2000, **options)
    assert result.first_error == "KeyError: 'far out'"


class NeedsFirstRow(LinearRegression):
    def fit(self, x, y):
        if X[0] not in x:
            raise np.linalg.LinAlgError("too large")
        return super().fit(x, y)


def test_validation():
    run = partial(fb.prediction_error, NeedsFirstRow(), X[:, None], X**2, n_resamples=30, rng=0)
    with pytest.warns(RuntimeWarning, match="fits .* are undefined"):
        result = run(errors="undefined")
    assert result.n_undefined == np.sum(
        np.min(list(fb.indices(20, n_resamples=30, rng=0)), axis=1) > 0
    )
    assert MESSAGE in str(result)
    with pytest.raises(np.linalg.LinAlgError) as error:
        run()
    assert "`errors='undefined'`" in error.value.__notes__[0]
    with quietly():
        models = {"fragile": NeedsFirstRow(), "plain": fb.LeastSquares()}
        compared = fb.compare_models(models, X[:, None], X**2, errors="undefined", n_resamples=20)
    assert MESSAGE in str(compared)
