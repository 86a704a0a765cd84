"""scikit-learn's metrics of ranked scores, from running totals by threshold."""

import sys
from typing import Any

import numpy as np

from fastboot._compiler.constants import real_value
from fastboot._compiler.drawn import require_same_rows
from fastboot._compiler.fixed_arrays import FixedArray, as_fixed
from fastboot._compiler.grouping import Groups
from fastboot._compiler.numbers import Number, choose_number
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import operate, refuse
from fastboot._compiler.tables import Table
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import arrays
from fastboot._compiler.twins.reductions import as_floats, as_rows, paired_columns
from fastboot._compiler.twins.scores import as_score, one_line, weights_of
from fastboot._compiler.varying_arrays import VaryingArray, as_varying
from fastboot._statistics import formulas
from fastboot._typing import Array


def positives_of(y_true: Any, pos_label: Any = None) -> Rows:
    labels = one_line(y_true)
    if len(np.unique(labels._values)) > 2:
        refuse("scores many classes as two")
    return labels == (1 if pos_label is None else pos_label)


def _scores(y_score: Any) -> Rows:
    scores = one_line(y_score)
    return scores.astype(np.float64) if scores._values.dtype == np.float32 else scores


def _by_threshold(
    positive: Rows, y_score: Any, sample_weight: Any, only_positives: bool = False
) -> tuple[FixedArray, FixedArray, Array]:
    """The negatives and positives at each distinct score, from the highest down, and those scores.

    With `only_positives`, a negative counts at the next score that a positive has.
    """
    scores = _scores(y_score)
    require_same_rows([positive, scores])
    values = -scores._column().ordinal.values
    edges = np.unique(values[positive._values] if only_positives else values)
    codes = np.searchsorted(edges, values)
    groups = Groups(positive, np.where(codes < len(edges), codes, -1), len(edges))
    groups.finite_values(scores)
    weights = weights_of(groups, sample_weight)
    negatives, positives = groups.sums(weights * ~positive._values, weights * positive._values)
    return negatives, positives, -edges


def _running(values: FixedArray) -> VaryingArray:
    return as_varying(values).cumsum()


def _needs_both(negatives: Any, positives: Any) -> None:
    current_trace().add_hazard(
        (negatives._node == 0) | (positives._node == 0), "a resample has one class"
    )


def _area(positive: Rows, y_score: Any, sample_weight: Any) -> Number:
    if sample_weight is None:
        return Number(formulas.auc(*paired_columns(positive, _scores(y_score))))
    negatives, positives, _ = _by_threshold(positive, y_score, sample_weight)
    wins = as_varying(negatives) @ (_running(positives) - as_varying(positives) / 2)
    return wins / (negatives.sum() * positives.sum())


def classes_of(y_true: Any, y_score: Any, labels: Any = None) -> list[tuple[Rows, Rows]]:
    """For each column of scores, the rows of its class. Unless listed, each must be drawn."""
    truth, columns = one_line(y_true), as_rows(y_score)._columns()
    inside = truth._values if truth._where is None else truth._values[truth._where]
    members = [
        truth == label
        for label in np.unique(inside if labels is None else real_value(labels)).tolist()
    ]
    for each in members if labels is None else ():
        current_trace().add_hazard(each.sum()._node == 0, "a resample lacks a class")
    return list(zip(members, columns, strict=True))


def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: Any = "macro",
    sample_weight: Any = None,
    multi_class: str = "raise",
) -> Any:
    if not isinstance(y_score, Table):
        labels = one_line(y_true)
        area = _area(positives_of(labels, np.unique(labels._values)[-1]), y_score, sample_weight)
        if np.lib.NumpyVersion(sys.modules["sklearn"].__version__) < "1.6.0":  # those raise
            current_trace().add_hazard(np.isnan(area._node), "a resample has one class")
        return as_score(area, labels)
    classes = classes_of(y_true, y_score)
    weights = 1.0 if sample_weight is None else as_floats(sample_weight)
    if multi_class == "ovr":
        areas = [_area(own, scores, sample_weight) for own, scores in classes]
        sizes = [(own * weights).sum() for own, _ in classes]
    else:
        pairs = [(a, b[0]) for a in classes for b in classes if a is not b]
        areas = [
            _area(own[own | other], scores[own | other], None) for (own, scores), other in pairs
        ]
        sizes = [(own | other).sum() for (own, _), other in pairs]
    if average is None:
        return as_score(as_fixed(areas), y_true)
    shares = as_fixed({"macro": [1.0] * len(areas), "weighted": sizes}[average])
    return as_score(as_fixed(areas) @ shares / shares.sum(), y_true)


def average_precision_score(
    y_true: Any, y_score: Any, *, pos_label: Any = 1, sample_weight: Any = None
) -> Number:
    negatives, positives, _ = _by_threshold(
        positives_of(y_true, pos_label), y_score, sample_weight, True
    )
    found, hits = as_varying(positives), _running(positives)
    called = hits + _running(negatives)
    current_trace().add_hazard(positives.sum()._node == 0, "a resample has one class")
    return as_score(found @ (hits / operate(np.maximum, called, 1e-300)) / positives.sum(), y_true)


def _curve(y_true: Any, y_score: Any, pos_label: Any, sample_weight: Any) -> list[VaryingArray]:
    """The false and the true positives at each score that is drawn, and those scores."""
    negatives, positives, edges = _by_threshold(
        positives_of(y_true, pos_label), y_score, sample_weight
    )
    _needs_both(negatives.sum(), positives.sum())
    is_drawn = as_varying(negatives + positives) > 0
    return [
        each[is_drawn] for each in (_running(negatives), _running(positives), as_varying(edges))
    ]


def roc_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = True,
) -> Any:
    false, true, edges = _curve(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate:
        current_trace().add_hazard(false._count()._node < 3, "a resample has too few scores")
        bends = (arrays.diff(arrays.diff(false)) != 0) | (arrays.diff(arrays.diff(true)) != 0)
        corners = arrays.concatenate([[True], bends, [True]])
        false, true, edges = false[corners], true[corners], edges[corners]
    rates = (arrays.concatenate([[0.0], each]) / each[-1] for each in (false, true))
    return *rates, arrays.concatenate([[np.inf], edges])


def precision_recall_curve(
    y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None
) -> Any:
    false, true, edges = _curve(y_true, y_score, pos_label, sample_weight)
    precision, recall = true / (true + false), true / true[-1]
    return (
        arrays.concatenate([precision[::-1], [1.0]]),
        arrays.concatenate([recall[::-1], [0.0]]),
        edges[::-1],
    )


def auc(x: Any, y: Any) -> Number:
    line = as_varying(x)
    steps = line[1:] - line[:-1]
    falls, rises = steps.min()._node < 0, steps.max()._node > 0
    current_trace().add_hazard(falls & rises, "a resample's curve turns back")
    area = arrays.trapezoid(y, x)
    return Number(choose_number(falls, -area, area)._node, float)
