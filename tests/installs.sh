#!/usr/bin/env bash
# Runs the quickstart from the sdist and from a wheel built from it, each in a fresh environment
# outside the clone. With --git, also from the clone's git URL, which has only what is committed.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp -r "$root/examples" .

environment() {
    "${PYTHON:-python3}" -m venv "$1"
    "$1/bin/python" -m pip install --quiet --disable-pip-version-check "${@:2}"
}

quickstart_from() {
    environment "$1" "$2"
    "$1/bin/python" examples/quickstart.py | grep -F '[0.33, 0.94]' > /dev/null
    echo "The quickstart runs from the $1."
}

environment tools build auditwheel patchelf
tools/bin/python -m build --outdir dist "$root" > build.log 2>&1 || { cat build.log; exit 1; }
PATH="$scratch/tools/bin:$PATH" auditwheel repair --wheel-dir repaired dist/*.whl 2> audit.log ||
    { cat audit.log; exit 1; }
echo "auditwheel accepts $(basename repaired/*.whl)."

quickstart_from sdist dist/*.tar.gz
quickstart_from wheel repaired/*.whl
if [[ ${1:-} == --git ]]; then
    quickstart_from repository "git+file://$root"
fi
