"""Runs the user's function of a result's entries, on all the replicates at once where it can."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastboot._callables.attempt import UNKNOWN, attempt, call_user
from fastboot._callables.outputs import Layout, OutputReader
from fastboot._data.samples import Data, Sample, Variable
from fastboot._derived.entries import Entries, LabelLookup
from fastboot._driver.labels import Labels, as_text
from fastboot._errors import ShapeChanged
from fastboot._parallel.task import allocate
from fastboot._typing import Floats

_NO_DATA = Data((Sample((Variable(np.empty(0)),)),), lanes=())
_N_CHECKED = 3  # replicates on which a batch must agree with single calls


class EntryFunction:
    """The function as a map from (entries, replicates) to (outputs, replicates), both flat.

    `shape` and `labels` are those of its outputs.
    """

    def __init__(
        self, function: Callable[[Any], Any], labels: Labels, estimate: Floats, replicates: Floats
    ) -> None:
        if not callable(function):
            raise TypeError(f"`function` must be a callable, such as np.exp, not {function!r:.80}.")
        self._function, self._reader = function, OutputReader(_NO_DATA)
        self._lookup = LabelLookup(labels, estimate.shape)
        with np.errstate(all="ignore"):
            returned = self._call(estimate.ravel())
        self._observed = self._reader(_unwrapped(returned))
        self.estimate = self._observed.values.ravel()
        if not self.estimate.size:
            raise ValueError("`function` returned no values.")
        self.shape, self.labels = self._shape_and_labels(returned, labels)

        examples = replicates.reshape(estimate.size, -1)[:, :_N_CHECKED]
        at_once = attempt(self._at_once, examples)
        self._takes_batches = at_once is not UNKNOWN and np.allclose(
            at_once, self._in_turn(examples, may_fail=True), rtol=1e-9, atol=0, equal_nan=True
        )

    def _shape_and_labels(self, returned: Any, given: Labels) -> tuple[tuple[int, ...], Labels]:
        name = getattr(self._function, "__name__", "")
        name = name if name.isidentifier() else "statistic"
        common = Labels(
            name, library=given.library, about=given.about, first_error=given.first_error
        )
        if given.rows is not None and given.rows.ndim == 2:
            common = replace(common, rows=given.rows)
        if isinstance(returned, Entries) and returned.lookup:
            labels = replace(returned.lookup.labels, name=name, in_seconds=False)
            if isinstance(self._function, np.ufunc):
                about = (*labels.about, f"Applied to each entry: {name}.")
                labels = replace(labels, name=f"{name}({as_text(given.name)})", about=about)
            return returned.shape, labels
        paths = self._reader(_unwrapped(returned, with_names=True)).paths
        if paths is None:
            return self._observed.values.shape, common
        layout = Layout.of([paths])
        outputs, *further = layout.labels
        return layout.shape, replace(common, outputs=outputs, further=tuple(further))

    def _call(self, values: Floats) -> Any:
        """Call it on one replicate, or on a batch. It gets a copy, which it may change."""
        is_batch = values.ndim == 2
        shaped = values.reshape(self._lookup.shape + values.shape[1:]).copy()
        if shaped.ndim == 0:
            return call_user(self._function, shaped[()])
        return call_user(self._function, Entries(shaped, self._lookup, is_batch))

    def _at_once(self, values: Floats) -> Floats:
        outputs = self._reader(_unwrapped(self._call(values)), n_batch_axes=1).values
        if outputs.shape != (*self._observed.values.shape, values.shape[1]):
            raise ShapeChanged
        return outputs.reshape(-1, values.shape[1])

    def _one(self, values: Floats) -> Floats:
        outputs = self._observed.matching_values(self._reader(_unwrapped(self._call(values))))
        if outputs is None:
            raise ShapeChanged("`function` must return the same entries for every replicate.")
        return outputs.ravel()

    def _in_turn(self, values: Floats, may_fail: bool) -> Floats:
        outputs = allocate((math.prod(self.shape),), values.shape[1])
        with np.errstate(all="ignore"):
            for i, replicate in enumerate(values.T):
                found = attempt(self._one, replicate) if may_fail else self._one(replicate)
                outputs[:, i] = np.nan if found is UNKNOWN else found
        return outputs

    def __call__(self, values: Floats, may_fail: bool = True) -> Floats:
        """If it `may_fail`, as on values that no resample gave, an error makes the outputs NaN."""
        if not self._takes_batches:
            return self._in_turn(values, may_fail)
        with np.errstate(all="ignore"):
            return self._at_once(values)


def _unwrapped(value: Any, with_names: bool = False) -> Any:
    """What the function returned, with arrays in place of `Entries`; or dicts, `with_names`."""
    if isinstance(value, Entries):
        if not (with_names and value.lookup):
            return value.array
        columns = value.lookup.labels.columns(value.shape)
        varying = [column for column in columns.values() if len(set(map(str, column))) > 1]
        names = [row if len(row) > 1 else row[0] for row in zip(*varying, strict=True)]
        is_unique = len(set(names)) == value.array.size
        return dict(zip(names, value.array.flat, strict=True)) if is_unique else value.array
    if isinstance(value, Mapping):
        return {key: _unwrapped(item, with_names) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return _unwrapped(value._asdict(), with_names)
    if isinstance(value, list | tuple):
        return [_unwrapped(item) for item in value]
    return value
