"""Builds the compiled modules. FASTBOOT_BOUNDS_CHECK=1 turns Cython's bounds checks back on."""

import os
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

KERNEL = Path("src/fastboot/_kernel")
OPTIONS = [] if os.name == "nt" else ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math"]

extensions = [
    Extension(
        "*",
        [pattern],
        include_dirs=[str(KERNEL), np.get_include()],
        depends=[str(path) for path in KERNEL.glob("*.h")],
        library_dirs=[str(Path(np.__file__).parent / "random" / "lib")],
        libraries=["npyrandom"],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=OPTIONS,
    )
    for pattern in ("src/fastboot/*.pyx", "src/fastboot/*/*.pyx")
]

setup(
    options={"build_ext": {"parallel": True}},
    ext_modules=cythonize(
        extensions,
        include_path=["src"],
        build_dir="build",
        force=True,
        compiler_directives={
            "boundscheck": os.environ.get("FASTBOOT_BOUNDS_CHECK") == "1",
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    ),
)
