"""Twins of scikit-learn's metrics of ranked scores, from cumulative totals by threshold."""

import itertools

import numpy as np

from fastboot._compiler.constants import real_value
from fastboot._compiler.drawn import require_same_rows
from fastboot._compiler.fitted_rows import FittedRows
from fastboot._compiler.fixed_arrays import FixedArray, as_fixed
from fastboot._compiler.grouping import Groups
from fastboot._compiler.numbers import Number, choose_number
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Traced, operate, refuse
from fastboot._compiler.tables import Table
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import arrays, fitted_scores
from fastboot._compiler.twins.operands import (
    as_floats,
    as_rows,
    is_older_than,
    paired_columns,
    require_rows,
)
from fastboot._compiler.twins.scores import (
    are_permuted_separately,
    as_score,
    cross_totals,
    positive_weights,
)
from fastboot._compiler.varying_arrays import VaryingArray, as_varying
from fastboot._statistics import formulas
from fastboot._typing import Array

_MIN_DENOMINATOR = 1e-300  # turns 0 / 0 into 0 at a threshold that no drawn row reaches


def positive_mask(y_true: Traced, pos_label: Traced = None) -> Rows:
    """Return which rows are in the positive class, and refuse more than two classes."""
    labels = require_rows(y_true)
    if len(np.unique(labels._values)) > 2:
        refuse("scores many classes as two")
    return labels == (1 if pos_label is None else pos_label)


def _score_rows(y_score: Traced) -> Rows:
    """Return scores as rows. Only their order matters, so float32 can be widened safely."""
    scores = require_rows(y_score)
    return scores.astype(np.float64) if scores._values.dtype == np.float32 else scores


def _totals_by_threshold(
    is_positive: Rows, y_score: Traced, sample_weight: Traced, only_positives: bool = False
) -> tuple[FixedArray, FixedArray, Array]:
    """Return the negatives and the positives at each distinct score, and those scores.

    The scores run from the highest down. With `only_positives`, they are only those that some
    positive row has, and a negative row counts at the highest of them that it reaches.
    """
    scores = _score_rows(y_score)
    negated = -scores._column().ordinal.values  # so that the highest score sorts first
    if are_permuted_separately(is_positive, scores):  # any score may then be that of a positive row
        distinct, codes = np.unique(negated, return_inverse=True)
        by_score = Groups(scores, codes, len(distinct))
        by_score.finite_values(scores)  # for its checks
        by_class = Groups(is_positive, is_positive._values.astype(np.intp), 2)
        negatives, positives = cross_totals(by_class, by_score, sample_weight)
        return negatives, positives, -distinct

    require_same_rows([is_positive, scores])
    distinct = np.unique(negated[is_positive._values] if only_positives else negated)
    codes = np.searchsorted(distinct, negated)
    groups = Groups(is_positive, np.where(codes < len(distinct), codes, -1), len(distinct))
    groups.finite_values(scores)  # for its checks
    weights = positive_weights(groups, sample_weight)
    negatives, positives = groups.sums(
        weights * ~is_positive._values, weights * is_positive._values
    )
    return negatives, positives, -distinct


def _cumulative(totals: FixedArray) -> VaryingArray:
    return as_varying(totals).cumsum()


def _binary_auc(is_positive: Rows, y_score: Traced, sample_weight: Traced) -> Number:
    """Return the probability that a positive row outscores a negative one, with ties as half."""
    if sample_weight is None and isinstance(y_score, FittedRows):
        return fitted_scores.auc(is_positive, y_score)
    if sample_weight is None:
        return Number(formulas.auc(*paired_columns(is_positive, _score_rows(y_score))))
    negatives, positives, _ = _totals_by_threshold(is_positive, y_score, sample_weight)
    wins = as_varying(negatives) @ (_cumulative(positives) - as_varying(positives) / 2)
    return wins / (negatives.sum() * positives.sum())


def class_masks_and_scores(
    y_true: Traced, y_score: Traced, labels: Traced = None
) -> list[tuple[Rows, Rows]]:
    """Return, for each class in sorted order, the mask of its rows and its column of scores.

    Unless the `labels` are given, it is a hazard that a resample lacks a class.
    """
    truth = require_rows(y_true)
    score_columns = as_rows(y_score)._columns()
    selected = truth._inside_mask(truth._values)
    classes = np.unique(selected if labels is None else real_value(labels)).tolist()
    masks = [truth == label for label in classes]
    if labels is None:
        for in_class in masks:
            current_trace().add_hazard(in_class.sum()._node == 0, "a resample lacks a class")
    return list(zip(masks, score_columns, strict=True))


def roc_auc_score(
    y_true: Traced,
    y_score: Traced,
    *,
    average: str | None = "macro",
    sample_weight: Traced = None,
    multi_class: str = "raise",
) -> Traced:
    """The twin of `roc_auc_score`, for two classes or for a column of scores for each class."""
    if sample_weight is None and fitted_scores.are_of_outside_rows(y_true, y_score):
        return fitted_scores.outside_auc(y_true, y_score).item()
    if not isinstance(y_score, Table):
        labels = require_rows(y_true)
        is_positive = positive_mask(labels, pos_label=np.unique(labels._values)[-1])
        area = _binary_auc(is_positive, y_score, sample_weight)
        if is_older_than("sklearn", "1.6.0"):  # these raise where later versions give NaN
            current_trace().add_hazard(np.isnan(area._node), "a resample has one class")
        return as_score(area, labels)

    classes = class_masks_and_scores(y_true, y_score)
    row_weights = 1.0 if sample_weight is None else as_floats(sample_weight)
    if multi_class == "ovr":  # each class against the rest
        areas = [_binary_auc(in_class, scores, sample_weight) for in_class, scores in classes]
        sizes = [(in_class * row_weights).sum() for in_class, _ in classes]
    else:  # each class against each other class
        areas, sizes = [], []
        for (in_class, scores), (in_other, _) in itertools.permutations(classes, 2):
            in_pair = in_class | in_other
            areas.append(_binary_auc(in_class[in_pair], scores[in_pair], sample_weight=None))
            sizes.append(in_pair.sum())
    if average is None:
        return as_score(as_fixed(areas), y_true)
    area_weights = as_fixed({"macro": [1.0] * len(areas), "weighted": sizes}[average])
    return as_score(as_fixed(areas) @ area_weights / area_weights.sum(), y_true)


def average_precision_score(
    y_true: Traced, y_score: Traced, *, pos_label: Traced = 1, sample_weight: Traced = None
) -> Number:
    """The twin of `average_precision_score`: the mean precision at the positive rows' scores."""
    negatives, positives, _ = _totals_by_threshold(
        positive_mask(y_true, pos_label), y_score, sample_weight, only_positives=True
    )
    true_positives = _cumulative(positives)
    predicted_positives = true_positives + _cumulative(negatives)
    current_trace().add_hazard(positives.sum()._node == 0, "a resample has one class")
    precision = true_positives / operate(np.maximum, predicted_positives, _MIN_DENOMINATOR)
    return as_score(as_varying(positives) @ precision / positives.sum(), y_true)


def _curve_counts(
    y_true: Traced, y_score: Traced, pos_label: Traced, sample_weight: Traced
) -> tuple[VaryingArray, VaryingArray, VaryingArray]:
    """Return the false and the true positives at each score that is drawn, and those scores."""
    negatives, positives, thresholds = _totals_by_threshold(
        positive_mask(y_true, pos_label), y_score, sample_weight
    )
    has_one_class = (negatives.sum()._node == 0) | (positives.sum()._node == 0)
    current_trace().add_hazard(has_one_class, "a resample has one class")
    is_drawn = as_varying(negatives + positives) > 0
    return (
        _cumulative(negatives)[is_drawn],
        _cumulative(positives)[is_drawn],
        as_varying(thresholds)[is_drawn],
    )


def roc_curve(
    y_true: Traced,
    y_score: Traced,
    *,
    pos_label: Traced = None,
    sample_weight: Traced = None,
    drop_intermediate: bool = True,
) -> tuple[VaryingArray, VaryingArray, VaryingArray]:
    """The twin of `roc_curve`: the false and the true positive rates, and their thresholds."""
    false_positives, true_positives, thresholds = _curve_counts(
        y_true, y_score, pos_label, sample_weight
    )
    if drop_intermediate:  # keep the two ends, and the points with a nonzero second difference
        current_trace().add_hazard(
            false_positives._count()._node < 3, "a resample has too few scores"
        )
        false_bends = arrays.diff(arrays.diff(false_positives)) != 0
        true_bends = arrays.diff(arrays.diff(true_positives)) != 0
        is_kept = arrays.concatenate([[True], false_bends | true_bends, [True]])
        false_positives = false_positives[is_kept]
        true_positives = true_positives[is_kept]
        thresholds = thresholds[is_kept]
    return (
        arrays.concatenate([[0.0], false_positives]) / false_positives[-1],
        arrays.concatenate([[0.0], true_positives]) / true_positives[-1],
        arrays.concatenate([[np.inf], thresholds]),
    )


def precision_recall_curve(
    y_true: Traced, y_score: Traced, *, pos_label: Traced = None, sample_weight: Traced = None
) -> tuple[VaryingArray, VaryingArray, VaryingArray]:
    """The twin of `precision_recall_curve`, whose thresholds run from the lowest up."""
    false_positives, true_positives, thresholds = _curve_counts(
        y_true, y_score, pos_label, sample_weight
    )
    precision = true_positives / (true_positives + false_positives)
    recall = true_positives / true_positives[-1]
    return (
        arrays.concatenate([precision[::-1], [1.0]]),
        arrays.concatenate([recall[::-1], [0.0]]),
        thresholds[::-1],
    )


def auc(x: Traced, y: Traced) -> Number:
    """The twin of `auc`: the area under a curve along which `x` only rises or only falls."""
    x_values = as_varying(x)
    steps = x_values[1:] - x_values[:-1]
    falls = steps.min()._node < 0
    rises = steps.max()._node > 0
    current_trace().add_hazard(falls & rises, "a resample's curve turns back")
    area = arrays.trapezoid(y, x)
    return Number(choose_number(falls, -area, area)._node, float)
