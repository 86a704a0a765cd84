# shellcheck shell=bash disable=SC2034
# What the scripts in this folder share. docs/platforms.md says what each one needs.
#
# Environments and builds are kept in FASTBOOT_PLATFORMS, outside the clone, and are reused.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${FASTBOOT_PLATFORMS:-${XDG_CACHE_HOME:-$HOME/.cache}/fastboot-platforms}
mkdir -p "$cache"
unset PYTHONPATH
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MPLBACKEND=Agg

needs() {
    for program; do
        command -v "$program" > /dev/null ||
            { echo "This needs $program; see docs/platforms.md." >&2; exit 1; }
    done
}

needs micromamba rsync

# The tools that run on this machine: uv, which can install for another platform, and Cython.
host=$cache/host/bin
if [[ ! -x $host/uv ]]; then
    "${PYTHON:-python3}" -m venv "$cache/host"
    "$host/python" -m pip install --quiet --upgrade uv setuptools cython numpy
fi

# conda_python PREFIX PLATFORM PACKAGE...: installs a Python from conda-forge, if it is not there.
conda_python() {
    [[ -d $1/conda-meta ]] || micromamba create --quiet --yes --root-prefix "$cache/conda" \
        --prefix "$1" --override-channels --channel conda-forge --platform "$2" "${@:3}"
}

# install_packages UV_OPTION...: installs the dependencies, and those of the tests. The Makefile
# says why lifelines is apart.
install_packages() {
    "$host/uv" pip install --quiet "$@" --requirements "$root/pyproject.toml" \
        --group "$root/pyproject.toml:test"
    "$host/uv" pip install --quiet "$@" --no-deps lifelines
}

# copy_clone FOLDER: updates a copy of the clone. What was built there stays. A file gets a new date
# if its contents have changed, so that it, and only it, is built again.
copy_clone() {
    rsync --recursive --checksum --delete --mkpath --exclude={'/.*',/build,/dist,__pycache__} \
        --exclude='*.'{so,pyd,egg-info} "$root/" "$1"
}

# cross_install SITE_PACKAGES SUFFIX COMPILER OPTION...: in a copy of the clone, builds the package
# for another platform, and puts it on that Python's path.
cross_install() {
    "$host/python" platforms/cross_build.py "$@"
    "$host/python" setup.py --quiet egg_info
    realpath --relative-to "$1" src > "$1/fastboot.pth"
}

# run_tests PYTHON...: in a copy of the clone, says what it runs on, and runs the quick tests. If
# ARGS is set, it goes to pytest in their place.
run_tests() {
    local tests=(@platforms/quick_tests.txt)
    [[ -z ${ARGS:-} ]] || eval "tests=($ARGS)"
    "$@" platforms/describe.py
    "$@" -m pytest -q "${tests[@]}"
}
