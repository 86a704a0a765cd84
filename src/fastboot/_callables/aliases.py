"""Names for the types of what passes between fastboot and a user's function."""

from collections.abc import Callable
from typing import Any

from fastboot._typing import Floats

UserFunction = Callable[..., Any]
# What the function receives for one variable: an array, or a frame or Series of any library.
Argument = Any
# What the function returns, before `OutputReader` has read it as numbers.
Returned = Any
# An object of a library that is optional or has no types, such as a pandas index.
LibraryObject = Any
# An absolute tolerance: one for all of a statistic's entries, or one for each.
AbsoluteTolerance = Floats | float
