"""The very resamples that `bootstrap` uses, for a loop of the user's own."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastboot import _checks
from fastboot._data.samples import MAX_ROWS, Data, Sample, Variable
from fastboot._keys import draw_key
from fastboot._schemes.draw import Draw, drawn_rows
from fastboot._schemes.scheme import as_scheme
from fastboot._typing import Array, Seed

_CHUNK_CELLS = 1 << 16


def indices(
    n: int | Sequence[int],
    n_resamples: int,
    *,
    scheme: Any = None,
    rng: Seed = None,
    random_state: Any = None,
) -> Iterator[Any]:
    """Iterate over the rows of each resample that `bootstrap` draws from this `rng`.

    Parameters
    ----------
    n : int or sequence of int
        Rows in the sample, or in each of several unpaired samples.
    n_resamples : int
    scheme, rng, random_state : optional
        As in `bootstrap`. There is no data here, so give labels as arrays and blocks a length.

    Yields
    ------
    ndarray or tuple of ndarray
        Row numbers, in the order that a callable sees; a tuple if `n` is a sequence.

    Notes
    -----
    Above 5,000 rows, a compiled quantile, or a statistic of data with few distinct rows, takes a
    shortcut to the same distribution and so has other replicates.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> x = np.array([3, 1, 4, 1, 5])
    >>> own = [x[rows].mean() for rows in fb.indices(5, 100, rng=1)]
    >>> np.allclose(own, fb.bootstrap(x, np.mean, n_resamples=100, rng=1).bootstrap_distribution)
    True
    """
    if as_scheme(scheme).weighted:
        raise ValueError(f"{scheme!r} weights the rows, and does not list them; use `fb.counts`.")
    return _iterate(n, n_resamples, scheme, rng, random_state, drawn_rows)


def counts(
    n: int | Sequence[int],
    n_resamples: int,
    *,
    scheme: Any = None,
    rng: Seed = None,
    random_state: Any = None,
) -> Iterator[Any]:
    """Iterate over how often each row is drawn in the resamples of `indices`.

    Parameters
    ----------
    n, n_resamples, scheme, rng, random_state
        As in `indices`.

    Yields
    ------
    ndarray or tuple of ndarray
        A count for each row, to use as its weight.

    Examples
    --------
    >>> import fastboot as fb
    >>> [int(weights.sum()) for weights in fb.counts(5, 3, rng=1)]
    [5, 5, 5]
    """

    def chunk(draws: Sequence[Draw], start: int, stop: int) -> list[Array]:
        return [
            draw.row_counts(np.arange(start, stop)).astype(float if draw.sampler.real else np.int64)
            for draw in draws
        ]

    return _iterate(n, n_resamples, scheme, rng, random_state, chunk)


def _iterate(
    n: Any,
    n_resamples: Any,
    scheme: Any,
    rng: Any,
    random_state: Any,
    chunk: Callable[[Sequence[Draw], int, int], Any],
) -> Iterator[Any]:
    """Not a generator itself, so that the checks run and the key is drawn at the call."""
    several = np.ndim(n) > 0
    sizes = [_checks.integer("n", size, least=1) for size in (n if several else [n])]
    if not sizes or max(sizes) > MAX_ROWS:
        raise ValueError(f"`n` must give at least one sample, of at most {MAX_ROWS:,} rows.")
    total = _checks.integer("n_resamples", n_resamples, least=0)
    key = draw_key(rng, random_state)
    rows = Data(tuple(Sample((Variable(np.arange(size)),), size) for size in sizes), ())
    design = as_scheme(scheme).design(rows, key, extreme=False)
    if not design.source.draws_rows:
        raise ValueError(f"{scheme!r} makes new values, and draws no rows.")
    step = max(1, _CHUNK_CELLS // sum(sizes))
    period, draws = design.source.listing(design.draws, total)
    resamples = (
        resample if several else resample[0]
        for own in map(draws, itertools.count())
        for start in range(0, period, step)
        for resample in zip(*chunk(own, start, min(start + step, period)), strict=True)
    )
    return itertools.islice(resamples, total)
