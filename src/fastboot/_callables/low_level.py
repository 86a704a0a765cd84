"""A `scipy.LowLevelCallable` as a vectorized statistic that holds no GIL."""

import re
from typing import NoReturn

import numpy as np

from fastboot import _core
from fastboot._callables.aliases import LibraryObject
from fastboot._data.arrays import is_real
from fastboot._typing import Array, Floats

# Patterns for the C signature, which has a pointer and a length for each sample.
_LENGTH_TYPE = r"intptr_t|npy_intp|Py_ssize_t|ssize_t|ptrdiff_t|int64_t|long long"
if np.dtype("long").itemsize == np.dtype(np.intp).itemsize:
    _LENGTH_TYPE += "|long"
_SAMPLE = rf"(?:const double|double const|double) \*, (?:{_LENGTH_TYPE})"
_SIGNATURE = re.compile(rf"double \({_SAMPLE}(?P<second>, {_SAMPLE})?(?P<user_data>, void \*)?\)")


class LowLevel:
    """Makes a C function of one or two samples callable on arrays, along an `axis`."""

    def __init__(self, callback: LibraryObject) -> None:
        match = _SIGNATURE.fullmatch(callback.signature)
        if match is None:
            raise ValueError(
                "A LowLevelCallable `statistic` needs the signature 'double (double *, intptr_t)'. "
                "A second sample adds another such pair, and user data a last 'void *'; "
                f"this one is {callback.signature!r}."
            )
        self.callback = callback
        self.n_samples = 2 if match["second"] else 1
        self.takes_user_data = bool(match["user_data"])

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A LowLevelCallable cannot go to another process. It runs on every core as it is; "
            "leave `workers` out."
        )

    def __call__(self, *samples: Array, axis: int = -1) -> Floats:
        """Return the C function's value in each lane, with the samples' shape less `axis`."""
        if len(samples) != self.n_samples or not all(map(is_real, samples)):
            raise TypeError(f"This `statistic` takes {self.n_samples} sample(s) of real numbers.")
        lanes = np.moveaxis(samples[0], axis, -1).shape[:-1]
        arrays = [np.ascontiguousarray(np.moveaxis(x, axis, -1), np.float64) for x in samples]
        arrays = [x if x.flags.writeable else x.copy() for x in arrays]  # it may write to them
        if any(array.shape[:-1] != lanes for array in arrays):
            raise ValueError("A LowLevelCallable `statistic` needs samples of matching shapes.")
        matrices = [array.reshape(-1, array.shape[-1]) for array in arrays]
        # A `LowLevelCallable` is a tuple that refuses indexing. Its first item holds the pointer.
        capsule = tuple.__getitem__(self.callback, 0)
        return _core.call_on_rows(capsule, self.takes_user_data, *matrices).reshape(lanes)


def as_low_level(function: LibraryObject) -> LowLevel | None:
    """Wrap a `scipy.LowLevelCallable` or a Numba `cfunc`. Returns None for anything else."""
    type_name = type(function).__name__  # so that neither library need be imported
    if type_name == "CFunc":
        from scipy import LowLevelCallable

        return LowLevel(LowLevelCallable(function.ctypes))
    return LowLevel(function) if type_name == "LowLevelCallable" else None
