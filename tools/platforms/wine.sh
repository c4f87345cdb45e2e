#!/usr/bin/env bash
# Usage: wine.sh PROGRAM [ARGUMENTS]
# Runs a Windows program in a wine prefix of its own, which the first call makes.
set -euo pipefail
export WINEPREFIX=${SCULLER_CACHE:-$HOME/.cache/sculler}/wine
export WINEDLLOVERRIDES='mscoree,mshtml=' WINEDEBUG=-all,err+module LC_ALL=C.UTF-8

# Rust's std imports ProcessPrng from this library, which wine 8 lacks. The stand-in is never shipped.
shim=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
if [[ ! -f $shim ]]; then
    mkdir -p "$WINEPREFIX"
    wineboot --init > /dev/null 2>&1
    [[ -f $shim ]] || x86_64-w64-mingw32-gcc -shared -xc - -o "$shim" -ladvapi32 <<'C'
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T count) { return SystemFunction036(bytes, count); }
C
fi
exec wine "$@"
