"""The base class of the schemes, the `Design` that a scheme gives, and the ordinary bootstrap."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields, replace
from typing import ClassVar, NamedTuple, Self

from fastboot._data.labels import column_names, copy_labels, label_codes
from fastboot._data.samples import Data
from fastboot._inference.methods import METHODS
from fastboot._schemes.deletions import JACKKNIFE_GROUPS
from fastboot._schemes.draw import Draw, StackedDraw, with_replacement
from fastboot._schemes.frequencies import table_draws
from fastboot._schemes.sources import Source
from fastboot._typing import Floats, Indices, Key

# The interval methods, except those that need resamples under a null hypothesis or a survey's own.
EVERY_METHOD = tuple(
    name for name, method in METHODS.items() if not (method.needs_null or method.needs_df)
)
# The methods that need no standard error for each replicate.
METHODS_WITHOUT_SE = tuple(name for name in EVERY_METHOD if not METHODS[name].needs_se)
# When data is simulated from a model, these methods measure from the replicates' mean, since the
# statistic's true value in that model need not be the estimate.
RECENTRED_UNDER_A_MODEL = tuple(name for name in EVERY_METHOD if name != "percentile")

_MOST_NAMES_SHOWN = 3  # a longer list of strings is left out of a scheme's repr

# Takes a sample's number and a draw of it. Returns the statistic without each unit of that draw.
Jackknife = Callable[[int, Draw], Floats]


@dataclass(frozen=True)
class Conventions:
    """How a scheme's replicates become an interval."""

    scheme: "Scheme"  # with the settings that the user left out filled in
    methods: tuple[str, ...] = EVERY_METHOD  # the valid interval methods, the default first
    recentred: tuple[str, ...] = ()  # the methods that measure from the replicates' mean
    has_strata: bool = False  # small strata make the replicates' standard deviation too small
    is_unbiased: bool = False  # the replicates' variance needs no factor such as n / (n - 1)

    @property
    def fits_extremes(self) -> bool:
        """Whether it suits a minimum or maximum, for which only the basic interval is valid."""
        return self.methods == ("basic",)

    def check(self, method: str) -> None:
        """Raise a ValueError unless this interval method is valid."""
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
        """Whether several kinds are resampled, because none of them contains the others."""
        return len(self.outermost) > 1


class Design(NamedTuple):
    """A scheme applied to some data. Its draws have an entry for each sample."""

    conventions: Conventions
    # How the rows are drawn. If `source` makes new values, these serve only an inner bootstrap.
    draws: Sequence[Draw]
    # The draws whose units the jackknife leaves out; None if the scheme has no jackknife.
    jackknife_draws: Sequence[Draw] | None
    source: Source = Source()
    # If resamples are smaller than the data: the factor that rescales a replicate's distance from
    # the estimate to the data's size.
    scale: float | None = None
    clustering: Clustering | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Scheme:
    """A small immutable value that says how data is resampled. A subclass writes `design`."""

    weighted: ClassVar[bool] = False  # its resamples are weights, which cannot be listed as rows
    # It has `design_for_sizes`, and so needs no rows in memory.
    needs_only_sizes: ClassVar[bool] = False
    simulates_a_model: ClassVar[bool] = False  # its resamples come from a fitted distribution
    makes_new_values: ClassVar[bool] = False  # its resamples are not rows of the data
    stackable: ClassVar[bool] = False  # it has `stacked`
    is_time_series: ClassVar[bool] = False  # the rows are a time series, so their order matters
    # In regression, it tests a coefficient by resampling from the fit without that coefficient.
    imposes_null: ClassVar[bool] = False
    pools_residuals: ClassVar[bool] = False  # in regression, any row may receive any residual
    permutes_residuals: ClassVar[bool] = False  # and each residual goes to exactly one row
    takes_frequencies: ClassVar[bool] = False  # its `design` allows for the rows' frequencies
    # The groups of `by` are domains of one survey, and so share its resamples.
    has_domains: ClassVar[bool] = False
    # The names of its fields that hold a value for each row, or the name of a column.
    label_fields: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        # Copy the labels, so that the user's later changes do not alter the scheme.
        for name in self.label_fields:
            object.__setattr__(self, name, copy_labels(getattr(self, name)))

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        """Apply the scheme to the data, with random streams that follow from `key`.

        `extreme` says that the statistic is known to use a minimum or maximum.
        """
        return self.design_for_sizes(data.sizes, key, extreme)

    def has_independent_units(self, data: Data) -> bool:
        """Whether it draws rows or clusters of one kind, independently within any strata.

        Its resamples can then be listed, and its units can be held out or given random signs.
        """
        return False

    def units(self, data: Data, sample: int) -> Indices | None:
        """The cluster of each row of this sample; None unless it draws one kind of cluster."""
        return None

    def crossed_clusters(self, data: Data) -> list[Indices]:
        """For each kind of crossed cluster, the cluster of each row. Empty if none are crossed."""
        return []

    def with_weights(self, data: Data) -> Data:
        """The data with the weights that the scheme gives its rows, as a survey does."""
        return data

    def with_estimated_settings(
        self, data: Data, jackknife: Jackknife, most_values: int = JACKKNIFE_GROUPS
    ) -> Self:
        """The scheme with the settings that depend on the statistic, such as a block length."""
        return self

    def for_domains(self, data: Data, key: Key, n_replicates: int) -> "Scheme":
        """A scheme for the parts of this data, which may share its design and first replicates."""
        return self

    def continuing(self, earlier: "Scheme") -> "Scheme":
        """The scheme with which to continue a run: it keeps the settings that the run estimated."""
        return self

    def design_for_sizes(self, sizes: tuple[int, ...], key: Key, extreme: bool) -> Design:
        """The design for samples with these numbers of rows, whatever their values."""
        raise NotImplementedError

    def stacked(self, sizes: tuple[int, ...], keys: Sequence[Key]) -> Design:
        """The design for a stack of data sets, each with samples of these sizes and its own key."""
        raise NotImplementedError

    @property
    def columns(self) -> list[Hashable]:
        """The names of the columns that hold its labels."""
        return column_names(*[getattr(self, name) for name in self.label_fields])

    def with_coded_labels(self, data: Data) -> Self:
        """A copy whose labels are integer codes, one for each row in use of the only sample."""
        codes = {}
        for name in self.label_fields:
            labels = getattr(self, name)
            if labels is not None:
                codes[name] = label_codes(name, labels, data)[0]
        return replace(self, **codes)

    def refuse_extreme(self, extreme: bool) -> None:
        """Raise a ValueError if the statistic uses a minimum or maximum."""
        if extreme:
            raise ValueError(
                f"{self!r} says nothing about a minimum or maximum; use `fb.Subsample(rate=...)`."
            )

    def __repr__(self) -> str:
        settings = []
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None:
                settings.append(f"{field.name}={_format_setting(value)}")
        return f"{type(self).__name__}({', '.join(settings)})"


def _format_setting(value: object) -> str:
    """A scheme's setting as text. Scalars and short lists of them are shown; arrays are "..."."""
    if isinstance(value, float):
        return f"{value:.4g}"
    is_scalar = bool(column_names(value))
    is_few_names = (
        isinstance(value, list)
        and 0 < len(value) <= _MOST_NAMES_SHOWN
        and all(isinstance(item, str | int | float) for item in value)
    )
    return repr(value) if is_scalar or is_few_names else "..."


@dataclass(frozen=True, repr=False)
class Ordinary(Scheme):
    """Draw rows independently and with replacement (Efron 1979): what `scheme=None` means."""

    needs_only_sizes = True
    stackable = True
    takes_frequencies = True

    def has_independent_units(self, data: Data) -> bool:
        return True

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        if not data.is_weighted:
            return self.design_for_sizes(data.sizes, key, extreme)
        draws, jackknife_draws = table_draws(data.samples, key)
        return Design(Conventions(self, METHODS_WITHOUT_SE), draws, jackknife_draws)

    def design_for_sizes(self, sizes: tuple[int, ...], key: Key, extreme: bool) -> Design:
        draws = [with_replacement(key, sample, n_rows) for sample, n_rows in enumerate(sizes)]
        return Design(_ORDINARY_CONVENTIONS, draws, jackknife_draws=draws)

    def stacked(self, sizes: tuple[int, ...], keys: Sequence[Key]) -> Design:
        draws = [StackedDraw.of(keys, sample, n_rows) for sample, n_rows in enumerate(sizes)]
        return Design(_ORDINARY_CONVENTIONS, draws, jackknife_draws=draws)


ORDINARY = Ordinary()
_ORDINARY_CONVENTIONS = Conventions(ORDINARY)


def as_scheme(value: object) -> Scheme:
    """Check the user's `scheme` argument. None stands for the ordinary bootstrap."""
    if value is None:
        return ORDINARY
    if not isinstance(value, Scheme):
        raise TypeError(
            f"`scheme` must be None or a scheme such as `fb.Cluster(labels)`, not {value!r:.80}."
        )
    return value


def ordinary_draws(data: Data, key: Key) -> Sequence[Draw]:
    """Each sample's draw under the ordinary bootstrap."""
    return ORDINARY.design(data, key, extreme=False).draws


def with_default(default: str, methods: Sequence[str] = EVERY_METHOD) -> tuple[str, ...]:
    """The interval methods with `default` first, as `Conventions.methods` lists them."""
    return default, *(method for method in methods if method != default)
