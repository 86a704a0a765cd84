"""Pickled results of every format open whole. Each sample lies beside its table."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import ROOT

import fastboot as fb

STORED = ROOT / "tests" / "stored"
X, Y = np.random.default_rng(1).normal(size=(2, 30))  # what the samples were made from
K = {"n_resamples": 99, "rng": 1}

every_sample = pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/*.pickle")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
every_format = pytest.mark.parametrize("format", ["0", "1"])


def opened(format, name):
    return pickle.loads((STORED / format / f"{name}.pickle").read_bytes())


def assert_has_table(result, path):
    table = pd.read_csv(io.StringIO(result.to_frame().to_csv(index=False)))
    pd.testing.assert_frame_equal(table, pd.read_csv(path.with_suffix(".csv")), rtol=1e-9)


class OnlyPublicNames(pickle.Unpickler):
    def find_class(self, module, name):
        is_plain = module.partition(".")[0] in ("numpy", "builtins")
        assert is_plain or (module, name) == ("fastboot", "restore")
        return super().find_class(module, name)


@every_sample
def test_opens_and_prints(path):
    result = pickle.loads(path.read_bytes())
    assert_has_table(result, path)
    assert len(str(result).splitlines()) > 1
    assert "<table" in result._repr_html_()


@every_sample
def test_is_stored_again_without_inner_names(path):
    again = pickle.dumps(pickle.loads(path.read_bytes()))
    assert_has_table(OnlyPublicNames(io.BytesIO(again)).load(), path)


@every_format
def test_gives_other_intervals(format):
    result = opened(format, "bootstrap")
    found = result.interval(confidence_level=0.8, method="percentile")
    assert_allclose(found, np.quantile(result.bootstrap_distribution, [0.1, 0.9]))


@every_format
def test_continues(format):
    more = fb.bootstrap(X, np.mean, bootstrap_result=opened(format, "bootstrap"), **K)
    assert_allclose(more.bootstrap_distribution, [X[e].mean() for e in fb.indices(30, 198, rng=1)])


@every_format
def test_predicts(format):
    new = [0.0, 2.0]
    fit = opened(format, "regression")
    found, fresh = fit.predict(new), fb.regression(X, Y, method=fit.method, **K).predict(new)
    assert_allclose(found.statistic, np.polyval(np.polyfit(X, Y, 1), new))
    assert_allclose(found.confidence_interval, fresh.confidence_interval)


@every_format
def test_predicts_from_a_frame(format):
    fit = opened(format, "frame_regression")
    found = fit.predict(pd.DataFrame({"x": [2.0], "f": ["b"]}))
    assert_allclose(found.statistic, [fit.statistic @ [1, 2, 1, 0]])


def test_a_later_format_is_refused():
    with pytest.raises(ValueError, match="Upgrade fastboot"):
        fb.restore(3, {})


def test_a_formula_predicts():
    fit = opened("1", "formula")
    found = fit.predict({"x": [2.0], "f": ["b"]}).statistic
    assert_allclose(np.log(found / (1 - found)), [fit.statistic @ [1, 2 - X.mean(), 1, 0]])
