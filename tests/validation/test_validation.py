"""Prediction error against R, scikit-learn and plain loops."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import metrics
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LassoCV, LinearRegression, LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    ShuffleSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsClassifier
from sklearn.pipeline import make_pipeline
from support import assert_near_simulated, case, quietly, table

import fastboot as fb
from fastboot._validation.estimates import METHODS
from fastboot._validation.losses import LOSSES

N = 48
_rng = np.random.default_rng(0)
X = _rng.normal(size=(N, 3))
Y = 100 + X[:, 0] + _rng.normal(size=N)
LABELS = np.where(Y > 100, "yes", "no")
GROUPS = _rng.permutation(N) % 12
LINEAR = fb.LeastSquares()

T, P, M, L = "temperature", "pressure", "dM", "latitude"
ARGO = {
    f"argo_{name}{suffix}": fb.LeastSquares(columns=columns, intercept=not suffix)
    for name, columns in {"TP": [T, P], "TPM": [T, P, M], "TPML": [T, P, M, L]}.items()
    for suffix in ("", "_nointercept")
}
HORMONE = {"hormone_hrs": fb.LeastSquares(columns=["hrs"]), "hormone_lot_hrs": LINEAR}


@pytest.mark.parametrize(
    ("file", "y", "models", "count"),
    [("argo_6900388", "salinity", ARGO, 600), ("hormone", "amount", HORMONE, 10_000)],
)
def test_models_agree_with_r(file, y, models, count):
    data = table(file)
    folds = np.arange(len(data)) % 10
    with quietly():
        result = fb.compare_models(models, data, y, folds=folds, n_resamples=count, rng=0)
    columns = {"apparent": "apparent_mse", "leave-one-out": "loo_mse", "k-fold": "cv10_mse"}
    columns |= {"aic": "aic", "aicc": "aicc", "bic": "bic", "r_squared": "r2_centred"}
    simulated = {
        "optimism": "corrected",
        "out-of-bag": "loo_boot",
        ".632": "e632",
        ".632+": "e632plus",
    }
    for name, row in result.to_frame().set_index("name").iterrows():
        exact = case(f"{name}.fit")["values"]
        np.testing.assert_allclose(row[list(columns)], [exact[key] for key in columns.values()])
        for column, key in simulated.items():
            assert_near_simulated(row[column], case(f"{name}.boot_validation"), key, count)
        single = fb.prediction_error(models[name], data, y, n_resamples=1)
        assert single.no_information == pytest.approx(exact["gamma"])
    assert result.best in ("argo_TPML", "hormone_lot_hrs")


@pytest.mark.parametrize("scheme", [None, fb.Cluster(GROUPS), fb.Stratified(LABELS)], ids=repr)
@pytest.mark.parametrize("method", ["split-half", "k-fold", "leave-one-out", ".632+"])
def test_least_squares_equals_scikit_learn(method, scheme):
    run = partial(
        fb.prediction_error, X=X, y=Y, method=method, scheme=scheme, n_resamples=20, rng=1
    )
    native, called = run(LINEAR), run(LinearRegression())
    assert (native.engine, called.engine, native.loss) == ("native", "python", "squared")
    assert native.errors == pytest.approx(called.errors, rel=1e-10)
    assert native.monte_carlo_error == pytest.approx(called.monte_carlo_error)


METRICS = {
    "0/1": lambda y, p: metrics.zero_one_loss(y, p > 0.5),
    "brier": metrics.brier_score_loss,
    "log": partial(metrics.log_loss, labels=[False, True]),
    "1-auc": lambda y, p: 1 - metrics.roc_auc_score(y, p),
}


@pytest.mark.parametrize("loss", METRICS)
def test_losses_against_a_plain_loop(loss):
    model, y, metric = LogisticRegression(tol=1e-12), LABELS == "yes", METRICS[loss]
    result = fb.prediction_error(model, X, LABELS, loss=loss, n_resamples=8, rng=1)
    assert not hasattr(model, "coef_")
    optimism = []
    for rows in fb.indices(N, 8, rng=1):
        p = model.fit(X[rows], y[rows]).predict_proba(X)[:, 1]
        optimism.append(metric(y, p) - metric(y[rows], p[rows]))
    p = model.fit(X, y).predict_proba(X)[:, 1]
    assert result.errors["optimism"] == pytest.approx(metric(y, p) + np.mean(optimism), rel=1e-5)
    assert result.no_information == pytest.approx(metric(np.repeat(y, N), np.tile(p, N)))


def test_the_no_information_rate_of_absolute_loss(rng):
    y, predicted = rng.normal(1e6, size=(2, 300))
    rate = LOSSES["absolute"].no_information(y, predicted)
    assert rate == pytest.approx(np.abs(y[:, None] - predicted).mean())


def test_callable_losses():
    run = partial(fb.prediction_error, LINEAR, X, Y, rng=0)
    assert run(loss=lambda y, p: abs(y - p)).errors == pytest.approx(run(loss="absolute").errors)
    whole = run(loss=metrics.mean_squared_error, method="k-fold", folds=4)
    assert whole.error == pytest.approx(run(method="k-fold", folds=4).error)


@pytest.mark.parametrize("n_resamples", [250, pytest.param(1000, marks=pytest.mark.slow)])
def test_632_plus_stays_in_range(n_resamples):
    x = np.arange(12)
    with quietly():
        result = fb.prediction_error(
            KNeighborsClassifier(1), x, x % 2, n_resamples=n_resamples, rng=0
        )
    assert result.loss == "0/1"
    # Each tolerance is four standard errors.
    factor = np.sqrt(1000 / n_resamples)
    assert result.errors["out-of-bag"] == pytest.approx(0.8897, abs=0.02 * factor)
    assert result.error == pytest.approx(0.746290, abs=0.013 * factor)


class Memoriser(RegressorMixin, BaseEstimator):
    """Predicts 1 for a row whose cluster it has seen."""

    def fit(self, X, y):
        self.seen_ = X[:, 0]
        return self

    def predict(self, X):
        return np.isin(X[:, 0], self.seen_) * 1.0


@pytest.mark.parametrize("method", ["split-half", "k-fold", "leave-one-out", "out-of-bag"])
def test_clusters_stay_whole(method):
    run = partial(fb.prediction_error, Memoriser(), GROUPS, np.ones(N), method=method, rng=0)
    assert run(scheme=fb.Cluster(GROUPS)).error == 1
    assert run().error < 0.2


@pytest.mark.parametrize("method", ["split-half", "k-fold", "optimism", ".632+"])
def test_the_monte_carlo_error_is_the_sd_over_seeds(method):
    results = [fb.prediction_error(LINEAR, X, Y, method=method, rng=seed) for seed in range(60)]
    claimed = np.sqrt(np.mean([result.monte_carlo_error**2 for result in results]))
    assert claimed == pytest.approx(np.std([result.error for result in results]), rel=0.3)


@pytest.mark.parametrize("model", [LINEAR, LinearRegression()])
def test_workers_change_no_bit(model):
    with ThreadPoolExecutor(2) as pool:
        runs = [
            fb.prediction_error(model, X, Y, n_resamples=70, rng=0, workers=w) for w in (1, 3, pool)
        ]
    assert runs[0].errors == runs[1].errors == pickle.loads(pickle.dumps(runs[2])).errors


def test_a_pipeline_gets_the_frame_with_its_missing_values():
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).mask(X > 1.5).assign(y=Y, g=GROUPS)
    model = make_pipeline(SimpleImputer(), LinearRegression())
    result = fb.prediction_error(model, frame, "y", scheme=fb.Cluster("g"), n_resamples=9, rng=0)
    assert result.apparent == pytest.approx(
        np.mean((model.fit(frame.iloc[:, :3], Y).predict(frame.iloc[:, :3]) - Y) ** 2)
    )
    with pytest.raises(ValueError, match="nan_policy='omit'"):
        fb.prediction_error(LINEAR, frame, "y")


def test_a_comparison_shares_its_resamples():
    models = {
        "all": LinearRegression(),
        "first": fb.LeastSquares(columns=[0]),
        "none": fb.LeastSquares(columns=[]),
    }
    result = fb.compare_models(models, X, Y, n_resamples=50, rng=0)
    assert tuple(result.errors) == METHODS
    for method, errors in result.errors.items():
        assert errors[0] == pytest.approx(
            fb.prediction_error(LINEAR, X, Y, method=method, n_resamples=50, rng=0).error
        )
    low, high = result.confidence_interval
    assert (result.best, low[1], high[1]) == ("first", 0, 0)
    assert 0 < low[2] < result.difference[2] < high[2]
    assert np.isnan(result.aic).tolist() == [True, False, False]


def test_the_interval_of_a_difference_holds_that_of_the_rows():
    models = {"first": fb.LeastSquares(columns=[0]), "none": fb.LeastSquares(columns=[])}
    result = fb.compare_models(models, X, Y, method="leave-one-out", rng=0)
    differences = []
    for i in range(N):
        x, y = np.delete(X[:, 0], i), np.delete(Y, i)
        differences.append(
            (Y[i] - y.mean()) ** 2 - (Y[i] - np.polyval(np.polyfit(x, y, 1), X[i, 0])) ** 2
        )
    expected = fb.bootstrap(differences, np.mean, rng=0).confidence_interval
    low, high = np.array(result.confidence_interval)[:, 1]
    assert low <= expected.low + 1e-9
    assert expected.high - 1e-9 <= high
    assert high - low < 1.2 * (expected.high - expected.low)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": np.mean}, "scikit-learn estimator"),
        ({"model": fb.LeastSquares(columns=["a"])}, "`columns` names"),
        ({"loss": "0/1"}, "needs a classifier"),
        ({"folds": GROUPS}, "needs `method='k-fold'`"),
        ({"loss": "hinge"}, "`loss` must be one of"),
        ({"y": Y > 100, "loss": "1 - AUC", "method": "leave-one-out"}, "several rows"),
        ({"scheme": fb.Bayesian()}, "cannot hold rows out"),
        ({"scheme": fb.Cluster(GROUPS), "method": "k-fold", "folds": np.arange(N) % 2}, "splits"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fb.prediction_error(**{"model": LINEAR, "X": X, "y": Y} | options)


@pytest.mark.parametrize("method", ["leave-one-out", ".632+"])
def test_singular_resamples_equal_scikit_learn(method):
    x = np.c_[
        X[:, 0], np.arange(N) == 0, np.arange(N) % 2, 3 * (np.arange(N) % 2) + (np.arange(N) == 1)
    ]
    native, called = (
        fb.prediction_error(m, x, Y, method=method, rng=0) for m in (LINEAR, LinearRegression())
    )
    assert native.errors == pytest.approx(called.errors)


def test_only_used_columns_lose_rows():
    model, with_missing = fb.LeastSquares(columns=[0]), np.c_[X[:, 0], np.where(GROUPS, np.nan, 1)]
    assert (
        fb.prediction_error(model, with_missing, Y, nan_policy="omit", rng=0).errors
        == fb.prediction_error(model, X, Y, rng=0).errors
    )


def test_a_loss_may_work_in_place():
    y, run = Y.copy(), partial(fb.prediction_error, LINEAR, X, method="k-fold", rng=0)
    assert run(y, loss=lambda a, b: np.subtract(a, b, out=a) ** 2).error == pytest.approx(
        run(Y).error
    )
    assert np.array_equal(y, Y)


def test_rng_seeds_a_random_estimator():
    model = make_pipeline(RandomForestRegressor(2))
    assert len({fb.prediction_error(model, X, Y, n_resamples=3, rng=0).error for _ in "ab"}) == 1


def test_documents_and_sparse_matrices():
    texts = [f"word{i % 5} {label}" for i, label in enumerate(LABELS)]
    run = partial(fb.prediction_error, y=LABELS, method="k-fold", n_resamples=10, rng=0)
    assert (
        run(
            make_pipeline(CountVectorizer(), LogisticRegression()), pd.Series(texts, name="t")
        ).error
        == 0
    )
    assert run(LogisticRegression(), CountVectorizer().fit_transform(texts)).error == 0


@pytest.mark.parametrize(
    ("loss", "metric"),
    [("log", metrics.log_loss), ("brier", lambda y, p: np.mean(((p - np.eye(3)[y]) ** 2).sum(1)))],
)
def test_three_classes(loss, metric):
    y, folds, model = GROUPS % 3, np.arange(N) % 4, LogisticRegression()
    predicted = cross_val_predict(model, X, y, cv=PredefinedSplit(folds), method="predict_proba")
    result = fb.prediction_error(model, X, y, loss=loss, method="k-fold", folds=folds)
    assert result.error == pytest.approx(metric(y, predicted))


def test_comparing_by_a_loss_of_sets():
    models = {"signal": fb.LeastSquares(columns=[0]), "noise": fb.LeastSquares(columns=[1])}
    with quietly():
        result = fb.compare_models(models, X, Y > 100, loss="1-auc", method="out-of-bag", rng=0)
    low, high = result.confidence_interval
    assert result.best == "signal"
    assert low[1] < result.difference[1] < high[1] < 1


def test_a_model_that_tunes_itself_does_not_meet_copies_of_its_rows():
    ratios = []
    for rng in map(np.random.default_rng, range(8)):
        x, y = rng.normal(size=(50, 30)), rng.normal(size=50)
        model = RidgeCV(alphas=np.logspace(-3, 4, 15))
        result = fb.prediction_error(model, x, y, n_resamples=30, rng=1)
        model.fit(x, y)
        ratios.append(result.error / (1 + model.intercept_**2 + (model.coef_**2).sum()))
    assert np.mean(ratios) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    "model",
    [
        RidgeCV(),
        GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2),
        make_pipeline(SimpleImputer(), RidgeCV()),
        GradientBoostingRegressor(n_estimators=2, n_iter_no_change=2),
    ],
)
def test_such_models_get_folds(model):
    options = {"n_resamples": 4, "folds": 2, "rng": 0}
    assert fb.prediction_error(model, X, Y, **options).method == "k-fold"
    both = fb.compare_models({"tuned": model, "line": LINEAR}, X, Y, **options)
    assert (both.method, np.isnan(both.errors[".632+"]).tolist()) == ("k-fold", [True, False])
    with pytest.raises(ValueError, match="tune itself"):
        fb.prediction_error(model, X, Y, method=".632+")


@pytest.mark.parametrize("method", [".632+", "k-fold"])
def test_precomputed_kernels_and_distances(method):
    y = np.where(np.arange(N) == 3, np.nan, Y)
    run = partial(fb.prediction_error, y=y, method=method, nan_policy="omit", n_resamples=10, rng=0)
    plain = run(KernelRidge(), X).error
    for kernel in (X @ X.T, pd.DataFrame(X @ X.T)):
        assert run(KernelRidge(kernel="precomputed"), kernel).error == pytest.approx(plain)
    distances = metrics.pairwise_distances(X)
    near = run(KNeighborsRegressor(metric="precomputed"), distances).error
    assert near == pytest.approx(run(KNeighborsRegressor(), X).error)


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("log", metrics.log_loss),
        ("1-auc", lambda y, p: 1 - metrics.roc_auc_score(y, p)),
        ("brier", lambda y, p: metrics.brier_score_loss(y, p, pos_label="yes")),
        ("brier", lambda y, y_prob: ((y == "yes") - y_prob) ** 2),
    ],
)
def test_a_loss_of_scores_gets_scores(name, loss, monkeypatch):
    monkeypatch.setattr("fastboot._validation.losses._PAIRINGS", 10)  # optimism does not use them
    run = partial(fb.prediction_error, LogisticRegression(), X, LABELS, n_resamples=4, rng=0)
    assert run(loss=loss, method="optimism").error == pytest.approx(
        run(loss=name, method="optimism").error
    )


def test_a_predicted_label_that_is_no_class_is_wrong():
    model, y = RadiusNeighborsClassifier(radius=0.7, outlier_label=-1), (Y > 100) * 1
    with quietly():
        expected = 1 - cross_val_score(model, X, y, cv=LeaveOneOut()).mean()
        assert fb.prediction_error(model, X, y, method="leave-one-out").error == pytest.approx(
            expected
        )


def test_scikit_learns_configuration_reaches_the_threads():
    pick = make_column_transformer(("passthrough", ["a"]))
    model, frame = make_pipeline(SimpleImputer(), pick, Ridge()), pd.DataFrame(X, columns=[*"abc"])
    with sklearn.config_context(transform_output="pandas"):
        one, two = (
            fb.prediction_error(model, frame, Y, n_resamples=16, rng=1, workers=n) for n in (1, 2)
        )
    assert one.error == two.error


class Splitter:
    """A user's own, which holds one of scikit-learn's."""

    def __init__(self):
        self.folds = KFold(2, shuffle=True)

    def split(self, X, y=None, groups=None):
        return self.folds.split(X)

    def get_n_splits(self, X=None, y=None, groups=None):
        return 2


ALPHAS = np.geomspace(0.01, 0.5, 12)


@pytest.mark.parametrize(
    "model",
    [
        LassoCV(cv=KFold(2, shuffle=True), alphas=ALPHAS),
        LassoCV(cv=Splitter(), alphas=ALPHAS),
        make_pipeline(SimpleImputer(), LassoCV(cv=ShuffleSplit(2), alphas=ALPHAS)),
        GridSearchCV(make_pipeline(Ridge()), {"ridge": [RandomForestRegressor(2)]}, cv=2),
    ],
    ids=["splitter", "the user's splitter", "in a pipeline", "a candidate in a grid"],
)
def test_rng_reaches_every_random_state_of_a_copy(model):
    before = pickle.dumps(model)
    run = partial(fb.prediction_error, model, X, Y, folds=np.arange(N) % 4, method="k-fold")
    assert run(rng=1).error == run(rng=1, workers=2).error != run(rng=2).error
    assert pickle.dumps(model) == before


def test_a_splitters_own_seed_is_kept():
    model, folds = LassoCV(cv=ShuffleSplit(2, random_state=0), alphas=ALPHAS), np.arange(N) % 4
    predicted = cross_val_predict(model, X, Y, cv=PredefinedSplit(folds))
    result = fb.prediction_error(model, X, Y, folds=folds, rng=1)
    assert result.error == pytest.approx(np.mean((predicted - Y) ** 2))


def test_what_a_clone_shares_with_the_users_model_is_not_seeded():
    pca = PCA(2).fit(X)
    fb.prediction_error(make_pipeline(FrozenEstimator(pca), Ridge()), X, Y, n_resamples=2, rng=1)
    assert pca.random_state is None


def test_a_fit_of_few_kinds_of_row_is_scored_on_the_rows_that_its_own_resample_left_out():
    rng = np.random.default_rng(0)
    groups, y = pd.Categorical(rng.integers(40, size=12_000)), rng.random(12_000) < 0.5
    options = {"loss": "log", "method": "out-of-bag", "n_resamples": 5, "rng": 1}
    X = pd.DataFrame({"group": groups})
    expected = []
    for rows in fb.indices(len(y), 5, rng=1):
        rates = pd.Series(y[rows]).groupby(groups.codes[rows]).mean().to_numpy()[groups.codes]
        is_held_out = np.bincount(rows, minlength=len(y)) == 0
        expected.append(np.where(is_held_out, -np.log(np.where(y, rates, 1 - rates)), np.nan))
    by_row = pd.DataFrame(expected).mean()
    actual = fb.prediction_error(fb.Logistic(), X, y, **options).error
    assert actual == pytest.approx(by_row.mean(), rel=1e-8)
