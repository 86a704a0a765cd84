"""Checks of the arguments that several procedures share."""

import hashlib
import numbers
import pickle
import secrets
from typing import Any

import numpy as np

from fastboot._engine.choose import Subject
from fastboot._engine.execution import Execution, default_threads
from fastboot._inference import options
from fastboot._schemes.scheme import ORDINARY, Scheme
from fastboot._statistics.builtin import has_no_sign
from fastboot._typing import Key


def integer(name: str, value: Any, least: int | None = None) -> int:
    """A whole number, which may be written as a float such as 1e6."""
    is_number = isinstance(value, numbers.Real) or getattr(value, "shape", None) == ()
    if not is_number or abs(value) == np.inf or value % 1 != 0 or isinstance(value, bool):
        raise ValueError(f"`{name}` must be an integer, not {value!r}.")
    if least is not None and value < least:
        raise ValueError(f"`{name}` must be at least {least}, not {value!r}.")
    return int(value)


def optional_count(name: str, value: Any) -> int | None:
    return None if value is None else integer(name, value, least=1)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (True, False):
        raise ValueError(f"`{name}` must be True or False, not {value!r}.")
    return bool(value)


def optional_flag(name: str, value: Any) -> bool | None:
    return None if value is None else flag(name, value)


def execution(workers: Any, progress: Any) -> Execution:
    shown = optional_flag("progress", progress)
    if hasattr(workers, "submit"):
        return Execution(executor=workers, progress=shown)
    if not isinstance(workers, numbers.Real | None):
        raise ValueError(
            f"`workers` must be a number, an Executor or a Dask client, not {workers!r}."
        )
    # As in SciPy and scikit-learn, -1 asks for every core.
    threads = default_threads() if workers == -1 else optional_count("workers", workers)
    return Execution(workers=threads, progress=shown)


def subject(
    statistic: Any,
    vectorized: Any,
    batch: Any = None,
    batch_first: bool = False,
    whole_rows: Any = None,
) -> Subject:
    return Subject(
        statistic,
        optional_flag("vectorized", vectorized),
        optional_count("batch", batch),
        batch_first,
        optional_flag("whole_rows", whole_rows),
    )


def alternative(value: Any, subject: Subject) -> str:
    """By default two-sided, or for a statistic that has no sign, its upper tail."""
    if value is not None:
        return options.choice("alternative", value, options.ALTERNATIVES)
    unsigned = {has_no_sign(member.function) for member in subject.members}
    if len(unsigned) > 1:
        raise ValueError("`fb.stat.f_oneway` has one tail, so give it a test of its own.")
    return "greater" if unsigned.pop() else "two-sided"


def nan_policy(value: Any) -> str:
    return options.choice("nan_policy", value, ("propagate", "omit", "raise"))


def scheme(value: Any) -> Scheme:
    if value is not None and not isinstance(value, Scheme):
        raise TypeError(
            f"`scheme` must be such as `fb.Cluster(labels)` or None, not {value!r:.80}."
        )
    return ORDINARY if value is None else value


def draw_key(rng: Any, random_state: Any = None) -> Key:
    """The 128 bits from which every resample follows. A generator is advanced by them."""
    source = _source(rng, random_state) or _seeded_global_state()
    if source is None:
        return secrets.randbits(64), secrets.randbits(64)
    # Fractions are the quickest way to bits that every kind of generator has.
    a, b, c, d = (int(fraction * 2**32) for fraction in source.random(4).tolist())
    return a << 32 | b, c << 32 | d


def generator_mark(rng: Any, random_state: Any = None) -> tuple[Key, ...]:
    """A digest of the state of the user's generator, by which a later call can know it again."""
    given: Any = rng if random_state is None else random_state
    if given is np.random:
        given = _global_bits()
    if isinstance(given, np.random.RandomState):
        state: Any = given.get_state(legacy=False)
    elif isinstance(given := getattr(given, "bit_generator", given), np.random.BitGenerator):
        state = given.state
    else:
        return ()
    digest = hashlib.blake2b(pickle.dumps(state["state"], protocol=4), digest_size=16).digest()
    return ((int.from_bytes(digest[:8]), int.from_bytes(digest[8:])),)


def _source(rng: Any, random_state: Any) -> np.random.Generator | np.random.RandomState | None:
    if random_state is not None:
        if rng is not None:
            raise TypeError("Pass `rng` or `random_state`, not both.")
        if random_state is np.random:
            random_state = np.random.Generator(_global_bits())
        is_seed = isinstance(random_state, numbers.Integral)
        if not is_seed and not isinstance(
            random_state, np.random.RandomState | np.random.Generator
        ):
            raise ValueError(f"`random_state` must be a seed or a generator, not {random_state!r}.")
        rng = np.random.RandomState(random_state) if is_seed else random_state
    if rng is None or isinstance(rng, np.random.RandomState):
        return rng
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"`rng` must be a seed of 0 or more, a NumPy generator or None, not {rng!r}."
        ) from None


def _global_bits() -> np.random.BitGenerator:
    return np.random.get_bit_generator()  # type: ignore[attr-defined]


def _seeded_global_state() -> np.random.Generator | None:
    """NumPy's global generator, once `np.random.seed` has set it.

    Until then it is left alone, since forked processes would all draw the same from it.
    """
    bits = _global_bits()
    entropy = getattr(bits.seed_seq, "entropy", None)  # seeding drops the system's 128 bits
    as_imported = type(bits) is np.random.MT19937 and type(entropy) is int and entropy > 2**64
    return None if as_imported else np.random.Generator(bits)
