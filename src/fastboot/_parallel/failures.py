"""What becomes of a resample on which the user's function raises an error."""

from fastboot import _checks

_ADVICE = (
    "This was on a resample. To count such resamples as undefined and go on, pass "
    "`errors='undefined'`."
)


class Failures:
    """The user's `errors` argument, and the first error that it has let pass."""

    def __init__(self, errors: object) -> None:
        self.are_undefined = _checks.choice("errors", errors, ("raise", "undefined")) != "raise"
        self.first: str | None = None

    def handle(self, error: Exception) -> None:
        """Record the error, or else raise it again with a note."""
        if self.are_undefined and not isinstance(error, MemoryError):
            first_line = str(error).strip().partition("\n")[0]
            self.record(f"{type(error).__name__}: {first_line:.200}")
            return
        if not self.are_undefined and _ADVICE not in getattr(error, "__notes__", ()):
            error.add_note(_ADVICE)
        raise error

    def record(self, description: str | None) -> None:
        self.first = self.first or description
