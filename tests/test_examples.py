"""The examples run, and print the published results."""

import runpy
import subprocess
import sys

import pytest
from support import ROOT


def printed(name, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    return capsys.readouterr().out


def test_quickstart(capsys):
    text = printed("quickstart", capsys)
    for figure in ("0.776", "0.133", "[0.33, 0.94]", "0.1425", "1.214", "[0.93, 1.59]"):
        assert figure in text


def test_mouse(capsys):
    text = printed("mouse", capsys)
    for figure in ("30.63", "0.1406", "0.1818"):
        assert figure in text


def test_the_statistics_of_the_survey_compile(capsys):
    assert printed("survey", capsys).count("Engine: native.") == 3


def test_hormone(capsys):
    text = printed("hormone", capsys)
    for figure in ("-0.05745", "5.24", "0.7926"):
        assert figure in text


@pytest.mark.processes
def test_cluster():
    command = [sys.executable, ROOT / "examples" / "cluster.py"]
    assert subprocess.check_output(command, text=True, timeout=120).count("Engine: native.") == 3
