"""Builds the compiled modules in place for another platform, which setuptools cannot do.

Run it from the root of a clone, with this machine's Python:

    cross_build.py SITE_PACKAGES SUFFIX COMPILER OPTION...

SITE_PACKAGES holds the other platform's NumPy, and SUFFIX ends the names of its compiled modules.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, os.getcwd())
import setup


def build(module, numpy, suffix, compiler, options):
    output = Path("src", *module.name.split(".")).with_suffix(suffix)
    newest_input = max(map(os.path.getmtime, [*module.sources, *module.depends]))
    if output.exists() and output.stat().st_mtime > newest_input:
        return
    command = [
        *(compiler, "-shared", "-DNDEBUG", *setup.OPTIONS),
        *(f"-D{name}={value}" for name, value in module.define_macros),
        *(f"-I{setup.KERNEL}", f"-I{numpy}/_core/include"),
        *(*module.sources, "-o", output),
        *(f"-L{numpy}/random/lib", *(f"-l{name}" for name in module.libraries)),
        *options,
    ]
    subprocess.run(command, check=True)


def main(site_packages, suffix, compiler, *options):
    numpy = Path(site_packages, "numpy")
    modules = setup.translated_extensions()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda module: build(module, numpy, suffix, compiler, options), modules))


if __name__ == "__main__":
    main(*sys.argv[1:])
