"""The manual's reference lists every public name, and every method of a result."""

import inspect
import re

import pytest
from support import ROOT

import fastboot as fb

REFERENCE = ROOT / "docs" / "reference"
PUBLIC = sorted({*fb.__all__, *fb.stat.__all__} - {"stat"})


def read(page):
    return page.read_text(encoding="utf-8")


def test_each_public_name_has_one_entry():
    text = "".join(map(read, REFERENCE.glob("*.md")))
    assert sorted(re.findall(r"\.\. auto(?:function|class):: (\w+)", text)) == PUBLIC


def test_each_public_name_is_in_the_index():
    tables = "".join(re.findall(r"autosummary::(.*?)```", read(REFERENCE / "index.md"), re.S))
    assert sorted(re.findall(r"^ +(\w+)$", tables, re.M)) == PUBLIC


@pytest.mark.parametrize("name", [n for n in fb.__all__ if hasattr(getattr(fb, n), "to_frame")])
def test_each_method_of_a_result_is_listed(name):
    result = getattr(fb, name)
    methods = {method for method, _ in inspect.getmembers(result, inspect.isfunction)}
    if result is fb.RegressionResult:  # its entry refers to the base class for the rest
        methods -= set(dir(fb.BootstrapResult))
    listed = re.search(rf":: {name}\(\)\n +:members: (.*)", read(REFERENCE / "results.md"))[1]
    assert listed.split(", ") == sorted(m for m in methods if not m.startswith("_"))
