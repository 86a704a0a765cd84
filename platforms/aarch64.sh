#!/usr/bin/env bash
# Builds the package for 64-bit ARM Linux with GCC, and tests it under qemu.
# shellcheck source=platforms/common.sh
source "$(dirname "$0")/common.sh"
needs aarch64-linux-gnu-gcc qemu-aarch64-static
version=3.14
prefix=$cache/aarch64/python
packages=$prefix/lib/python$version/site-packages

conda_python "$prefix" linux-aarch64 python=$version
install_packages --target "$packages" --python-version $version \
    --python-platform aarch64-manylinux_2_28

# Python takes this script for its own executable, so the processes that it starts are emulated too.
python=$prefix/bin/emulated-python
cat > "$python" << END
#!/bin/sh
exec qemu-aarch64-static -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -0 "$python" \\
    "$prefix/bin/python" "\$@"
END
chmod +x "$python"

copy_clone "$cache/aarch64/clone"
cd "$cache/aarch64/clone"
cross_install "$packages" .so aarch64-linux-gnu-gcc \
    -fPIC -fwrapv "-I$prefix/include/python$version" -lm
run_tests "$python"
