"""Builds the compiled modules. FASTBOOT_BOUNDS_CHECK=1 turns Cython's bounds checks back on."""

import os
import shutil
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CHECKS_BOUNDS = os.environ.get("FASTBOOT_BOUNDS_CHECK") == "1"
# What is up to date is not built again, so the two kinds of build must not share a folder.
BUILD = "build/checked" if CHECKS_BOUNDS else "build"
KERNEL = Path("src/fastboot/_kernel")
# Cython writes its support code, such as memoryviews, once into this module and not into each.
SHARED_MODULE = "fastboot._cython_support"
OPTIONS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math"]
# Each process takes time and memory to start, and there are only a few dozen modules.
MOST_CYTHON_PROCESSES = 8


def extension(name, source):
    return Extension(
        name,
        [source],
        include_dirs=[str(KERNEL), np.get_include()],
        depends=[str(path) for path in KERNEL.glob("*.h")],
        library_dirs=[str(Path(np.__file__).parent / "random" / "lib")],
        libraries=["npyrandom"],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    )


def translated_extensions():
    """Translate the Cython modules that have changed to C, and return all the extensions."""
    return cythonize(
        [
            extension("*", "src/fastboot/**/*.pyx"),
            extension(SHARED_MODULE, f"src/{SHARED_MODULE.replace('.', '/')}.c"),
        ],
        include_path=["src"],
        build_dir=BUILD,
        nthreads=min(os.cpu_count() or 1, MOST_CYTHON_PROCESSES),
        shared_utility_qualified_name=SHARED_MODULE,
        compiler_directives={
            "boundscheck": CHECKS_BOUNDS,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    )


class BuildExtensions(build_ext):
    """Compiles on all cores, with the options that suit the compiler."""

    def build_extensions(self):
        options = self.set_up_windows() if self.compiler.compiler_type == "msvc" else OPTIONS
        for module in self.extensions:
            module.extra_compile_args = options
        # The slowest go first, so that no core waits at the end. simd is mostly in its headers.
        self.extensions.sort(
            key=lambda module: (module.name.endswith(".simd"), os.path.getsize(module.sources[0])),
            reverse=True,
        )
        self.parallel = self.parallel or True
        super().build_extensions()

    def set_up_windows(self):
        """Put clang-cl in the place of MSVC, which lacks GCC's vector types. Return its options."""
        if not self.compiler.initialized:
            self.compiler.initialize(self.plat_name)
        clang = shutil.which("clang-cl")
        if clang is None:
            self.warn("clang-cl is not on the PATH, so fastboot will have no vector code.")
            return []
        self.compiler.cc = clang
        self.compiler.compile_options.remove("/GL")  # link-time optimisation, for MSVC only
        # As system folders, Visual Studio's come after Clang's, which has its own immintrin.h.
        system_folders = [f"/imsvc{folder}" for folder in type(self.compiler).include_dirs]
        return [*system_folders, *(f"/clang:{option}" for option in OPTIONS)]


# Cython's processes may import this file, on systems that do not start them by forking.
if __name__ == "__main__":
    setup(
        ext_modules=translated_extensions(),
        cmdclass={"build_ext": BuildExtensions},
        options={"build": {"build_base": BUILD}},
    )
