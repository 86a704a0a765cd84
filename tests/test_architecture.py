"""Imports run downward only, and every public name is documented."""

import inspect
import re

import pytest
from support import ROOT

import fastboot as fb
from fastboot._evaluators.base import Evaluator
from fastboot._schemes.scheme import Scheme
from fastboot._statistics.reductions import Reduction

PACKAGE = ROOT / "src" / "fastboot"
# From the bottom up. Names on one floor may not know each other.
FLOORS = [
    {"_kernel"},
    {"_core", "_errors", "_typing", "_warn"},
    {"_checks", "_keys"},
    {"_data", "_parallel"},
    {"_inference", "_statistics"},
    {"_schemes", "stat"},
    {"_callables"},
    {"_compiler"},
    {"_evaluators"},
    {"_traits", "_partitioned"},
    {"_driver"},
    {"_regression"},
    {"_validation"},
    {"_results"},
    {"_procedures"},
    {"__init__"},
]
FLOOR_OF = {name: height for height, names in enumerate(FLOORS) for name in names}


def imported(source):
    for part, names in re.findall(r"^\s*from fastboot(?:\.(\w+)\S*)? import (.*)", source, re.M):
        yield from [part] if part else re.findall(r"\w+", names)


def test_imports_run_downward():
    upward = []
    for path in [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyx")]:
        own, source = path.relative_to(PACKAGE).parts[0].partition(".")[0], path.read_text()
        assert not re.search(r"^\s*(from \.|import fastboot)", source, re.M), path
        others = set(imported(source)) - {own}
        upward += [(path.name, other) for other in others if FLOOR_OF[other] >= FLOOR_OF[own]]
    assert upward == []


def family(base):
    return {base.__name__}.union(*map(family, base.__subclasses__()))


def test_nothing_asks_for_the_class_of_an_evaluator_scheme_or_reduction():
    names = (family(Evaluator) | family(Scheme) | family(Reduction)) - {"Scheme"}
    tests = re.compile(rf"(isinstance\(.*, |type\(.*\) is |case )({'|'.join(names)})\b")
    assert {"Compiled", "Cluster", "Sum"} <= names
    assert [path.name for path in PACKAGE.rglob("*.py") if tests.search(path.read_text())] == []


@pytest.mark.parametrize("name", fb.__all__)
def test_public_names_are_documented(name):
    value = getattr(fb, name)
    text = inspect.getdoc(value)
    assert "Examples\n--------" in text
    if inspect.isfunction(value):
        assert [each for each in inspect.signature(value).parameters if each not in text] == []


@pytest.mark.parametrize("name", fb.stat.__all__)
def test_statistics_are_documented(name):
    assert "Examples\n--------" in inspect.getdoc(getattr(fb.stat, name))
