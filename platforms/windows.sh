#!/usr/bin/env bash
# Builds the package for 64-bit Windows with Clang and MinGW's headers, and tests it under Wine.
# shellcheck source=platforms/common.sh
source "$(dirname "$0")/common.sh"
needs clang ld.lld x86_64-w64-mingw32-gcc wine
version=3.12
prefix=$cache/windows/python
packages=$prefix/Lib/site-packages

conda_python "$prefix" win-64 python=$version
# Wine would confuse lib with Lib, and does not answer the queries that _wmi makes.
rm -rf "${prefix:?}/lib" "$prefix/DLLs/_wmi.pyd"
install_packages --target "$packages" --python-version $version --python-platform windows

# NumPy needs functions that are in Microsoft's C library, which comes with Python, but not Wine's.
export WINEPREFIX=$cache/windows/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b"
export WINEPATH=$prefix/Library/bin
[[ -d $WINEPREFIX ]] || wine winecfg -v win10
x86_64-w64-mingw32-gcc -shared "$root/platforms/bcryptprimitives.c" \
    -o "$prefix/bcryptprimitives.dll"

copy_clone "$cache/windows/clone"
cd "$cache/windows/clone"
gcc_libraries=$(dirname "$(x86_64-w64-mingw32-gcc -print-libgcc-file-name)")
# NumPy's static library asks for Microsoft's C libraries by name; MinGW's take their place.
cross_install "$packages" .pyd clang --target=x86_64-w64-mingw32 \
    -fuse-ld=lld -D_UCRT "-I$prefix/include" "-L$gcc_libraries" "-L$prefix/libs" \
    "-lpython${version/./}" -lucrt -Wl,-Xlink=-nodefaultlib platforms/fltused.c
# Python under Wine cannot always use the terminal's or a file's handles, but it can use pipes.
: | run_tests wine "$prefix/python.exe" 2>&1 | cat
