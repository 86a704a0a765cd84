"""Twins of functions in scipy.stats."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import entr

from fastboot._compiler import varying_arrays
from fastboot._compiler.constants import real_value
from fastboot._compiler.drawn import require_same_rows
from fastboot._compiler.fixed_arrays import as_fixed
from fastboot._compiler.grouping import Groups
from fastboot._compiler.numbers import Number, as_python_int
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Symbol, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import arrays, reductions
from fastboot._compiler.twins.reductions import (
    as_floats,
    as_rows,
    column_of,
    needs_rows,
    paired_columns,
)
from fastboot._compiler.varying_arrays import VaryingArray, as_varying
from fastboot._statistics import formulas, moments
from fastboot._statistics.builtin import Builtin, scipy_trim_mean
from fastboot._statistics.expression import Scalar, stacked
from fastboot._statistics.keyed import Step, discordant_pairs


class Outcome(Symbol):
    """A result of SciPy's that also unpacks. The fields that are not compiled cannot be used."""

    _description = "a result of SciPy's"

    def __init__(self, length: int, **fields: Any) -> None:
        self._named = fields
        self._items = (*fields.values(), *(Symbol() for _ in range(length)))[:length]

    def _attribute(self, name: str) -> Any:
        name = "statistic" if name == "correlation" else name
        return self._named[name] if name in self._named else super()._attribute(name)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)


def _number(node: Scalar, axis: Any) -> Number:
    return Number(node, keeps_axis=current_trace().check_axis(axis))


def _test(node: Scalar, axis: Any) -> Outcome:
    return Outcome(2, statistic=_number(node, axis))


def of_statistic(statistic: Builtin) -> Callable[..., Any]:
    def twin(*samples: Any, axis: Any = 0) -> Any:
        columns = paired_columns(*samples) if statistic.of_pairs else map(column_of, samples)
        node = statistic.formula(*columns)
        if node.function is stacked:
            return as_fixed([_number(each, axis) for each in node.arguments])
        return _number(node, axis)

    return twin


def pearsonr(x: Any, y: Any, *, alternative: str = "", axis: Any = 0) -> Outcome:
    if hasattr(x, "_count") and not isinstance(x, Rows):
        return _test(reductions.correlation(x, y), axis)
    columns = paired_columns(x, y)
    needs_rows(columns[0], 2, "pearsonr")
    return _test(formulas.pearson(*columns), axis)


def spearmanr(a: Any, b: Any, *, alternative: str = "") -> Outcome:
    return _test(formulas.spearman(*paired_columns(a, b)), None)


def linregress(x: Any, y: Any) -> Outcome:
    slope, intercept = reductions.line(x, y)
    r = formulas.pearson(*paired_columns(x, y))
    current_trace().add_hazard(np.isnan(r), "a resample leaves linregress a constant")
    return Outcome(5, slope=slope, intercept=intercept, rvalue=Number(r))


def trim_mean(a: Any, proportiontocut: float, axis: Any = 0) -> Number:
    return _number(scipy_trim_mean(column_of(a), proportiontocut=proportiontocut), axis)


def iqr(x: Any, axis: Any = None, rng: Any = (25, 75)) -> Number:
    low, high = (formulas.percentile(column_of(x), q=q) for q in sorted(real_value(rng)))
    return _number(high - low, axis)


def sem(a: Any, axis: Any = 0, ddof: int = 1) -> Number:
    x = column_of(a)
    if ddof < 1:  # versions of SciPy differ on a single row
        needs_rows(x, 2, "sem")
    return _number(np.sqrt(formulas.variance(x, ddof=ddof) / moments.count(x)), axis)


def skew(a: Any, axis: Any = 0, bias: bool = True) -> Number:
    return _number(formulas.skew(column_of(a), bias=bias), axis)


def kurtosis(a: Any, axis: Any = 0, fisher: bool = True, bias: bool = True) -> Number:
    return _number(formulas.kurtosis(column_of(a), fisher=fisher, bias=bias), axis)


def ttest_ind(
    a: Any, b: Any, *, axis: Any = 0, equal_var: bool = True, alternative: str = ""
) -> Outcome:
    x, y = column_of(a), column_of(b)
    for each in (x, y):
        needs_rows(each, 2, "ttest_ind")
    return _test((formulas.student_t if equal_var else formulas.welch_t)(x, y), axis)


def ttest_1samp(a: Any, popmean: float, axis: Any = 0, *, alternative: str = "") -> Outcome:
    return _test(formulas.one_sample_t(column_of(as_floats(a) - popmean)), axis)


def ttest_rel(a: Any, b: Any, axis: Any = 0, *, alternative: str = "") -> Outcome:
    return ttest_1samp(as_floats(a) - as_floats(b), 0, axis)


def f_oneway(*samples: Any, axis: Any = 0) -> Outcome:
    columns = list(map(column_of, samples))
    for each in columns:
        needs_rows(each, 1, "f_oneway")
    return _test(formulas.f_oneway(*columns), axis)


def _complete(rows: Any) -> Rows:
    if np.isnan(column_of(rows).values).any():
        refuse("ranks missing values")
    return as_rows(rows)


def _by_pooled_value(x: Any, y: Any, axis: Any) -> list[VaryingArray]:
    """How often each sample draws each of the values that either has, in rising order."""
    current_trace().check_axis(axis)
    samples = list(map(_complete, (x, y)))
    values = np.unique(np.concatenate([each._values for each in samples]))
    found = []
    for each in samples:
        needs_rows(each._column(), 1, "a test")
        groups = Groups(each, np.searchsorted(values, each._values), len(values), allows_batch=True)
        found.append(as_varying(groups.sums(1.0)[0]))
    return found


def mannwhitneyu(
    x: Any, y: Any, *, alternative: str = "", axis: Any = 0, method: str = ""
) -> Outcome:
    ours, theirs = _by_pooled_value(x, y, axis)
    return _test((ours @ (varying_arrays.accumulate(np.add, theirs) - theirs / 2))._node, axis)


def ks_2samp(data1: Any, data2: Any, *, method: str = "", axis: Any = 0) -> Outcome:
    lines = _by_pooled_value(data1, data2, axis)
    first, second = (
        varying_arrays.accumulate(np.add, e)
        / varying_arrays.reduce("sum", e, -1, current_trace().vectorized)
        for e in lines
    )
    return _test(varying_arrays.reduce("max", abs(first - second), -1)._node, axis)


def kendalltau(x: Any, y: Any, *, alternative: str = "") -> Outcome:
    """Tau-b."""
    x, y = _complete(x), _complete(y)
    require_same_rows([x, y])
    first, second = Groups.by_value(x)[0], Groups.by_value(y)[0]
    cells, joint = np.unique(first.codes * second.n_groups + second.codes, return_inverse=True)
    rows = np.lexsort([second.codes, first.codes])
    rows = rows[first.codes[rows] >= 0]
    ranks = np.unique(second.codes[rows], return_inverse=True)[1]
    n = x._count() * 1.0
    sizes = (each.sums(1.0)[0] for each in (first, second, Groups(x, joint, len(cells))))
    by_x, by_y, by_both = ((n * n - each @ each) / 2 for each in sizes)  # the pairs that differ
    surplus = by_x + by_y - by_both - 2 * Number(discordant_pairs(first.row_counts, rows, ranks))
    return _test((surplus / operate(np.sqrt, by_x * by_y))._node, None)


def _looked_up(table: Any, places: Any) -> Any:
    lines = table.T
    return np.take_along_axis(
        lines, np.broadcast_to(places.T, (len(lines), len(places))).astype(np.intp), 1
    ).T


def rankdata(a: Any, method: str = "average") -> VaryingArray:
    groups, _ = Groups.by_value(rows := _complete(a))
    sizes = as_varying(groups.sums(1.0)[0])
    ranks = sizes.cumsum() - (sizes - 1) * {"average": 0.5, "min": 1.0, "max": 0.0}[method]
    places = rows._with_values(np.maximum(groups.codes, 0))._as_varying()
    kind = np.float64 if method == "average" else np.int64
    return places._with_node(
        Step("move", places._typical_length, _looked_up, ranks._node, places._node), kind
    )


def median_abs_deviation(x: Any, axis: Any = 0, *, scale: Any = 1.0) -> Number:
    median, x = reductions.numpy_reduction("median"), as_floats(x)
    spread = median(abs(x - median(x, axis, keepdims=current_trace().vectorized)), axis)
    return spread / (0.6744897501960817 if scale == "normal" else scale)


def winsorize(a: Any, limits: Any) -> Any:
    low, high = real_value(limits) if isinstance(limits, list | tuple) else (limits, limits)
    ordered, n = arrays.sort(rows := _complete(a)), rows._count()
    if np.isinf(rows._column().values).any():  # a masked array hides an infinite mean
        refuse("winsorises infinite values")
    n_low, n_high = (as_python_int(operate(np.trunc, n * float(each or 0))) for each in (low, high))
    return arrays.clip(rows, ordered[n_low], ordered[n - n_high - 1])


def entropy(pk: Any, base: float = np.e) -> Number:
    shares = as_floats(pk)
    return operate(entr, shares / shares.sum()).sum() / np.log(base)


STATS: dict[str, Any] = {
    each.__name__: each
    for each in (
        *(entropy, f_oneway, iqr, kendalltau, ks_2samp, kurtosis, linregress, mannwhitneyu),
        *(median_abs_deviation, pearsonr, rankdata, sem, skew, spearmanr, trim_mean),
        *(ttest_1samp, ttest_ind, ttest_rel),
    )
}
STATS["gmean"] = lambda a, axis=0: operate(np.exp, operate(np.log, as_floats(a)).mean(axis))
STATS["variation"] = lambda a, axis=0: as_floats(a).std(axis) / as_floats(a).mean(axis)
FUNCTIONS = {"scipy.stats": STATS, "scipy.stats.mstats": {"winsorize": winsorize}}
