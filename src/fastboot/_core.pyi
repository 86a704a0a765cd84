"""The types of the compiled kernel. Its `.pyx` files describe each name in full.

Samplers and reducers pickle as their arguments, and so take them only by position.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastboot._typing import Array, Floats, Indices, Key, Mask

TILE_REPLICATES: int  # replicates that pass over the data together
MOST_FIXED_POINT_COLUMNS: int  # more columns than this are quicker in `Sums`
PATTERN_COLUMNS: int  # in each block of `zero_blocks`
OPERATIONS: dict[object, int]  # the code of each NumPy function that `run_fused` can apply
SIMD_LEVEL: str  # the instruction set in use
SIMD_LEVELS: tuple[str, ...]  # those that this processor runs, the fastest first

# Samplers.

class Sampler:
    """Says how often each unit is drawn, in any replicate that it is asked for."""

    @property
    def n_units(self) -> int: ...
    @property
    def n_draws(self) -> int: ...
    @property
    def counts_are_doubles(self) -> bool:
        """Whether the counts are stored as doubles, not bytes."""
    @property
    def real(self) -> bool:
        """Whether the counts may be fractional weights."""
    @property
    def cost(self) -> float:
        """The rough time to draw a replicate, in nanoseconds for each unit."""

class EachUnitOnce(Sampler):
    """Takes every unit once. A list of its units is a random permutation within segments."""

    def __init__(self, sizes: Sequence[int], key: Key = ..., sample: int = ..., /) -> None: ...

class AllPermutations(EachUnitOnce):
    """Enumerates the permutations within segments: replicate b is number b // period."""

    def __init__(self, sizes: Sequence[int], period: int, /) -> None: ...

class Relabelling(Sampler):
    """Assigns `sizes[g, h]` rows of stratum h to group g, at random."""

    def __init__(self, key: Key, sizes: Array | list[list[int]], sample: int = ..., /) -> None: ...
    def stratum_sizes(self) -> list[int]: ...
    def over(self, multiplicities: Array, sizes: list[int]) -> Sampler:
        """Return an equivalent sampler whose unit i stands for `multiplicities[i]` equal rows."""

class AllRelabellings(Relabelling):
    """Enumerates the relabellings."""

    def __init__(self, sizes: Sequence[Sequence[int]], /) -> None: ...

class SignFlips(Sampler):
    """Flips signs, or swaps within pairs: for each of n rows, takes either unit i or unit n + i."""

    def __init__(self, key: Key, n_rows: int, is_enumerated: bool, /) -> None: ...
    @property
    def is_enumerated(self) -> bool:
        """Whether the flips are enumerated, not random."""
    def as_bits(self) -> Sampler:
        """Return a sampler of the same draws that writes the first n units as bits."""
    def first_half(self) -> Sampler:
        """Return a sampler of the same draws that writes only the first n units."""

class Multinomial(Sampler):
    """Draws with replacement within each segment, with every unit equally likely."""

    def __init__(
        self,
        key: Key,
        sample: int,
        sizes: Sequence[int],
        draws: Sequence[int],
        totals: Array | None = ...,
        /,
    ) -> None: ...
    @property
    def tiny(self) -> bool:
        """Whether it is small enough for `as_list`."""
    def as_list(self) -> Sampler:
        """Return a sampler that writes the same draws as a list of units."""
    def stratum_sizes(self) -> list[int]: ...
    def over(self, multiplicities: Array, sizes: list[int]) -> Sampler:
        """Return an equivalent sampler whose unit i stands for `multiplicities[i]` equal rows."""

class Categorical(Sampler):
    """Draws rows with replacement, where unit i stands for `multiplicities[i]` equal rows."""

    def __init__(
        self,
        key: Key,
        sample: int,
        multiplicities: Array,
        sizes: Sequence[int],
        draws: Sequence[int],
        draws_rows: bool,
        /,
    ) -> None: ...

class WeightsFromCounts(Sampler):
    """Gives unit i the weight `bases[i] + slopes[i] * prod(inner_counts[sources[:, i]])`."""

    def __init__(
        self,
        inner: Sampler,
        sources: Indices,
        bases: Floats | float,
        slopes: Floats | float,
        real: bool = ...,
        /,
    ) -> None: ...

class GivenWeights(Sampler):
    """Replicate b has line b of `weights`, of shape (replicates, units)."""

    def __init__(self, weights: Floats, /) -> None: ...

class GivenCounts(Sampler):
    """Replicate b has the counts `table[b, units]`, which are bytes. The `units` increase."""

    def __init__(self, table: Array, units: Indices, /) -> None: ...

class DiscreteDistribution:
    """A distribution on 0, 1, 2, ..., with these cumulative probabilities."""

    def __init__(self, cumulative: Floats, /) -> None: ...

class Blocks(Sampler):
    """The block bootstrap. A block has `length` rows, or one more than a draw of `extra_rows`."""

    def __init__(
        self,
        key: Key,
        sample: int,
        n_rows: int,
        n_starts: int,
        length: int,
        extra_rows: DiscreteDistribution | None,
        /,
    ) -> None: ...
    def as_spans(self) -> Sampler:
        """Return a sampler that writes the same blocks as a list of spans."""
    def with_stream(self, key: Key, sample: int) -> Sampler:
        """Return the same kind of sampler with other random streams."""

class Dirichlet(Sampler):
    """The Bayesian bootstrap's weights, scaled to add up to the number of rows."""

    def __init__(self, key: Key, sample: int, n_rows: int, is_large: bool, /) -> None: ...
    def stratum_sizes(self) -> list[int]: ...
    def over(self, multiplicities: Array, sizes: list[int]) -> Sampler:
        """Return an equivalent sampler whose unit i stands for `multiplicities[i]` equal rows."""

class FewUnits(Sampler):
    """Draws a small part of the units, in a time that follows the draws."""

    def __init__(
        self, key: Key, sample: int, n_rows: int, n_draws: int, replaces: bool, /
    ) -> None: ...
    @property
    def replaces(self) -> bool: ...
    def as_list(self) -> Sampler:
        """Return a sampler that writes the same draws as a list of units."""

class EqualWeights(Sampler):
    """Gives every unit the same weight, draws / n_units."""

    def __init__(self, n_units: int, draws: int, /) -> None: ...

class LargeCountMultinomial(Sampler):
    """Multinomial counts of any size, for when the draws far outnumber the units."""

    def __init__(
        self, key: Key, sample: int, n_units: int, draws: int, poisson: DiscreteDistribution, /
    ) -> None: ...

class WildWeights(Sampler):
    """Gives each unit an independent draw from `values` as its weight."""

    def __init__(
        self, key: Key, n_units: int, values: Floats, distribution: DiscreteDistribution | None, /
    ) -> None: ...

class AllMultisets(Sampler):
    """Enumerates the distinct bootstrap resamples: replicate b is number b // period."""

    def __init__(self, sizes: Sequence[int], period: int, /) -> None: ...

class LeaveOut(Sampler):
    """The jackknife: replicate b leaves out the units `members[ends[b]:ends[b + 1]]`."""

    def __init__(
        self, n_units: int, members: Indices, ends: Indices, stand_ins: Indices | None, /
    ) -> None: ...

class Nested(Sampler):
    """The inner bootstrap: replicate r is drawn from resample r // period of `outer`."""

    def __init__(self, outer: Sampler, inner: Sampler, period: int, /) -> None: ...

# Reducers.

class Reducer:
    """Turns the counts of each replicate into `n_outputs` numbers."""

    @property
    def n_outputs(self) -> int: ...

class FixedPointSum(Reducer):
    """The sum of one column, computed in integers. Use it only if it `is_accurate`."""

    def __init__(self, column: Floats, /) -> None: ...
    @property
    def is_accurate(self) -> bool: ...

class Sums(Reducer):
    """The sum of each column of data in a matrix from `zero_columns`."""

    def __init__(self, columns: Floats, n_units: int, /) -> None: ...

class CrossedSums(Reducer):
    """The sum of each line of `terms`, whose columns are the cells of crossed clusters."""

    def __init__(
        self,
        terms: Floats,
        inner: Indices,
        first_inner: int,
        outer: Indices,
        outer_units: Indices,
        n_units: int,
        /,
    ) -> None: ...

class QuantileNeighbours(Reducer):
    """The two order statistics between which a quantile lies."""

    def __init__(
        self,
        n_units: int,
        units: Indices,
        values: Floats,
        fraction: float,
        weights: Floats | None = ...,
        are_fractional: bool = ...,
        /,
    ) -> None: ...

class TrimmedMean(Reducer):
    """The mean after cutting this proportion from each end."""

    def __init__(
        self, n_units: int, units: Indices, values: Floats, proportion: float, /
    ) -> None: ...

class AreaUnderCurve(Reducer):
    """The area under the ROC curve."""

    def __init__(
        self,
        n_units: int,
        negatives: Indices,
        positives: Indices,
        n_below: Indices,
        n_at_most: Indices,
        /,
    ) -> None: ...

class RankCorrelation(Reducer):
    """Spearman's correlation."""

    def __init__(self, n_units: int, by_x: Indices, by_y: Indices, ties: Indices, /) -> None: ...

class AboveThreshold(Reducer):
    """The count and the sum of the rows above a threshold, and its distance to the nearest key."""

    def __init__(
        self,
        n_units: int,
        units: Indices,
        keys: Floats,
        values: Floats,
        anchor: int,
        inclusive: bool,
        /,
    ) -> None: ...

class CrossProducts(Reducer):
    """The products that `solve` takes, from rows of k predictors and a response."""

    def __init__(
        self, rows: Floats, k: int, units: NDArray[np.int32], weights: Floats, n_units: int, /
    ) -> None: ...

class PickedResiduals(Reducer):
    """The regressions of pairs of resampled residuals on an orthonormal basis."""

    def __init__(
        self,
        basis: Floats,
        residuals: Floats,
        loadings: Floats,
        levels: NDArray[np.int32] | None,
        level_basis: Floats | None,
        /,
    ) -> None: ...

class ScoreProducts(Reducer):
    """The middle of a sandwich estimate, as a k by k matrix."""

    def __init__(
        self,
        k: int,
        units_are_rows: bool,
        base_scores: Floats,
        score_slopes: Floats,
        stratum_edges: Indices,
        unit_edges: Indices | None = None,
        /,
    ) -> None: ...

class KolmogorovDistance(Reducer):
    """The Kolmogorov-Smirnov distance between the data and a resample."""

    def __init__(self, n_units: int, units: Indices, is_last_of_ties: Array, /) -> None: ...

# Running a sampler.

def reduce(
    sampler: Sampler,
    reducers: list[Reducer],
    first_units: list[int],
    start: int,
    stop: int,
    inputs: Floats | None = ...,
) -> Floats:
    """Return the reducers' outputs for [start, stop), of shape (outputs, replicates)."""

def counts(sampler: Sampler, replicates: Array) -> Array:
    """Return how often each unit is drawn, as uint8 or float64 of shape (replicates, units)."""

def units(sampler: Sampler, start: int, stop: int) -> Indices:
    """Return the drawn units in the order that a callable sees, of shape (replicates, draws)."""

def order_statistics(
    sampler: Sampler,
    replaces: bool,
    group_sizes: Array,
    level_edges: Array,
    levels: Floats,
    start: int,
    stop: int,
) -> tuple[Floats, Indices]:
    """Draw each group's count, and the sorted positions on either side of each quantile."""

def sampler_of_tables(source: Sampler, row_totals: Array, column_totals: Array) -> Sampler:
    """Return a sampler whose counts are the cells of a random table with these margins."""

def autoregressive_series(
    times: Array, residuals: Floats, coefficients: Floats, mean: float, burn_in: int
) -> Floats:
    """Return the series whose innovations are `residuals[-1 - times]`: (series, rows)."""

def permuted_dot_products(
    x: Floats, y: Floats, x_sampler: Sampler, y_sampler: Sampler | None, start: int, stop: int
) -> Floats:
    """Return the sum of x * y after each is permuted, of shape (lanes, replicates)."""

def first_words(streams: NDArray[np.uint64], n_steps: int) -> NDArray[np.uint64]:
    """Return the generator's first raw words in each stream, for batteries of randomness tests."""

# Sums and scans of plain arrays.

def zero_columns(n_columns: int, n_units: int) -> Floats:
    """Return an aligned matrix of zeros for `Sums`, of shape (n_columns, n_units rounded up)."""

def all_finite(values: Floats) -> bool: ...
def origins_to_subtract(values: Floats) -> Floats | None:
    """Return an origin to subtract from each lane, of shape (*lanes, 1), or None if all are 0."""

def lane_sums(terms: Array) -> Floats:
    """Return the sums along the last axis, of shape (*lanes, 1)."""

def leave_one_out_sums(terms: Array) -> Floats:
    """Return the leave-one-out sums along the last axis."""

def run_fused(steps: Array, varying: list[Floats], fixed: Floats, n_constant: int) -> Floats | None:
    """Run a program of elementwise steps. Return its result, or None if a check fails."""

def remainders(totals: Floats, partial_sums: Floats) -> Floats:
    """Return `totals[:, None] - partial_sums`."""

def concordance_with_earlier(n_earlier: Indices, ranks: Indices) -> NDArray[np.int64]:
    """Return, for each row i, the sum of sign(ranks[i] - ranks[j]) over j < n_earlier[i]."""

def call_on_rows(capsule: object, with_data: bool, x: Floats, y: Floats = ...) -> Floats:
    """Call a user's compiled statistic on each resample, which is a row of `x` and of `y`."""

# Steps that start from an array of counts, of shape (replicates, rows).

def keyed_rows(keys: Array) -> NDArray[np.int32]:
    """Return pairs of a row's number and its key, in the order that `sums_by_key` needs."""

def sums_by_key(counts: Array, pairs: Array, terms: Floats, n_keys: int) -> Floats:
    """Return each key's sums of `terms` under the counts, of shape (columns, replicates, keys)."""

def repeat_by_counts(counts: Array, rows: Array, values: Floats, longest: int) -> Floats:
    """Return each resample as a sequence of values, of shape (replicates, longest)."""

def kept(values: Floats, keep: Array, longest: int) -> Floats:
    """Return each replicate's values where `keep` is 1, moved to the front."""

def running_totals(values: Floats) -> Floats:
    """Return `np.cumsum(values, axis=1)`."""

def prefix_sums(values: Floats, lengths: Array) -> Floats:
    """Return the sum of `values[r, :lengths[r]]` for each r."""

def discordant_pairs(counts: Array, rows: Array, ranks: Array) -> Floats:
    """Return each resample's number of discordant pairs."""

# Regression and validation.

def ordered_product(left: Array, right: Floats) -> Floats:
    """Return `left @ right`, with each entry added up in the same order whatever the shapes."""

def totals_of_lines(
    lines: Floats, codes: NDArray[np.int32], factors: Floats, n_codes: int
) -> Floats:
    """Return the total of the lines with each code, once they are multiplied by their factors."""

def r_factors(
    columns: Floats,
    response: Floats,
    edges: Indices,
    rows: Indices | None = None,
    scales: Floats | None = None,
) -> Floats:
    """Return the R factor of the columns and then the response, in each of some sets of rows."""

def divide_by_r_factor(columns: Floats, r_factor: Floats, out: Floats) -> None:
    """Solve `r_factor.T @ out = columns`."""

def solve(
    products: Floats, k: int, least_pivot: float, n_optional: int = 0, null_pivot: float = 0
) -> Floats:
    """Solve each replicate's normal equations. A pivot not above `least_pivot` gives NaN."""

def fixed_effects(
    levels: NDArray[np.int32],
    edges: Indices,
    weights: Floats,
    sums: Floats,
    tolerances: Floats,
    most_steps: int,
    check: Callable[[], None],
) -> Floats:
    """Return the effects that best fit some variables, given their weighted sums in each level."""

def products_between_levels(
    counts: Array,
    units: NDArray[np.int32],
    levels: NDArray[np.int32],
    edges: Indices,
    terms: Floats,
    k: int,
    tolerances: Floats,
    most_steps: int,
    check: Callable[[], None],
    level_sums: Floats | None = None,
) -> Floats:
    """Return the part of each replicate's cross products that the fixed effects explain."""

def products_of_level_sums(sums: Floats, k: int) -> Floats:
    """Return what `products_between_levels` does for one factor, given its `level_sums`."""

def zero_blocks(n_columns: int, n_units: int, n_values: int) -> Floats:
    """Return zeros for `sums_by_pattern`, of shape (blocks, units rounded up, PATTERN_COLUMNS)."""

def patterns_of_picks(sampler: Sampler, n_values: int, start: int, stop: int) -> Array:
    """Return the patterns of the replicates [start, stop), for `sums_by_pattern`."""

def sums_by_pattern(patterns: Array, values: Floats, blocks: Floats) -> Floats:
    """Return each column's sum times the units' picked values: (replicates, columns rounded up)."""

def dots_of_runs(sums: Floats, lefts: Indices, rights: Indices, length: int) -> Floats:
    """Return dot products of runs within each line of `sums`, with the shape (products, lines)."""

def shapley_r_squared(covariances: Floats, edges: Indices) -> Floats:
    """Return the Shapley value in R^2 of each group of predictors, for each replicate."""

def tally_losses(losses: Floats, counts: Array, row_tallies: Floats) -> tuple[float, float]:
    """Tally one fit's losses, and return its mean held-out loss and its optimism."""

def tally_squared_errors(
    coefficients: Floats, columns: Floats, counts: Array, row_tallies: Floats
) -> Floats:
    """Tally the losses `(coefficients @ columns) ** 2` of several fits, as `tally_losses` does."""

# Fits under the counts.

FIT_IS_REGULAR: int
FIT_IS_FLAT: int
FIT_HAS_FAILED: int

class Newton:
    """A likelihood in the linear predictor `offset + shift @ predictors`, and its maximum."""

    p: int
    n_rows: int
    def maximize(
        self,
        counts: Array,
        factors: Floats | None = None,
        penalty_slopes: Floats | None = None,
        penalties: Floats | None = None,
        check: Callable[[], None] | None = None,
    ) -> tuple[Floats, Array]: ...
    def derivatives(self, counts: Array, shift: Floats) -> tuple[Floats, Floats]: ...

class GeneralizedLinear(Newton):
    """The likelihood of independent rows from an exponential family."""

    def __init__(
        self,
        predictors: Floats,
        offset: Floats,
        response: Floats,
        weights: Floats,
        family: str,
        unit: float,
        /,
    ) -> None: ...

class PartialLikelihood(Newton):
    """Cox's partial likelihood."""

    def __init__(
        self,
        predictors: Floats,
        offset: Floats,
        response: Floats,
        weights: Floats,
        order: Indices,
        times: Indices,
        copies: Floats,
        counts_are_copies: bool,
        /,
    ) -> None: ...

class PoissonEffects(Newton):
    """The Poisson likelihood, with the fixed effects of some factors profiled out."""

    def __init__(
        self,
        predictors: Floats,
        offset: Floats,
        response: Floats,
        weights: Floats,
        levels: Indices,
        most_sweeps: int,
        /,
    ) -> None: ...
    def scores(self) -> Floats: ...

class ConditionalLogistic(Newton):
    """The likelihood of which rows are the cases, given how many each group has."""

    def __init__(
        self,
        predictors: Floats,
        offset: Floats,
        response: Floats,
        weights: Floats,
        order: Indices,
        edges: Indices,
        /,
    ) -> None: ...
    def scores(self) -> Floats: ...

def linear_predictors(coefficients: Floats, columns: Floats, n_rows: int) -> Floats: ...
def sums_of_drawn(counts: Array, values: Floats) -> Floats: ...
def auc_of_scores(
    counts: Array, scores: Floats, sorted_rows: Indices, is_positive: Array
) -> Floats: ...

# Censored times.

HALF_ROUNDING: float

class ExtraRow(IntEnum):
    NO_EXTRA_ROW = 0
    SURVIVES = 1
    FAILS = 2

class RiskSets(Reducer):
    def under_counts(self, counts: Array, inputs: Floats | None = None) -> Floats: ...
    def under_pairings(self, partners: Indices) -> Floats: ...

class KaplanMeier(RiskSets):
    def __init__(
        self,
        n_units: int,
        units: Indices,
        times: Floats,
        is_event: Mask,
        weights: Floats,
        extra_row: ExtraRow,
        /,
    ) -> None: ...

class MedianCrossing(KaplanMeier): ...

class SurvivalAt(KaplanMeier):
    def __init__(
        self,
        n_units: int,
        units: Indices,
        times: Floats,
        is_event: Mask,
        weights: Floats,
        extra_row: ExtraRow,
        at: Floats,
        /,
    ) -> None: ...

class RestrictedMean(KaplanMeier):
    def __init__(
        self,
        n_units: int,
        units: Indices,
        times: Floats,
        is_event: Mask,
        weights: Floats,
        extra_row: ExtraRow,
        limit: float,
        /,
    ) -> None: ...

class Concordance(RiskSets):
    def __init__(
        self, n_units: int, units: Indices, times: Floats, is_event: Mask, ranks: Indices, /
    ) -> None: ...

class LogRank(RiskSets):
    def __init__(
        self, n_units: int, units: Indices, times: Floats, is_event: Mask, groups: Indices, /
    ) -> None: ...

def concordance_of_scores(
    counts: ArrayLike, scores: ArrayLike, times: ArrayLike, events: ArrayLike
) -> Floats: ...

# Sums over pairs of rows.

def quadratic_forms(
    first: Floats, matrix: Floats, second: Floats, is_lower_triangular: bool
) -> Floats: ...
def permuted_matrix_products(
    permuted: Floats, fixed: Floats, orders: Indices, is_lower_triangular: bool
) -> Floats: ...
def match_rows(columns: Floats, examples: Floats) -> Indices:
    """Return, for each row, the number of the first example that equals it, or -1."""
