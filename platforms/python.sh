#!/usr/bin/env bash
# Builds and tests the package under one version of Python, such as 3.13, or 3.14t for the
# free-threaded build. "oldest" is the oldest Python and dependencies that pyproject.toml allows.
# shellcheck source=platforms/common.sh
source "$(dirname "$0")/common.sh"
name=$1
folder=$cache/$name
python=$folder/python/bin/python
options=(--python "$python")

declared() {
    "$host/python" -c "import sys, tomllib; table = tomllib.load(sys.stdin.buffer); print($1)" \
        < "$root/pyproject.toml"
}

mkdir -p "$folder"
declared "*table['build-system']['requires'], sep='\n'" > "$folder/build.txt"
case $name in
oldest)
    version=$(declared "table['project']['requires-python'].removeprefix('>=')")
    conda_python "$folder/python" linux-64 "python=$version"
    "$host/uv" pip compile --quiet "${options[@]}" --resolution lowest-direct --all-extras \
        --no-deps "$root/pyproject.toml" "$folder/build.txt" > "$folder/oldest.txt"
    # The other packages are of the same period, since the newest may not work with these.
    options+=(--constraints "$folder/oldest.txt" --exclude-newer 2025-08-01)
    ;;
*t)
    conda_python "$folder/python" linux-64 "python=${name%t}" python-freethreading
    echo polars > "$folder/without.txt" # it has no free-threaded wheel
    options+=(--excludes "$folder/without.txt")
    ;;
*)
    conda_python "$folder/python" linux-64 "python=$name" python-gil
    ;;
esac
install_packages "${options[@]}"
"$host/uv" pip install --quiet "${options[@]}" --requirements "$folder/build.txt"

copy_clone "$folder/clone"
cd "$folder/clone"
"$host/uv" pip install --quiet "${options[@]}" --no-build-isolation --reinstall-package fastboot \
    --editable .
run_tests "$python"
