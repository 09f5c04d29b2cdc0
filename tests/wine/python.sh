#!/bin/sh
# usage (as root): python.sh DIR ARG...
# Runs DIR's Windows Python in the current folder, the only outside folder that it sees. Its mounts, its display and
# its Wine server are private, and every process in it ends with it.
set -eu
if [ "$1" != --inside ]; then
    exec unshare --mount --net --pid --fork --kill-child "$0" --inside "$@"
fi
root=$(realpath "$2"); shift 2
mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/tmp"
mount --rbind /dev "$root/dev"
mount --rbind /sys "$root/sys"
mount --bind "$PWD" "$root/w"
# Windows speaks Russian here, so that DirectML's errors are not valid UTF-8, as in most languages.
# Not exec: the X server cannot signal that it is ready to the first process of a namespace.
chroot "$root" env -i -C /w HOME=/root PATH=/usr/bin:/bin LANG=C.UTF-8 LC_ALL=ru_RU.UTF-8 XDG_RUNTIME_DIR=/tmp \
    WINEDEBUG=-all VKD3D_DEBUG=err PYTHONUNBUFFERED=1 ROOFLIGHT_HOME=Z:/w/home \
    WINEDLLOVERRIDES="mscoree=;mshtml=;winedbg.exe=;ucrtbase,msvcp140,msvcp140_1,vcruntime140,vcruntime140_1=n,b" \
    xvfb-run sh -c 'wine /opt/py/python.exe "$@"; status=$?; wineserver -k; wineserver -w; exit $status' sh "$@"
