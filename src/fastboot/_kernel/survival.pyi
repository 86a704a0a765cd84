from enum import IntEnum

from numpy.typing import ArrayLike

from fastboot._core import Reducer
from fastboot._typing import Array, Floats, Indices, Mask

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
