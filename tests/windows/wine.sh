#!/usr/bin/env bash
# Runs a program of a cross build under Wine. Usage: wine.sh BUILD_FOLDER PROGRAM [ARGUMENT...]
# A test names the stand-in's folder in LD_LIBRARY_PATH, as it does on Linux.
build=$1
shift
export WINDOWS_BUILD=$build WINEPREFIX=$build/../wine WINEDEBUG=${WINEDEBUG:--all} LANG=C.UTF-8
export WINEPATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH;}$build/bin;$build/../for-windows/bin"
# Without its debugger, Wine ends a process that crashes, as Windows does when no dialog box may open.
export WINEDLLOVERRIDES='winedbg.exe=;mscoree=;mshtml='
# With random addresses, the loader's heap now and then takes the fixed one of Windows' shared data,
# and Wine fails to start.
exec setarch --addr-no-randomize wine "$@"
