"""The rearrangements of censored times, in which each time must stay with its event."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastboot._data.samples import Data, Sample
from fastboot._schemes.draw import Draw
from fastboot._schemes.permutations import TYPES, Arrangements
from fastboot._typing import Indices, Key, immutable

_PASS_FRAMES = (
    "pass a frame for each arm, with a function of those two that compares them, under the "
    "default `permutation_type`."
)


@immutable
class _InPlace(Draw):
    """Takes every row once, in the order of the data, whatever its sampler draws."""

    def rows(self, units: Indices) -> Indices:
        return np.broadcast_to(np.arange(self.n_rows), (len(units), self.n_rows))


def of_last_variable(
    kind: str, data: Data, strata: Sequence[Indices] | None, has_clusters: bool
) -> Arrangements:
    """For paired (time, event, group or risk): the arrangements that reorder only the last."""
    if len(data.variables) < 3:
        raise ValueError(
            f"Times and events alone have no groups to rearrange. To test one arm against another, "
            f"{_PASS_FRAMES}"
        )
    if kind != "pairings":
        raise ValueError(
            f"`permutation_type={kind!r}` would swap times with events. To shuffle the groups or "
            "risks, pass `permutation_type='pairings'`."
        )
    if has_clusters:
        raise ValueError(
            f"Shuffling a column cannot move whole `clusters`. Instead, {_PASS_FRAMES}"
        )
    time, event, last = data.variables
    of_last = TYPES[kind](data.of([Sample((last,))]), strata)

    def draws(key: Key | None) -> list[Draw]:
        (shuffled,) = of_last.draws(key)
        return [_InPlace(shuffled.sampler, shuffled.n_rows, shuffled.size), shuffled]

    source = data.of([Sample((time, event)), *of_last.source.samples])
    return replace(of_last, source=source, draws=draws)
