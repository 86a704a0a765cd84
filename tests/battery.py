"""Feeds dieharder the generator's output, interleaved across neighbouring streams.

Each stream gives only its first 64 words, so that weak seeding would show. Arguments are the
numbers of dieharder's tests; by default, those that it rates good, but for the slowest.
"""

import contextlib
import itertools
import subprocess
import sys
from collections import Counter

import numpy as np

from fastboot import _core

TESTS = [
    0,
    1,
    2,
    3,
    4,
    8,
    9,
    10,
    11,
    12,
    13,
    15,
    16,
    100,
    101,
    102,
    202,
    204,
    205,
    206,
    207,
    208,
    209,
]
NEIGHBOURS = {"replicates": 3, "seeds": 1}  # the part of a stream's name that counts up
CHUNK = 1024


def chunks(part):
    streams = np.zeros((CHUNK, 4), dtype=np.uint64)
    for first in itertools.count(0, CHUNK):
        streams[:, part] = np.arange(first, first + CHUNK)
        yield _core.first_words(streams, 8).reshape(-1, 16, 64).swapaxes(1, 2).tobytes()


def verdicts(test, source):
    """With `-Y 1`, a weak result is given more data until it passes or fails."""
    command = ["dieharder", "-g", "200", "-d", str(test), "-k", "2", "-Y", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        with contextlib.suppress(BrokenPipeError):
            for chunk in source:
                run.stdin.write(chunk)
        rows = [line.split("|") for line in run.stdout.read().decode().splitlines()]
    rows = [row for row in rows if row[-1].strip() in ("PASSED", "WEAK", "FAILED")]
    return [row[-1].strip() for row in rows if row[3] == rows[-1][3]]


if __name__ == "__main__":
    failed = False
    for name, part in NEIGHBOURS.items():
        source = chunks(part)
        found = Counter(each for test in sys.argv[1:] or TESTS for each in verdicts(test, source))
        print(f"across {name}: {dict(found)}", flush=True)
        failed |= set(found) != {"PASSED"}
    sys.exit(failed)
