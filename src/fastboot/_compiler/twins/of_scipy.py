"""Twins of functions in scipy.stats, and of fastboot's built-in statistics.

Only a test's statistic is compiled, so options that affect just its p-value, such as `alternative`
and `method`, are accepted and ignored.
"""

import functools
from collections.abc import Sequence

import numpy as np
from scipy.special import entr

from fastboot._compiler.constants import real_value
from fastboot._compiler.fixed_arrays import as_fixed
from fastboot._compiler.grouping import Groups
from fastboot._compiler.numbers import Number, as_python_int
from fastboot._compiler.pair_positions import WHOLE
from fastboot._compiler.pairs import Pairs
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Function, Traced, operate, refuse
from fastboot._compiler.tables import Table, table_of_columns
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import arrays, correlations, rank_tests, reductions
from fastboot._compiler.twins.operands import (
    as_floats,
    as_rows,
    column_of,
    difference,
    guard_too_few_rows,
    has_varying_length,
    paired_columns,
    require_rows,
)
from fastboot._compiler.twins.scipy_results import (
    ResultTuple,
    as_number,
    as_number_or_array,
    result_of_test,
)
from fastboot._compiler.varying_arrays import VaryingArray, as_varying
from fastboot._statistics import formulas, moments
from fastboot._statistics.builtin import Builtin, scipy_trim_mean
from fastboot._statistics.keyed import Step
from fastboot._typing import Floats

_MIN_RELATIVE_DEVIATION = 1e-10  # below this part of the mean, it may be rounding error
_NORMAL_MAD = 0.6744897501960817  # the median absolute deviation of the standard normal


def builtin_twin(statistic: Builtin) -> Function:
    """Make the twin of one of fastboot's built-in statistics."""

    def twin(*samples: Traced, axis: Traced = 0) -> Traced:
        columns = paired_columns(*samples) if statistic.of_pairs else map(column_of, samples)
        return as_number_or_array(statistic.formula(*columns), axis)

    return twin


def pearsonr(x: Traced, y: Traced, *, alternative: str = "", axis: Traced = 0) -> ResultTuple:
    if isinstance(y, Pairs) or (has_varying_length(x) and not isinstance(x, Rows)):
        return result_of_test(correlations.correlation(x, y), axis)
    columns = paired_columns(x, y)
    guard_too_few_rows(columns[0], 2, "pearsonr")
    return result_of_test(formulas.pearson(*columns), axis)


def spearmanr(a: Traced, b: Traced, *, alternative: str = "") -> ResultTuple:
    if isinstance(a, Pairs) or isinstance(b, Pairs):
        ranks = map(_ranks_of_pairs, correlations.vectors_of_pairs(a, b))
        return result_of_test(correlations.correlation(*ranks), axis=None)
    return result_of_test(formulas.spearman(*paired_columns(a, b)), axis=None)


def _ranks_of_pairs(vector: Pairs) -> Pairs:
    """Return the midranks of values for pairs of rows, which no reordering of the rows changes."""
    values = vector._terms()
    if not current_trace().only_reorders or vector._kept is not None:
        refuse("ranks values for pairs of rows, which is compiled only if the rows are reordered")
    region = vector._region or WHOLE
    if region.above != region.below and not np.array_equal(values, values.T):
        refuse("ranks a triangle of a matrix that is not exactly symmetric")
    ordered = np.sort(values[region.mask(len(vector._rows_on_both_axes()._row_numbers()))])
    n_below, n_up_to = (np.searchsorted(ordered, values, side) for side in ("left", "right"))
    return vector._with_values((n_below + n_up_to + 1) / 2)


def linregress(x: Traced, y: Traced) -> ResultTuple:
    """The twin of `linregress`, without its p-value and standard errors."""
    slope, intercept = correlations.fit_line(x, y)
    r = formulas.pearson(*paired_columns(x, y))
    current_trace().add_hazard(np.isnan(r), "a resample leaves linregress a constant")
    return ResultTuple(["pvalue", "stderr"], slope=slope, intercept=intercept, rvalue=Number(r))


def trim_mean(a: Traced, proportiontocut: float, axis: Traced = 0) -> Number:
    return as_number(scipy_trim_mean(column_of(a), proportiontocut=proportiontocut), axis)


def iqr(x: Traced, axis: Traced = None, rng: Traced = (25, 75)) -> Number:
    """The twin of `iqr`: the distance between the two percentiles in `rng`."""
    low, high = (formulas.percentile(column_of(x), q=q) for q in sorted(real_value(rng)))
    return as_number(high - low, axis)


def sem(a: Traced, axis: Traced = 0, ddof: int = 1) -> Number:
    """The twin of `sem`, the standard error of the mean."""
    column = column_of(a)
    if ddof < 1:  # versions of SciPy differ on a single row
        guard_too_few_rows(column, 2, "sem")
    return as_number(np.sqrt(formulas.variance(column, ddof=ddof) / moments.count(column)), axis)


def skew(a: Traced, axis: Traced = 0, bias: bool = True) -> Number:
    return as_number(formulas.skew(column_of(a), bias=bias), axis)


def kurtosis(a: Traced, axis: Traced = 0, fisher: bool = True, bias: bool = True) -> Number:
    return as_number(formulas.kurtosis(column_of(a), fisher=fisher, bias=bias), axis)


def zscore(a: Traced, axis: Traced = 0, ddof: int = 0) -> Traced:
    """The twin of `zscore`, for an array's rows or for each column of a matrix."""
    if getattr(a, "_library", None) != "numpy":
        refuse("standardises something other than an array of rows")
    if isinstance(a, Table):
        if axis != 0:
            refuse("standardises a table other than column by column")
        return table_of_columns([zscore(column, ddof=ddof) for column in a._columns()], a)
    current_trace().require_no_batch()
    x = as_floats(require_rows(a))
    mean, deviation = x.mean(axis), x.std(axis, ddof=ddof)
    is_constant = ~(deviation._node > _MIN_RELATIVE_DEVIATION * abs(mean._node))
    current_trace().add_hazard(is_constant, "a resample is constant")
    return (x - mean) / deviation


def gmean(a: Traced, axis: Traced = 0) -> Traced:
    """The twin of `gmean`, the geometric mean. It takes logarithms in the values' own precision."""
    return operate(np.exp, operate(np.log, as_rows(a)).mean(axis))


def variation(a: Traced, axis: Traced = 0) -> Traced:
    """The twin of `variation`, the coefficient of variation."""
    return as_floats(a).std(axis) / as_floats(a).mean(axis)


def _test_by_column(test: Function, tables: Sequence[Traced], axis: Traced) -> ResultTuple:
    """Apply a test to each column of some tables, and return its statistics as an array."""
    if axis != 0 or not all(isinstance(table, Table) for table in tables):
        refuse("tests a table other than column by column against other tables")
    by_column = zip(*(as_rows(table)._columns() for table in tables), strict=True)
    statistics = [test(*columns).statistic for columns in by_column]
    return ResultTuple(["pvalue"], statistic=as_fixed(statistics))


def ttest_ind(
    a: Traced, b: Traced, *, axis: Traced = 0, equal_var: bool = True, alternative: str = ""
) -> ResultTuple:
    """The twin of `ttest_ind`: Student's or Welch's two-sample t."""
    if isinstance(a, Table):
        return _test_by_column(functools.partial(ttest_ind, equal_var=equal_var), [a, b], axis)
    columns = column_of(a), column_of(b)
    for column in columns:
        guard_too_few_rows(column, 2, "ttest_ind")
    formula = formulas.student_t if equal_var else formulas.welch_t
    return result_of_test(formula(*columns), axis)


def ttest_1samp(
    a: Traced, popmean: float, axis: Traced = 0, *, alternative: str = ""
) -> ResultTuple:
    if isinstance(a, Table):
        return _test_by_column(functools.partial(ttest_1samp, popmean=popmean), [a], axis)
    return result_of_test(formulas.one_sample_t(column_of(as_floats(a) - popmean)), axis)


def ttest_rel(a: Traced, b: Traced, axis: Traced = 0, *, alternative: str = "") -> ResultTuple:
    if isinstance(a, Table):
        return _test_by_column(ttest_rel, [a, b], axis)
    return ttest_1samp(difference(a, b), 0, axis)


def f_oneway(*samples: Traced, axis: Traced = 0) -> ResultTuple:
    if isinstance(samples[0], Table):
        return _test_by_column(f_oneway, samples, axis)
    columns = list(map(column_of, samples))
    for column in columns:
        guard_too_few_rows(column, 1, "f_oneway")
    return result_of_test(formulas.f_oneway(*columns), axis)


def _evaluate_look_up(table: Floats, positions: Floats) -> Floats:
    """Return `table[positions]` within each replicate. Both have the replicates on axis 1."""
    return np.take_along_axis(table.T, positions.T.astype(np.intp), axis=1).T


def rankdata(a: Traced, method: str = "average") -> VaryingArray:
    """The twin of `rankdata`. It ranks the distinct values, and looks up each drawn row's rank."""
    rows = rank_tests.rows_to_rank(a)
    groups, _ = Groups.by_value(rows)
    sizes = as_varying(groups.sums(1.0)[0])
    # How far a tie's rank lies from the highest of its ranks toward the lowest.
    fraction = {"average": 0.5, "min": 1.0, "max": 0.0}[method]
    ranks = sizes.cumsum() - (sizes - 1) * fraction
    codes = rows._with_values(np.maximum(groups.codes, 0))._as_varying()
    node = Step("move", codes._typical_length, _evaluate_look_up, ranks._node, codes._node)
    return codes._with_node(node, np.float64 if method == "average" else np.int64)


def median_abs_deviation(x: Traced, axis: Traced = 0, *, scale: Traced = 1.0) -> Number:
    median = reductions.numpy_reduction("median")
    x = as_floats(x)
    centre = median(x, axis, keepdims=current_trace().vectorized)
    return median(abs(x - centre), axis) / (_NORMAL_MAD if scale == "normal" else scale)


def winsorize(a: Traced, limits: Traced) -> Traced:
    """The twin of `mstats.winsorize`, which clips the rows at two of their order statistics.

    The real one returns a masked array. Later steps make it a hazard that a value would be masked.
    """
    low, high = real_value(limits) if isinstance(limits, list | tuple) else (limits, limits)
    rows = rank_tests.rows_to_rank(a)
    ordered = arrays.sort(rows)
    n = rows._count()
    if np.isinf(rows._column().values).any():  # a masked array hides an infinite mean
        refuse("winsorises infinite values")
    n_low = as_python_int(operate(np.trunc, n * float(low or 0)))
    n_high = as_python_int(operate(np.trunc, n * float(high or 0)))
    current_trace().has_masked_arrays = True
    return arrays.clip(rows, ordered[n_low], ordered[n - n_high - 1])


def entropy(pk: Traced, *, base: float = np.e) -> Number:
    """The twin of `entropy`, for one distribution, which need not sum to 1."""
    weights = as_floats(pk)
    return operate(entr, weights / weights.sum()).sum() / np.log(base)


_STATS: dict[str, Function] = {
    "entropy": entropy,
    "f_oneway": f_oneway,
    "gmean": gmean,
    "iqr": iqr,
    "kendalltau": rank_tests.kendalltau,
    "kruskal": rank_tests.kruskal,
    "ks_2samp": rank_tests.ks_2samp,
    "kurtosis": kurtosis,
    "linregress": linregress,
    "mannwhitneyu": rank_tests.mannwhitneyu,
    "median_abs_deviation": median_abs_deviation,
    "pearsonr": pearsonr,
    "rankdata": rankdata,
    "sem": sem,
    "skew": skew,
    "spearmanr": spearmanr,
    "trim_mean": trim_mean,
    "ttest_1samp": ttest_1samp,
    "ttest_ind": ttest_ind,
    "ttest_rel": ttest_rel,
    "variation": variation,
    "wilcoxon": rank_tests.wilcoxon,
    "zscore": zscore,
}
FUNCTIONS: dict[str, dict[str, Function]] = {
    "scipy.stats": _STATS,
    "scipy.stats.mstats": {"winsorize": winsorize},
}
