"""What every scheme answers, and the ordinary bootstrap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from fastboot._data.labels import column_names
from fastboot._data.samples import Data
from fastboot._schemes.draw import Draw, with_replacement
from fastboot._typing import Indices, Key

EVERY_METHOD = ("BCa", "percentile", "basic", "BC", "normal", "studentized")


@dataclass(frozen=True)
class Rules:
    """How a scheme's replicates become an interval."""

    scheme: "Scheme"  # with whatever was left out filled in
    methods: tuple[str, ...] = EVERY_METHOD  # the valid ones, the default first
    recentred: tuple[str, ...] = ()  # those that measure from the replicates' mean

    @property
    def fits_extremes(self) -> bool:
        return self.methods == ("basic",)

    def check(self, method: str) -> None:
        if method not in self.methods:
            raise ValueError(
                f"`method={method!r}` is not valid under {self.scheme!r}; choose from "
                f"{', '.join(map(repr, self.methods))}."
            )


@dataclass(frozen=True)
class Simulation:
    """Makes new values. Batch i is `make(i)`, with its data sets as one more axis of lanes."""

    make: Callable[[int], Data]
    batch: int


@dataclass(frozen=True)
class Subsets:
    """Small sets of rows, each of which is resampled up to the full size."""

    sizes: tuple[int, ...]
    own_sizes: tuple[int, ...]
    count: int  # 0 for as many as it takes

    def period(self, n_resamples: int) -> int:
        """The resamples of each."""
        raise NotImplementedError

    def rows(self, subset: int) -> list[Indices]:
        raise NotImplementedError

    def draws(self, subset: int | None) -> list[Draw]:
        """On its own rows. None gives the even weights of a subset's own estimate."""
        raise NotImplementedError


@dataclass(frozen=True)
class Design:
    """A scheme applied to some data."""

    rules: Rules
    draws: Sequence[Draw]  # with a simulation, those of its inner bootstrap
    jackknifed: Sequence[Draw] | None  # whose units the jackknife leaves out
    scale: float = 1.0  # turns a replicate's error into the estimate's
    simulation: Simulation | None = None
    subsets: Subsets | None = None
    smaller: bool = False  # so the statistic must mean the same at any size


class Scheme:
    """A small immutable value that says how data is resampled."""

    weighted: ClassVar[bool] = False  # its resamples are weights, which cannot be listed as rows
    enumerable: ClassVar[bool] = False  # it draws its units independently, within strata

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        """`extreme` says that the statistic is known to use a minimum or maximum."""
        raise NotImplementedError

    @property
    def columns(self) -> list[Any]:
        """The names of the columns that hold its labels."""
        return []

    def refuse_extreme(self, extreme: bool) -> None:
        if extreme:
            raise ValueError(
                f"{self!r} says nothing about a minimum or maximum; use `fb.Subsample(rate=...)`."
            )

    def __repr__(self) -> str:
        def shown(value: Any) -> str:
            if isinstance(value, float):
                return f"{value:.4g}"
            return repr(value) if column_names(value) else "..."

        given = {f.name: getattr(self, f.name) for f in fields(self)}  # type: ignore[arg-type]
        listed = (f"{name}={shown(value)}" for name, value in given.items() if value is not None)
        return f"{type(self).__name__}({', '.join(listed)})"


@dataclass(frozen=True, repr=False)
class Ordinary(Scheme):
    """Rows, independently and with replacement: what `scheme=None` means."""

    enumerable = True

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        draws = ordinary_draws(data, key)
        return Design(Rules(self), draws, draws)


ORDINARY = Ordinary()


def ordinary_draws(data: Data, key: Key) -> list[Draw]:
    return [with_replacement(key, i, n_rows) for i, n_rows in enumerate(data.sizes)]


def preferring(default: str, methods: Sequence[str] = EVERY_METHOD) -> tuple[str, ...]:
    return default, *(method for method in methods if method != default)
