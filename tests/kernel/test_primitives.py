"""The vector primitives, built alone, yield the same at every level and on other processors."""

import shutil
import subprocess

import pytest
from support import ROOT

from fastboot import _core


def digests(folder, compiler, *runner):
    if not all(map(shutil.which, [compiler, *runner])):
        pytest.skip(f"needs {' and '.join([compiler, *runner])}")
    headers, program = ROOT / "src" / "fastboot" / "_kernel", folder / compiler
    source, static = ROOT / "tests" / "kernel" / "primitives.c", ["-static"] * bool(runner)
    options = ["-O2", "-Werror=incompatible-pointer-types", *static, f"-I{headers}"]
    subprocess.run([compiler, *options, source, "-o", program, "-lm"], check=True)
    return dict(map(str.split, subprocess.check_output([*runner, program], text=True).splitlines()))


@pytest.mark.processes
def test_every_level_agrees(tmp_path):
    found = digests(tmp_path, "cc")
    assert tuple(found) == _core.SIMD_LEVELS
    assert len(set(found.values())) == 1


@pytest.mark.slow
@pytest.mark.parametrize("tools", [["clang"], ["aarch64-linux-gnu-gcc", "qemu-aarch64"]], ids=str)
def test_other_builds_agree(tools, tmp_path):
    found = digests(tmp_path, *tools)
    assert {"baseline", "plain"} <= set(found)
    assert set(found.values()) == {digests(tmp_path, "cc")["plain"]}
