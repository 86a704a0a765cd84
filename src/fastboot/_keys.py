"""Where randomness comes from: one key for a call, and everything else derived from that key.

A key is 128 random bits, held as two integers. A change here changes what a seed gives, and
belongs in the changelog.
"""

import functools
import hashlib
import numbers
import os
import pickle
import struct

import numpy as np

from fastboot._typing import Key, RandomStateLike, Seed

FIXED_KEY = (0, 0)  # for trials and checks, which must not depend on the seed

_AnyGenerator = np.random.Generator | np.random.RandomState


def substream(key: Key, number: int) -> Key:
    """Derive the key of the group, subset or data set that has this `number`.

    Number 0 keeps the key. Other numbers change only a few bits, which the kernel then mixes.
    """
    return key[0], key[1] ^ (number << 32)


def generator(key: Key, *numbers: int) -> np.random.Generator:
    """Make a NumPy generator from the key, with a separate stream for each choice of `numbers`.

    It is for what the kernel does not draw: folds, subsets and simulated values.
    """
    return np.random.default_rng([*key, *numbers])


def draw_key(rng: Seed, random_state: RandomStateLike = None) -> Key:
    """Draw the key from which every resample of a call follows. This advances a user's generator.

    With neither argument, the key comes from NumPy's global generator if that has been seeded, and
    otherwise from the operating system.
    """
    if type(rng) is int and random_state is None:
        return _key_from_seed(rng)
    if rng is not None or random_state is not None:
        return _key_from_generator(_as_generator(rng, random_state))
    global_generator = _global_generator_if_seeded()
    if global_generator is not None:
        return _key_from_generator(global_generator)
    return struct.unpack("QQ", os.urandom(16))


@functools.lru_cache  # a loop often repeats its seed, and making a generator is slow
def _key_from_seed(seed: int) -> Key:
    return _key_from_generator(_as_generator(seed, None))


def _key_from_generator(source: _AnyGenerator) -> Key:
    """Draw four words of 32 bits, and join them into a key."""
    # Uniform floats are the quickest way to random bits that every kind of generator has.
    a, b, c, d = map(int, (source.random(4) * 2**32).tolist())
    return (a << 32) | b, (c << 32) | d


def generator_state_hash(rng: Seed, random_state: RandomStateLike = None) -> tuple[Key, ...]:
    """Hash the state of the user's generator, so that a later call can recognise that state.

    Returns a tuple of one hash, or an empty tuple if the user gave a seed or nothing.
    """
    source: object = rng if random_state is None else random_state
    if source is None or type(source) is int:
        return ()
    if source is np.random:
        source = _global_bit_generator()
    state: object
    if isinstance(source, np.random.RandomState):
        state = source.get_state(legacy=False)["state"]
    else:
        bit_generator = getattr(source, "bit_generator", source)
        if not isinstance(bit_generator, np.random.BitGenerator):
            return ()
        state = bit_generator.state["state"]
    digest = hashlib.blake2b(pickle.dumps(state, protocol=4), digest_size=16).digest()
    return ((int.from_bytes(digest[:8]), int.from_bytes(digest[8:])),)


def _as_generator(rng: Seed, random_state: RandomStateLike) -> _AnyGenerator:
    """Return the generator that the user's `rng` or `random_state` stands for."""
    if random_state is not None:
        if rng is not None:
            raise TypeError("Pass `rng` or `random_state`, not both.")
        return _from_random_state(random_state)
    if isinstance(rng, np.random.RandomState):
        return rng
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"`rng` must be a seed of 0 or more, a NumPy generator or None, not {rng!r}."
        ) from None


def _from_random_state(random_state: RandomStateLike) -> _AnyGenerator:
    """Return the generator for `random_state`. As in SciPy, a seed makes a legacy RandomState."""
    if random_state is np.random:
        return np.random.Generator(_global_bit_generator())
    if isinstance(random_state, numbers.Integral):
        return np.random.RandomState(random_state)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return random_state
    raise ValueError(f"`random_state` must be a seed or a generator, not {random_state!r}.")


def _global_bit_generator() -> np.random.BitGenerator:
    return np.random.get_bit_generator()  # type: ignore[attr-defined]


def _global_generator_if_seeded() -> np.random.Generator | None:
    """Return NumPy's global generator if `np.random.seed` has set it, and otherwise None.

    An unseeded one is left alone, since forked processes would all draw the same values from it.
    """
    bit_generator = _global_bit_generator()
    # On import NumPy takes 128 bits of entropy from the system, and seeding discards them.
    entropy = getattr(bit_generator.seed_seq, "entropy", None)
    has_system_entropy = type(entropy) is int and entropy > 2**64
    if type(bit_generator) is np.random.MT19937 and has_system_entropy:
        return None
    return np.random.Generator(bit_generator)
