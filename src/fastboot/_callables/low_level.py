"""A `scipy.LowLevelCallable` as a vectorized statistic that holds no GIL."""

import re
from typing import Any

import numpy as np

from fastboot import _core
from fastboot._data.arrays import is_real
from fastboot._typing import Array, Floats

_SIZE = r"intptr_t|npy_intp|Py_ssize_t|ssize_t|ptrdiff_t|int64_t|long long" + "|long" * (
    np.dtype("long").itemsize == np.dtype(np.intp).itemsize
)
_SAMPLE = rf"(?:const double|double const|double) \*, (?:{_SIZE})"
_SIGNATURE = re.compile(rf"double \({_SAMPLE}(?P<second>, {_SAMPLE})?(?P<user_data>, void \*)?\)")


class LowLevel:
    def __init__(self, callback: Any) -> None:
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

    def __reduce__(self) -> Any:
        raise TypeError(
            "A LowLevelCallable cannot go to another process. It runs on every core as it is; "
            "leave `workers` out."
        )

    def __call__(self, *samples: Array, axis: int = -1) -> Floats:
        if len(samples) != self.n_samples or not all(map(is_real, samples)):
            raise TypeError(f"This `statistic` takes {self.n_samples} sample(s) of real numbers.")
        lanes = np.moveaxis(samples[0], axis, -1).shape[:-1]
        rows = [np.ascontiguousarray(np.moveaxis(each, axis, -1), np.float64) for each in samples]
        if any(each.shape[:-1] != lanes for each in rows):
            raise ValueError("A LowLevelCallable `statistic` needs samples of matching shapes.")
        flat = [each.reshape(-1, each.shape[-1]) for each in rows]
        capsule = tuple.__getitem__(self.callback, 0)
        return _core.call_on_rows(capsule, self.takes_user_data, *flat).reshape(lanes)
