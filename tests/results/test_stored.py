"""Pickled results of every format open whole. Each sample lies beside its table."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from stored_samples import SAMPLES, made
from support import ROOT, normal, quietly

import fastboot as fb
from fastboot._inference.influence import influence
from fastboot._results.storage.schemes import SCHEMES
from fastboot._schemes.scheme import Scheme

STORED = ROOT / "tests" / "stored"
X, Y = np.random.default_rng(1).normal(size=(2, 30))  # what the samples were made from
K = {"n_resamples": 99, "rng": 1}

every_sample = pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/*.pickle")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
every_format = pytest.mark.parametrize("format", ["0", "1", "2"])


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


@pytest.mark.parametrize("format", ["1", "2"])
def test_a_formula_predicts(format):
    fit = opened(format, "formula")
    found = fit.predict({"x": [2.0], "f": ["b"]}).statistic
    assert_allclose(np.log(found / (1 - found)), [fit.statistic @ [1, 2 - X.mean(), 1, 0]])


def test_an_older_format_says_why_a_limit_is_infinite():
    assert "Quantile beyond the data" in str(opened("1", "far_quantile"))


def record_of(result):
    return result.__reduce__()[1][1]


def key_paths(record, path=()):
    """The path to every value in a record."""
    items = enumerate(record) if isinstance(record, list) else record.items()
    for key, value in items:
        yield *path, key
        is_list_of_records = isinstance(value, list) and all(type(v) is dict for v in value)
        if (isinstance(value, dict) or is_list_of_records) and key not in USERS_OWN:
            yield from key_paths(value, (*path, key))


USERS_OWN = ("arguments", "constants", "categories", "errors", "estimates", "rules", "formula")


@pytest.mark.parametrize("name", SAMPLES)
def test_the_keys_are_those_of_the_stored_sample(name):
    """If they must change, that is a new format."""

    class AsRecord(pickle.Unpickler):
        def find_class(self, module, name):
            return (
                (lambda *call: call) if module == "fastboot" else super().find_class(module, name)
            )

    result = made(name)
    format, record = result.__reduce__()[1]
    stored = AsRecord(io.BytesIO((STORED / str(format) / f"{name}.pickle").read_bytes())).load()[1]
    assert set(key_paths(record)) == set(key_paths(stored))
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_every_public_scheme_has_a_record():
    public = {name: getattr(fb, name) for name in fb.__all__}
    assert {k: v for k, v in public.items() if isinstance(v, type) and issubclass(v, Scheme)} == (
        SCHEMES
    )


def changed(record, path, change):
    """A copy of the record, in which `change` has been given the last container on the path."""
    copy = record.copy()
    if len(path) == 1:
        change(copy, path[0])
    else:
        copy[path[0]] = changed(record[path[0]], path[1:], change)
    return copy


def value_at(record, path):
    return value_at(record[path[0]], path[1:]) if path else record


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_record_is_refused(name):
    record = record_of(made(name))
    for path in key_paths(record):
        value, damages = value_at(record, path), []
        if isinstance(path[-1], str):
            damages.append(dict.pop)
        if isinstance(value, np.ndarray | dict):
            damages.append(lambda part, key: part.update({key: "text"}))
        if isinstance(value, np.ndarray) and path[-1] != "row_counts":
            damages.append(lambda part, key: part.update({key: np.stack([part[key]] * 7)}))
        for damage in damages if isinstance(path[-1], str) else []:
            with pytest.raises(ValueError, match="stored result is damaged"):
                fb.restore(2, changed(record, path, damage))


@pytest.mark.parametrize(
    "arguments",
    [(2, {"kind": "other"}), (2, None), (1, {}), (1, {"fastboot kind": "Run"}), (0, {}), ("2", {})],
)
def test_an_unknown_record_is_refused(arguments):
    with pytest.raises(ValueError, match="stored result is damaged"):
        fb.restore(*arguments)


def stored_jackknife(result):
    return record_of(result)["run"]["facts"]["jackknife"]


def test_a_record_has_the_jackknife_values():
    stored = stored_jackknife(fb.bootstrap((X, Y[:9]), fb.stat.mean_difference, **K))
    expected = [np.delete(X, i).mean() - Y[:9].mean() for i in range(30)]
    expected += [X.mean() - np.delete(Y[:9], i).mean() for i in range(9)]
    assert_allclose(stored["values"], expected)
    assert stored["n_values"].tolist() == stored["n_units"].tolist() == [30, 9]


def test_each_group_has_its_own_jackknife_values():
    result = fb.bootstrap(X, np.mean, by=np.arange(30) < 10, **K)
    values = stored_jackknife(result[True])["values"]
    assert_allclose(values[:10], [np.delete(X[:10], i).mean() for i in range(10)])
    assert np.isnan(values[10:]).all()


SORTED = np.sort(np.exp(normal(20_000) / 2))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scheme": fb.Stratified(np.arange(20_000) % 4)},
        {"scheme": fb.Stratified(np.random.default_rng(0).permutation(20_000) // 2)},
        {"frequencies": 1 + np.arange(20_000) % 50},
    ],
    ids=["rows", "four strata", "pairs", "table"],
)
def test_a_long_jackknife_is_stored_in_groups_that_keep_its_variance(options):
    with quietly():
        result = fb.bootstrap(SORTED, np.mean, n_resamples=1999, rng=0, **options)
    stored = stored_jackknife(result)
    strata = np.split(stored["values"], np.cumsum(stored["n_values"].astype(int))[:-1])
    units = list(zip(stored["n_units"], stored["df_per_unit"], strict=True))
    se_factor = influence(strata, units, result.statistic, np.array(0.0))[1]
    se = se_factor * np.sqrt(sum(len(values) * values.var() for values in strata))
    assert len(stored["values"]) == 1000
    # Errors from 1,000 groups and from 1,999 replicates are each uncertain by a few per cent.
    assert se == pytest.approx(result.standard_error, rel=0.12)


class ByUser(fb.Cluster):
    pass


def test_a_scheme_of_the_users_own_class_keeps_it():
    result = fb.bootstrap(X, np.mean, scheme=ByUser(np.arange(30) // 3), **K)
    assert type(pickle.loads(pickle.dumps(result)).scheme) is ByUser
