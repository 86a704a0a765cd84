"""Finds which entries each output of a function depends on, by moving some and holding the rest."""

import math
from collections.abc import Callable

import numpy as np

from fastboot._keys import FIXED_KEY, generator
from fastboot._typing import Floats, Indices, Mask

# Takes values of shape (entries, any number), and returns those of shape (outputs, that number).
Combine = Callable[[Floats], Floats]
SEVERAL = -1
_MOST_CELLS = 1 << 22  # in one call
_N_REPLICATES_TRIED = 6


class Dependence:
    """`limits` has each entry's lower and upper limit, and `replicates` shape (entries, B)."""

    def __init__(
        self, combine: Combine, estimate: Floats, replicates: Floats, limits: Floats
    ) -> None:
        estimate = estimate[:, None]
        extremes = np.fmin.reduce(replicates, axis=1), np.fmax.reduce(replicates, axis=1)
        moved = np.column_stack([limits, *extremes, replicates[:, :_N_REPLICATES_TRIED]])
        moved = np.where(np.isnan(moved), estimate, moved)
        # An estimate of 0 hides the other factor of a product, and equal moves cancel in a
        # difference. So in two more trials each entry goes its own part of the way to a limit.
        with np.errstate(invalid="ignore"):
            reach = np.where(np.isfinite(limits - estimate), limits - estimate, 0)
        reach *= generator(FIXED_KEY, 0).uniform(0.5, 1, reach.shape)
        self._held = np.hstack([np.broadcast_to(estimate, moved.shape), estimate + reach / 3])
        self._combine, self._moved = combine, np.hstack([moved, estimate + reach])
        self._as_given = combine(self._held)

    def on_each(self, sets: Mask) -> Mask:
        """For sets of shape (entries, sets): whether each output depends on each, in that shape."""
        (n_entries, n_sets), n_moves = sets.shape, self._moved.shape[1]
        step, pieces = max(1, _MOST_CELLS // (n_entries * n_moves)), []
        as_given = self._as_given[:, None]
        for first in range(0, n_sets, step):
            is_moved = sets[:, first : first + step, None]
            values = np.where(is_moved, self._moved[:, None], self._held[:, None])
            outputs = self._combine(values.reshape(n_entries, -1))
            outputs = outputs.reshape(len(outputs), -1, n_moves)
            is_same = (outputs == as_given) | (np.isnan(outputs) & np.isnan(as_given))
            pieces.append(~is_same.all(axis=-1))
        return np.hstack(pieces)

    def on_any(self, entries: Mask) -> Mask:
        return self.on_each(entries[:, None])[:, 0]

    def codes_read(self, codes: Indices) -> Indices:
        """The codes of the entries that any output depends on.

        Blocks of codes are tried first, since most functions of many entries read only a few.
        """
        all_codes = np.arange(codes.max() + 1)
        size = math.isqrt(len(all_codes))
        blocks = all_codes // size
        is_block_read = np.any(self.on_each(codes[:, None] // size == np.unique(blocks)), axis=0)
        candidates = all_codes[np.isin(blocks, np.flatnonzero(is_block_read))]
        if not len(candidates):
            return candidates
        return candidates[self.on_each(codes[:, None] == candidates).any(axis=0)]

    def only_source(self, codes: Indices) -> Indices:
        """For each output, the one code that all of its entries have, or else `SEVERAL`.

        Each binary digit of the codes splits the entries in two. An output with a single code
        moves with one half only, which gives that digit. A constant output gets the least code.
        """
        digits = np.arange(max(int(codes.max()).bit_length(), 1))
        has_one = (codes[:, None] >> digits) & 1 == 1
        with_ones, with_zeros = np.split(self.on_each(np.hstack([has_one, ~has_one])), 2, axis=1)
        found = with_ones @ (1 << digits)
        is_single = ~(with_ones & with_zeros).any(axis=1) & np.isin(found, codes)
        is_constant = ~(with_ones | with_zeros).any(axis=1)
        return np.where(is_constant, codes.min(), np.where(is_single, found, SEVERAL))
