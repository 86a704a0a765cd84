"""A race: one job, done by fastboot and by a peer, with a floor for the ratio of their times."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pytest


@dataclass(frozen=True)
class Race:
    job: str
    peer: str
    target: float | None
    # Each makes its data, and returns the call to time.
    ours: Callable
    theirs: Callable
    their_multiple: float = 1  # a slow peer does only a part of the job, whose time is scaled up


def lognormal(*shape):
    return np.random.default_rng(0).lognormal(size=shape)


def seconds(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def peak_megabytes(statement):
    """The most memory that a fresh Linux process holds while it runs this statement."""
    script = (
        f"import numpy as np, fastboot as fb; {statement}; print(open('/proc/self/status').read())"
    )
    status = subprocess.check_output([sys.executable, "-c", script], text=True)
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def at_best_batch(call, batches=(4, 16, 64, 256), trial=512):
    """`call(batch=, n_resamples=)` at the batch that is quickest in a short trial."""
    times = {
        batch: min(seconds(lambda b=batch: call(batch=b, n_resamples=trial)) for _ in range(2))
        for batch in batches
    }
    return partial(call, batch=min(times, key=times.get))


def as_tests(races):
    """A test that times each side of a race, after a call that warms it up.

    The sides take three turns each, so that both meet the machine's quiet spells.
    """

    @lru_cache(maxsize=2)
    def warmed(race, side):
        call = getattr(race, side)()
        once = seconds(call)
        return call, seconds(call) if once < 2 else once

    @pytest.mark.parametrize("side", ["ours", "theirs"])
    @pytest.mark.parametrize("turn", [1, 2, 3])
    @pytest.mark.parametrize("race", races, ids=lambda race: race.job)
    def test(benchmark, race, turn, side):
        call, once = warmed(race, side)
        benchmark.group = race.job
        benchmark.extra_info.update(side=side, peer=race.peer, target=race.target)
        benchmark.extra_info["multiple"] = race.their_multiple if side == "theirs" else 1
        if once > 10:  # too long to repeat
            benchmark.extra_info["seconds"], call = once, int
        benchmark.pedantic(call, rounds=min(2000, max(1, int(1 / once))))

    return test
