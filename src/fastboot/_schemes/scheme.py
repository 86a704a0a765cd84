"""What every scheme answers, and the ordinary bootstrap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

from fastboot._data.labels import column_names, label_codes, snapshot
from fastboot._data.samples import Data
from fastboot._inference.methods import METHODS
from fastboot._schemes.draw import Draw, StackedDraw, with_replacement
from fastboot._schemes.frequencies import table_draws
from fastboot._schemes.sources import Source
from fastboot._typing import Floats, Indices, Key

EVERY_METHOD = tuple(name for name, method in METHODS.items() if not method.needs_null)
# These measure from the replicates' mean, since a model's own value need not be the estimate.
ABOUT_A_MODEL = tuple(name for name in EVERY_METHOD if name != "percentile")
WITHOUT_ERRORS = tuple(name for name in EVERY_METHOD if not METHODS[name].needs_errors)


@dataclass(frozen=True)
class Conventions:
    """How a scheme's replicates become an interval."""

    scheme: "Scheme"  # with whatever was left out filled in
    methods: tuple[str, ...] = EVERY_METHOD  # the valid ones, the default first
    recentred: tuple[str, ...] = ()  # those that measure from the replicates' mean
    has_strata: bool = False  # small ones shrink the replicates' deviation
    is_unbiased: bool = False  # the replicates' variance allows for the sample's size already

    @property
    def fits_extremes(self) -> bool:
        return self.methods == ("basic",)

    def check(self, method: str) -> None:
        if method not in self.methods:
            where = (
                "for this model or table" if self.scheme is ORDINARY else f"under {self.scheme!r}"
            )
            raise ValueError(
                f"`method={method!r}` is not valid {where}; choose from "
                f"{', '.join(map(repr, self.methods))}."
            )


class Clustering(NamedTuple):
    """Every kind of cluster that was given, such as schools and the classes within them."""

    codes: list[list[Indices]]  # for each kind and each sample, the cluster of each row
    outermost: list[int]  # the kinds that lie within no other, which are the ones resampled

    @property
    def is_crossed(self) -> bool:
        return len(self.outermost) > 1


class Design(NamedTuple):
    """A scheme applied to some data. `draws` and `jackknifed` have an entry for each sample."""

    conventions: Conventions
    draws: Sequence[Draw]  # for a source that makes new values, those of an inner bootstrap
    jackknifed: Sequence[Draw] | None  # whose units the jackknife leaves out
    source: Source = Source()
    # If resamples are smaller than the data: what turns a replicate's error into the estimate's.
    scale: float | None = None
    clustering: Clustering | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Scheme:
    """A small immutable value that says how data is resampled. A subclass writes `design`."""

    weighted: ClassVar[bool] = False  # its resamples are weights, which cannot be listed as rows
    by_size: ClassVar[bool] = False  # it has `of_sizes`, and so needs no rows in memory
    stackable: ClassVar[bool] = False  # it has `stacked`
    in_order: ClassVar[bool] = False  # the rows are a series
    imposes_null: ClassVar[bool] = False  # in regression, it tests a coefficient without that one
    pools_residuals: ClassVar[bool] = False  # in regression, any row may receive any residual
    takes_tables: ClassVar[bool] = False  # its `design` heeds the rows' frequencies
    has_domains: ClassVar[bool] = False  # the groups of `by` share its resamples
    label_fields: ClassVar[tuple[str, ...]] = ()  # those that hold labels, or a column's name

    def __post_init__(self) -> None:
        for name in self.label_fields:
            object.__setattr__(self, name, snapshot(getattr(self, name)))

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        """`extreme` says that the statistic is known to use a minimum or maximum."""
        return self.of_sizes(data.sizes, key, extreme)

    def has_independent_units(self, data: Data) -> bool:
        """Whether it draws rows or clusters of one kind, independently within any strata.

        Its resamples can then be listed, and its units can be held out or given random signs.
        """
        return False

    def units(self, data: Data, sample: int) -> Indices | None:
        """The cluster of each row, if it draws clusters."""
        return None

    def crossed(self, data: Data) -> list[Indices]:
        """Each row's level of each factor, if it draws several."""
        return []

    def weighing(self, data: Data) -> Data:
        """With the weights that the design gives the rows."""
        return data

    def informed(self, data: Data, jackknife: Callable[[int, Draw], Floats]) -> Self:
        """With the settings that follow the statistic. `jackknife` takes a sample and its units."""
        return self

    def continuing(self, earlier: "Scheme") -> "Scheme":
        """With the settings that an earlier run estimated."""
        return self

    def of_sizes(self, sizes: tuple[int, ...], key: Key, extreme: bool) -> Design:
        raise NotImplementedError

    def stacked(self, sizes: tuple[int, ...], keys: Sequence[Key]) -> Design:
        """For a stack of data sets of these sizes, each with its own key."""
        raise NotImplementedError

    @property
    def columns(self) -> list[Any]:
        """The names of the columns that hold its labels."""
        return column_names(*map(self.__getattribute__, self.label_fields))

    def coded_for(self, data: Data) -> Self:
        """With its labels as plain codes, one for each row in use of this one sample."""
        given = {name: getattr(self, name) for name in self.label_fields}
        codes = {k: label_codes(k, v, data)[0] for k, v in given.items() if v is not None}
        return replace(self, **codes)

    def refuse_extreme(self, extreme: bool) -> None:
        if extreme:
            raise ValueError(
                f"{self!r} says nothing about a minimum or maximum; use `fb.Subsample(rate=...)`."
            )

    def __repr__(self) -> str:
        def shown(value: Any) -> str:
            if isinstance(value, float):
                return f"{value:.4g}"
            is_names = isinstance(value, list) and len(value) < 4 and {*map(type, value)} == {str}
            return repr(value) if column_names(value) or is_names else "..."

        given = {f.name: getattr(self, f.name) for f in fields(self)}
        listed = (f"{name}={shown(value)}" for name, value in given.items() if value is not None)
        return f"{type(self).__name__}({', '.join(listed)})"


@dataclass(frozen=True, repr=False)
class Ordinary(Scheme):
    """Rows, independently and with replacement: what `scheme=None` means."""

    by_size = stackable = takes_tables = True

    def has_independent_units(self, data: Data) -> bool:
        return True

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        if not data.is_weighted:
            return self.of_sizes(data.sizes, key, extreme)
        tables: list[Any] = [sample.weights for sample in data.samples]
        return Design(Conventions(self, WITHOUT_ERRORS), *table_draws(tables, key))

    def of_sizes(self, sizes: tuple[int, ...], key: Key, extreme: bool) -> Design:
        draws = [with_replacement(key, i, n_rows) for i, n_rows in enumerate(sizes)]
        return Design(_ORDINARY_CONVENTIONS, draws, draws)

    def stacked(self, sizes: tuple[int, ...], keys: Sequence[Key]) -> Design:
        draws = [StackedDraw.of(keys, i, n_rows) for i, n_rows in enumerate(sizes)]
        return Design(_ORDINARY_CONVENTIONS, draws, draws)


ORDINARY = Ordinary()
_ORDINARY_CONVENTIONS = Conventions(ORDINARY)


def as_scheme(value: Any) -> Scheme:
    """From the user's argument."""
    if value is not None and not isinstance(value, Scheme):
        raise TypeError(
            f"`scheme` must be such as `fb.Cluster(labels)` or None, not {value!r:.80}."
        )
    return ORDINARY if value is None else value


def ordinary_draws(data: Data, key: Key) -> Sequence[Draw]:
    return ORDINARY.design(data, key, extreme=False).draws


def preferring(default: str, methods: Sequence[str] = EVERY_METHOD) -> tuple[str, ...]:
    return default, *(method for method in methods if method != default)
