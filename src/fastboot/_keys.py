"""Where randomness comes from: one key for a call, and everything else derived from that key.

A change here changes what a seed gives, and belongs in the changelog.
"""

import functools
import hashlib
import numbers
import os
import pickle
import struct
from typing import Any

import numpy as np

from fastboot._typing import Key

FIXED_KEY = (0, 0)  # for trials and checks, which must not depend on the seed


def substream(key: Key, number: int) -> Key:
    """The key of a group, subset or data set. Number 0 keeps the key; the kernel mixes the rest."""
    return key[0], key[1] ^ number << 32


def generator(key: Key, *numbers: int) -> np.random.Generator:
    """For what NumPy draws, and not the kernel: folds, subsets and simulated values."""
    return np.random.default_rng([*key, *numbers])


def draw_key(rng: Any, random_state: Any = None) -> Key:
    """The 128 bits from which every resample follows. A generator is advanced by them."""
    if type(rng) is int and random_state is None:
        return _key_of_seed(rng)
    source = _source(rng, random_state) or _seeded_global_state()
    return struct.unpack("QQ", os.urandom(16)) if source is None else _next_key(source)


@functools.lru_cache  # a loop often repeats its seed, and making a generator is slow
def _key_of_seed(seed: int) -> Key:
    return _next_key(_source(seed, None))


def _next_key(source: Any) -> Key:
    # Fractions are the quickest way to bits that every kind of generator has.
    a, b, c, d = map(int, (source.random(4) * 2**32).tolist())
    return a << 32 | b, c << 32 | d


def generator_mark(rng: Any, random_state: Any = None) -> tuple[Key, ...]:
    """A digest of the state of the user's generator, by which a later call can know it again."""
    given: Any = rng if random_state is None else random_state
    if given is None or type(given) is int:
        return ()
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
