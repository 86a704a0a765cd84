"""The vector primitives, built alone, give the same results at every level and on any processor."""

import shutil
import subprocess
import sys

import pytest
from numpy._core._multiarray_umath import __cpu_features__ as cpu_features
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


def test_the_build_has_every_level_that_the_processor_runs():
    """It fails for a build by MSVC, which is correct but slow, and must not become a wheel."""
    levels = ["baseline", "plain"]
    if cpu_features["AVX2"] and cpu_features["FMA3"]:
        levels.insert(0, "avx2")
    # macOS reports that it saves the AVX-512 registers only once a thread has used them.
    if sys.platform == "darwin":
        assert list(_core.SIMD_LEVELS) in (levels, ["avx512", *levels])
        return
    if all(cpu_features[f"AVX512{part}"] for part in ["F", "DQ", "BW", "VL"]):
        levels.insert(0, "avx512")
    assert list(_core.SIMD_LEVELS) == levels


@pytest.mark.processes
def test_every_level_agrees(tmp_path):
    digest_by_level = digests(tmp_path, "cc")
    assert tuple(digest_by_level) == _core.SIMD_LEVELS
    assert len(set(digest_by_level.values())) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "tools", [["clang"], ["aarch64-linux-gnu-gcc", "qemu-aarch64-static"]], ids=str
)
def test_other_builds_agree(tools, tmp_path):
    digest_by_level = digests(tmp_path, *tools)
    assert {"baseline", "plain"} <= set(digest_by_level)
    assert set(digest_by_level.values()) == {digests(tmp_path, "cc")["plain"]}
