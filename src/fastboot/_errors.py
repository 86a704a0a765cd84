"""The errors that fastboot's own code reacts to. It goes by their types, never by their text."""


class Unsuitable(Exception):
    """The statistic has no usable value on this data. In a trial, that means "unknown"."""


class UnsuitableData(Unsuitable, ValueError):
    """A built-in statistic or model cannot take this data."""


class UnsuitableOutput(Unsuitable, ValueError):
    """The user's function returned values that cannot be matched with its other values."""


class ShapeChanged(UnsuitableOutput):
    """The user's function returned values of one shape, and then of another."""


class NotNumbers(Unsuitable, TypeError):
    """The user's function returned something other than real numbers."""


class EventsApartFromTimes(ValueError):
    """Resamples would part censored times from their events, whether compiled or called."""
