"""The vector primitives, built alone, give the same results at every level and on any processor."""

import shutil
import subprocess

import pytest
from support import ROOT

from fastboot import _core


def digests(folder, compiler, *runner):
    """Build and run primitives.c, and return each level's digest. A runner is an emulator."""
    if not all(map(shutil.which, [compiler, *runner])):
        pytest.skip(f"needs {' and '.join([compiler, *runner])}")
    headers = ROOT / "src" / "fastboot" / "_kernel"
    source = ROOT / "tests" / "kernel" / "primitives.c"
    program = folder / compiler
    options = ["-O2", "-Werror=incompatible-pointer-types", f"-I{headers}"]
    if runner:  # an emulator may not find the other processor's shared libraries
        options.append("-static")
    subprocess.run([compiler, *options, source, "-o", program, "-lm"], check=True)
    output = subprocess.check_output([*runner, program], text=True)
    return dict(line.split() for line in output.splitlines())


@pytest.mark.processes
def test_every_level_agrees(tmp_path):
    digest_by_level = digests(tmp_path, "cc")
    assert tuple(digest_by_level) == _core.SIMD_LEVELS
    assert len(set(digest_by_level.values())) == 1


@pytest.mark.slow
@pytest.mark.parametrize("tools", [["clang"], ["aarch64-linux-gnu-gcc", "qemu-aarch64"]], ids=str)
def test_other_builds_agree(tools, tmp_path):
    digest_by_level = digests(tmp_path, *tools)
    assert {"baseline", "plain"} <= set(digest_by_level)
    assert set(digest_by_level.values()) == {digests(tmp_path, "cc")["plain"]}
