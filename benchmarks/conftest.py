"""Ends a run with one table of ratios, and the figures that are not races."""

import os
from unittest import mock

import pytest

import fastboot as fb

FIGURES = []


@pytest.fixture
def report():
    return FIGURES.append


@pytest.fixture(autouse=True)
def environment():
    """A Dask cluster sets OMP_NUM_THREADS in the process that starts it."""
    with mock.patch.dict(os.environ):
        yield


def shortest(timing):
    return timing.extra_info.get("seconds", timing.stats.min) * timing.extra_info.get("multiple", 1)


def readable(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    jobs = {}
    for timing in config._benchmarksession.benchmarks:
        if timing and not timing.has_error:
            sides, side = jobs.setdefault(timing.group, {}), timing.extra_info["side"]
            sides[side] = min(timing, sides.get(side, timing), key=shortest)
    write = terminalreporter.write_line
    fb.show_config()
    write("\n| job | fastboot | against | its time | ratio | target |")
    write("| --- | --- | --- | --- | --- | --- |")
    for job, sides in jobs.items():
        if len(sides) == 2:
            ours, theirs = (shortest(sides[each]) for each in ("ours", "theirs"))
            peer, target = (sides["ours"].extra_info[key] for key in ("peer", "target"))
            goal = f"{target:.3g}x" + " (missed)" * (theirs / ours < target) if target else ""
            cells = [
                job,
                readable(ours),
                peer,
                readable(theirs),
                f"{float(f'{theirs / ours:.3g}'):,g}x",
                goal,
            ]
            write(f"| {' | '.join(cells)} |")
    write("")
    for figure in FIGURES:
        write(figure)
