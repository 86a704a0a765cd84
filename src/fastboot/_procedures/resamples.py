"""Lists the resamples that `bootstrap` draws, for users who write their own loop."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from fastboot import _checks
from fastboot._data.samples import MAX_ROWS, Data, Sample, Variable
from fastboot._keys import draw_key
from fastboot._schemes.draw import Draw, drawn_rows
from fastboot._schemes.scheme import Scheme, as_scheme
from fastboot._typing import Array, Indices, RandomStateLike, Seed

_CHUNK_CELLS = 1 << 16  # about so many row numbers or counts are drawn at a time

Size = int | np.integer[Any]
Sizes = Sequence[int] | NDArray[np.integer[Any]]
# Given each sample's draw and a range of replicates, it returns each sample's resamples.
ChunkMaker = Callable[[Sequence[Draw], int, int], Sequence[Array]]


@overload
def indices(
    n: Size,
    n_resamples: int,
    *,
    scheme: Scheme | None = None,
    rng: Seed = None,
    random_state: RandomStateLike = None,
) -> Iterator[Indices]: ...


@overload
def indices(
    n: Sizes,
    n_resamples: int,
    *,
    scheme: Scheme | None = None,
    rng: Seed = None,
    random_state: RandomStateLike = None,
) -> Iterator[tuple[Indices, ...]]: ...


def indices(
    n: Size | Sizes,
    n_resamples: int,
    *,
    scheme: Scheme | None = None,
    rng: Seed = None,
    random_state: RandomStateLike = None,
) -> Iterator[Array | tuple[Array, ...]]:
    """Iterate over the rows of each resample that `bootstrap` draws from this `rng`.

    Parameters
    ----------
    n : int or sequence of int
        The number of rows in the sample, or in each of several unpaired samples.
    n_resamples : int
        The number of resamples.
    scheme : scheme, optional
        How to resample; see `bootstrap`. There is no data to look at here, so give any labels as
        arrays and not as column names, and give a block scheme its length.
    rng : int or numpy.random.Generator, optional
        A seed or generator that makes the result repeatable; see `bootstrap`.
    random_state : int or numpy.random.RandomState, optional
        SciPy's older alternative to `rng`; see `bootstrap`.

    Yields
    ------
    ndarray or tuple of ndarray
        The row numbers of one resample, in the order in which `bootstrap` passes the rows to a
        statistic. If `n` is a sequence, a tuple with an array for each sample.

    Notes
    -----
    Above 5,000 rows, `bootstrap` takes a shortcut for a compiled quantile, and for data with few
    distinct rows. Its replicates then have the same distribution as those of these resamples, but
    not the same values.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> x = np.array([3, 1, 4, 1, 5])
    >>> means = [x[rows].mean() for rows in fb.indices(5, 100, rng=1)]
    >>> np.allclose(means, fb.bootstrap(x, np.mean, n_resamples=100, rng=1).bootstrap_distribution)
    True
    """
    if as_scheme(scheme).weighted:
        raise ValueError(f"{scheme!r} weights the rows, and does not list them; use `fb.counts`.")
    return _iterate_resamples(n, n_resamples, scheme, rng, random_state, drawn_rows)


@overload
def counts(
    n: Size,
    n_resamples: int,
    *,
    scheme: Scheme | None = None,
    rng: Seed = None,
    random_state: RandomStateLike = None,
) -> Iterator[Array]: ...


@overload
def counts(
    n: Sizes,
    n_resamples: int,
    *,
    scheme: Scheme | None = None,
    rng: Seed = None,
    random_state: RandomStateLike = None,
) -> Iterator[tuple[Array, ...]]: ...


def counts(
    n: Size | Sizes,
    n_resamples: int,
    *,
    scheme: Scheme | None = None,
    rng: Seed = None,
    random_state: RandomStateLike = None,
) -> Iterator[Array | tuple[Array, ...]]:
    """Iterate over how often each row is drawn in the resamples of `indices`.

    Parameters
    ----------
    n : int or sequence of int
        The number of rows in the sample, or in each of several unpaired samples.
    n_resamples : int
        The number of resamples.
    scheme : scheme, optional
        How to resample; see `bootstrap`. There is no data to look at here, so give any labels as
        arrays and not as column names, and give a block scheme its length.
    rng : int or numpy.random.Generator, optional
        A seed or generator that makes the result repeatable; see `bootstrap`.
    random_state : int or numpy.random.RandomState, optional
        SciPy's older alternative to `rng`; see `bootstrap`.

    Yields
    ------
    ndarray or tuple of ndarray
        A count for each row, to use as its weight. If `n` is a sequence, a tuple with an array for
        each sample.

    Examples
    --------
    >>> import fastboot as fb
    >>> [int(weights.sum()) for weights in fb.counts(5, 3, rng=1)]
    [5, 5, 5]
    """
    return _iterate_resamples(n, n_resamples, scheme, rng, random_state, _drawn_counts)


def _drawn_counts(draws: Sequence[Draw], start: int, stop: int) -> list[Array]:
    """For each sample, counts of shape (replicates, rows): integers, unless they are weights."""
    replicates = np.arange(start, stop)
    return [
        draw.row_counts(replicates).astype(float if draw.sampler.real else np.int64)
        for draw in draws
    ]


def _iterate_resamples(
    n: Size | Sizes,
    n_resamples: int,
    scheme: Scheme | None,
    rng: Seed,
    random_state: RandomStateLike,
    make_chunk: ChunkMaker,
) -> Iterator[Array | tuple[Array, ...]]:
    """Check the arguments, and return an iterator over the resamples that `make_chunk` gives.

    This is not a generator itself, so that the checks run and the key is drawn at the call.
    """
    has_several_samples = np.ndim(n) > 0
    given_sizes: Any = n if has_several_samples else [n]  # each is checked next
    sizes = [_checks.integer("n", size, least=1) for size in given_sizes]
    if not sizes or max(sizes) > MAX_ROWS:
        raise ValueError(f"`n` must give at least one sample, of at most {MAX_ROWS:,} rows.")
    n_resamples = _checks.integer("n_resamples", n_resamples, least=0)
    key = draw_key(rng, random_state)

    # The row numbers stand in for the data.
    samples = tuple(Sample((Variable(np.arange(size)),), size) for size in sizes)
    design = as_scheme(scheme).design(Data(samples, lanes=()), key, extreme=False)
    if not design.source.draws_rows:
        raise ValueError(f"{scheme!r} makes new values, and draws no rows.")
    chunk_size = max(1, _CHUNK_CELLS // sum(sizes))
    # A bag of little bootstraps has other draws for each subset. Any other scheme has one "subset".
    n_per_subset, draws_of_subset = design.source.listing(design.draws, n_resamples)

    def resamples() -> Iterator[Array | tuple[Array, ...]]:
        for subset in itertools.count():
            draws = draws_of_subset(subset)
            for start in range(0, n_per_subset, chunk_size):
                chunk = make_chunk(draws, start, min(start + chunk_size, n_per_subset))
                for resample in zip(*chunk, strict=True):
                    yield resample if has_several_samples else resample[0]

    return itertools.islice(resamples(), n_resamples)
