#!/bin/sh
# usage (as root): setup.sh DIR PROJECT
# Builds DIR: Debian 13, Wine 10, a software Vulkan driver and Windows CPython. Then installs PROJECT there, with the
# dependencies that it declares for Windows. A second call only brings those up to date. Needs micromamba and uv.
set -eu
root=$(realpath -m "$1")
here=$(dirname "$(realpath "$0")")
site=$root/opt/py/Lib/site-packages

if [ ! -e "$root/.complete" ]; then
    rm -rf "$root"
    command -v debootstrap >/dev/null || { apt-get update; apt-get install -y debootstrap; }
    debootstrap --variant=minbase trixie "$root"
    chroot "$root" sh -c 'apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        wine wine64 mesa-vulkan-drivers libvulkan1 xvfb xauth libgl1 libgl1-mesa-dri && apt-get clean'
    micromamba create -y -p "$root/opt/py" --platform win-64 --override-channels -c conda-forge python=3.11
    mkdir -p "$root/w"
    "$here/python.sh" "$root" -c pass  # Wine sets itself up in its first run
    touch "$root/.complete"
fi
uv pip install --quiet --target "$site" --python-platform x86_64-pc-windows-msvc --python-version 3.11 \
    --no-compile-bytecode --reinstall-package rooflight "$2"
cp "$here/wine_d3d12.py" "$site/"
echo 'import wine_d3d12' > "$site/wine_d3d12.pth"
