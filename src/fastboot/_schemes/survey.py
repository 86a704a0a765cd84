"""The scheme for a survey, which reads its design or its replicate weights."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from operator import length_hint
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastboot._data.labels import (
    column_names,
    is_list_of_arrays,
    is_list_of_factors,
    label_codes,
    numbers_by_row,
    renumbered,
)
from fastboot._data.samples import Data
from fastboot._data.weights import checked_weights
from fastboot._schemes.replicate_weights import (
    as_columns,
    checked_scales,
    refuse_if_only_factors,
    replicate_draw,
)
from fastboot._schemes.scheme import METHODS_WITHOUT_SE, Conventions, Design, Scheme
from fastboot._schemes.survey_stages import Stage, SurveyDraws, estimable
from fastboot._typing import Floats, Frame, Indices, Key, Mask, RowLabels

# A number, a column's name, any container of values, or None. `np.ndim` tells them apart.
_Setting = Any
_MOST_STAGES = 2
_WEIGHTS_RTOL = 1e-4  # published weights are rounded


@dataclass(frozen=True, repr=False, eq=False)
class Survey(Scheme):
    """Resample a survey's units within their strata, and weight the rows.

    This is the rescaled bootstrap of Rao, Wu and Yue (1992). A compiled statistic takes its
    weighted form: a mean is weighted, and a sum is a total. Any other needs a ``weights``
    parameter. The groups of ``by`` are domains of the one design.

    Parameters
    ----------
    weights : array or column name
        How many members of the population each row stands for.
    clusters : array or column name, or a list of two, optional
        The primary sampling units, numbered within strata or throughout. By default the rows. A
        list gives the units of the first stage and of the second, such as schools and pupils.
    strata : array or column name, optional
        The stratum of each row. By default there is only one.
    population : number, array or column name, or a list of two, optional
        The number of units in the population of each row's stratum, for the finite population
        correction. It matters if a notable proportion of them was sampled. A list adds the number
        of second-stage units in each row's cluster. Without that, a cluster's rows count as a small
        sample of it, unless the weights show that it was taken whole.
    replicates : list of column names, frame or matrix, optional
        Published replicate weights, in place of `clusters`, `strata` and `population`. They are
        the only resamples, and give Student's t interval.
    scale : float or array
        With `replicates`, the variance is ``sum(scale * (replicate - estimate) ** 2)``.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> design = fb.Survey([10, 10, 50, 50], strata=list("aabb"))
    >>> float(fb.bootstrap([1, 2, 3, 4], np.sum, scheme=design, rng=1).statistic)
    380.0
    """

    weights: RowLabels
    _: KW_ONLY
    clusters: RowLabels | None = None
    strata: RowLabels | None = None
    population: float | RowLabels | None = None
    replicates: Sequence[RowLabels] | Frame | ArrayLike | None = None
    scale: float | ArrayLike | None = None
    weighted = True
    has_domains = True
    label_fields = ("weights", "clusters", "strata", "population")

    def __post_init__(self) -> None:
        super().__post_init__()
        if getattr(self.weights, "ndim", 1) > 1:
            raise ValueError(
                "`weights` must be one column. Pass replicate weights as `replicates`, beside the "
                "full sample's weights and their `scale`."
            )
        if self.replicates is None:
            if self.scale is not None:
                raise TypeError("`scale` is for `replicates`.")
            return
        if any(setting is not None for setting in (self.clusters, self.strata, self.population)):
            raise TypeError("`replicates` take the place of `clusters`, `strata` and `population`.")
        columns = list(map(copy.copy, as_columns(self.replicates)))
        checked_scales(self.scale, len(columns))
        object.__setattr__(self, "replicates", columns)

    @property
    def columns(self) -> list[Hashable]:
        settings = [self.weights, self.strata, *self._by_stage("clusters")]
        settings += filter(_is_given_by_row, self._by_stage("population"))
        return column_names(*settings, *self._replicate_columns)

    @property
    def _replicate_columns(self) -> list[RowLabels]:
        return [] if self.replicates is None else as_columns(self.replicates)

    def _by_stage(self, name: str) -> list[_Setting]:
        """The `clusters` or the `population`, as a list with an entry for each stage given."""
        setting: _Setting = getattr(self, name)
        if setting is None:
            return []
        if not isinstance(setting, list | tuple):
            return [setting]
        n_rows = None if column_names(self.weights) else length_hint(self.weights)
        has_value_for_each_row = len(setting) == n_rows and not is_list_of_arrays(setting)
        may_be_stages = len(setting) <= _MOST_STAGES or is_list_of_factors(setting)
        if has_value_for_each_row or not may_be_stages:
            return [setting]
        if len(setting) > _MOST_STAGES:
            raise ValueError(
                f"`{name}` may have two stages. For more, give the first two as `clusters`, and "
                "only the first stage's `population`."
            )
        return list(setting)

    def with_weights(self, data: Data) -> Data:
        if len(data.samples) > 1:
            raise ValueError(
                "`Survey` describes one sample. Pass `paired=True` for several variables, and `by` "
                "or a mask for its domains."
            )
        weights = checked_weights("weights", self.weights, data)
        if self.replicates is not None:
            refuse_if_only_factors(self._replicate_columns, data, weights[0])
        return data.weighted(weights)

    def units(self, data: Data, sample: int) -> Indices | None:
        if self.clusters is None:
            return None
        unit_of_row = self._first_stage(data.as_given()).unit_of_row
        rows_in_use = data.samples[0].rows
        return unit_of_row if rows_in_use is None else unit_of_row[rows_in_use]

    def with_coded_labels(self, data: Data) -> Self:
        """A copy whose settings are plain arrays, with a value for every row that was given."""
        all_rows = data.as_given()

        def codes(name: str, labels: RowLabels) -> Indices:
            return label_codes(name, labels, all_rows)[0]

        def numbers(name: str, values: _Setting) -> Floats:
            return _numbers(name, values, all_rows)

        return replace(
            self,
            weights=numbers("weights", self.weights),
            clusters=[codes("clusters", x) for x in self._by_stage("clusters")] or None,
            strata=None if self.strata is None else codes("strata", self.strata),
            population=[numbers("population", x) for x in self._by_stage("population")] or None,
            replicates=[numbers("replicates", x) for x in self._replicate_columns] or None,
        )

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        """Apply the design of all the rows, even to a domain or to what `nan_policy` leaves."""
        self.refuse_extreme(extreme)
        weighted_data = data if data.is_weighted else self.with_weights(data)
        if self.replicates is not None:
            draw, source = replicate_draw(self._replicate_columns, self.scale, weighted_data)
            return Design(Conventions(self, ("t",), is_unbiased=True), [draw], None, source)
        return self.for_domains(data, key, 0).design(weighted_data, key, extreme)

    def for_domains(self, data: Data, key: Key, n_replicates: int) -> Scheme:
        if self.replicates is not None:
            return self
        return _Domains(self, SurveyDraws.of(*self._stages(data.as_given()), key, n_replicates))

    def _first_stage(self, all_rows: Data) -> Stage:
        strata = np.zeros(all_rows.sizes[0], dtype=np.intp)
        if self.strata is not None:
            strata = renumbered(label_codes("strata", self.strata, all_rows)[0])
        return self._stage(0, strata, all_rows)

    def _stage(self, number: int, group_of_row: Indices, all_rows: Data) -> Stage:
        """Read stage 0 or 1. By default its units are the rows, of an infinite population."""
        clusters, populations = self._by_stage("clusters"), self._by_stage("population")
        labels = np.arange(len(group_of_row))
        if number < len(clusters):
            (labels,) = label_codes("clusters", clusters[number], all_rows)
        population = populations[number] if number < len(populations) else np.inf
        return Stage.of(group_of_row, labels, _numbers("population", population, all_rows))

    def _stages(self, all_rows: Data) -> tuple[Stage, Stage | None]:
        """A second stage matters only if the first has clusters and a finite population."""
        first = self._first_stage(all_rows)
        n_stages = max(len(self._by_stage("clusters")), len(self._by_stage("population")))
        if self.clusters is None and n_stages > 1:
            raise ValueError("A `population` for each of two stages needs `clusters`.")
        if self.clusters is None or self.population is None:
            return first, None
        second = self._stage(1, first.unit_of_row, all_rows)
        if n_stages == 1:
            weights = _numbers("weights", self.weights, all_rows)
            is_whole = _is_taken_whole(first, second, weights)
            second = second._replace(populations=np.where(is_whole, second.sizes, np.inf))
        return estimable(first, second)


@dataclass(frozen=True, repr=False, eq=False)
class _Domains(Scheme):
    """A survey whose design has been read, once for all the groups of `by`."""

    survey: Survey
    draws: SurveyDraws
    weighted = has_domains = True

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        self.survey.refuse_extreme(extreme)
        draw, jackknife_draw = self.draws.of_sample(data.samples[0])
        conventions = Conventions(self.survey, METHODS_WITHOUT_SE, is_unbiased=True)
        return Design(conventions, [draw], [jackknife_draw])


def _is_taken_whole(first: Stage, second: Stage, weights: Floats) -> Mask:
    """The clusters of the strata whose weights are all N / n, as they are with no second stage.

    Where N is n, a weight of 1 may only be a placeholder. A stratum of one row counts as whole.
    """
    is_other = ~np.isclose(weights * first.fractions[first.group_of_row], 1, rtol=_WEIGHTS_RTOL)
    is_whole = (np.bincount(first.group_of_row, is_other) == 0) & (first.fractions < 1)
    return (is_whole | (np.bincount(first.group_of_row) == 1))[first.group_of_unit]


def _numbers(name: str, setting: _Setting, all_rows: Data) -> Floats:
    """A number for each row, from a column, an array or a single number."""
    if isinstance(setting, Mapping):
        raise TypeError(f"`{name}` needs a value for each row, as `strata.map(sizes)` has.")
    if name == "population" and not _is_given_by_row(setting):
        return np.full(all_rows.sizes[0], float(setting))
    return numbers_by_row(name, setting, all_rows)[0]


def _is_given_by_row(setting: _Setting) -> bool:
    """Whether a population is an array or a column's name, and not a single number."""
    return np.ndim(setting) > 0 or isinstance(setting, str)
