#!/usr/bin/env bash
# Runs a program of a cross build under Wine. Usage: wine.sh BUILD_FOLDER PROGRAM [ARGUMENT...]
# A test names the stand-in's folder in LD_LIBRARY_PATH, as it does on Linux.
build=$1
shift
compilers=$(dirname "$(x86_64-w64-mingw32-gcc-posix -print-libgcc-file-name)")
export WINDOWS_BUILD=$build WINEPREFIX=$build/../wine WINEDEBUG=${WINEDEBUG:--all} LANG=C.UTF-8
export WINEPATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH;}$build/bin;$build/../for-windows/bin"
WINEPATH+=";$compilers;/usr/x86_64-w64-mingw32/lib"
# Without its debugger, Wine ends a process that crashes, as Windows does when no dialog box may open.
export WINEDLLOVERRIDES='winedbg.exe=;mscoree=;mshtml='
exec wine "$@"
